use std::os::unix::fs::PermissionsExt;

use agent_fix::entry::demo::model::Mishap;
use reqwest::Method;

use super::{Person, chromium::Browser, header};
use crate::support::{eventually, honest_work, server::Stage};

/// With no App, and GitHub as the default has it.
async fn bare_stage() -> Stage {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    let of_the_app = ["APP_ID", "PRIVATE_KEY_FILE", "WEBHOOK_SECRET", "GITHUB_URL"];
    stage.env.retain(|(name, _)| !of_the_app.iter().any(|key| name.ends_with(key)));
    stage.env.push(("AGENT_FIX_POLL_SECONDS", "1".into()));
    stage.project(|project| project.installation = None);
    stage.github.world().is_enterprise = true;
    stage.serve().await;
    stage
}

async fn link(stage: &Stage) -> String {
    eventually("the link", async || Some(stage.log().split_once("works once: ")?.1.split_once('\n')?.0.into())).await
}

#[tokio::test]
async fn from_nothing_to_a_pull_request_with_no_public_address() {
    let (mut stage, browser) = tokio::join!(bare_stage(), Browser::start());
    browser.open(&link(&stage).await).await;
    browser.shows("Create your GitHub App").await;
    browser.assert_sound("setup-app").await;
    browser.fill("github", stage.github.url()).await;
    browser.press("Create the App").await;
    browser.shows("Give it a model").await;

    // It goes on where it was.
    stage.env.push(("AGENT_FIX_LISTEN", stage.url["http://".len()..].into()));
    stage.serve().await;
    browser.open(&link(&stage).await).await;
    stage.model.playback().mishaps.push_back(Mishap::Error { status: 401, retry_after: None, body: "{}" });
    browser.fill("key", "sk-ant-wrong\n").await;
    browser.shows("The test failed").await;
    assert!(matches!(&browser.console().await[..], [only] if only.contains("422")));
    browser.assert_sound("setup-model").await;
    browser.fill("key", " sk-ant-right \n").await;
    browser.press("Install on GitHub").await;
    browser.shows("The stand-in").await;
    browser.press("Install").await;
    browser.shows("example/durations").await;
    browser.assert_sound("setup-finish").await;
    browser.press("Create the label").await;
    browser.shows("No Fix yet").await;
    browser.assert_sound("overview-empty").await;
    for (section, words) in
        [("Datasets", "No golden task"), ("Experiments", "No experiment"), ("Releases", "No release")]
    {
        browser.press(section).await;
        browser.shows(words).await;
        browser.assert_sound(&format!("{}-empty", section.to_lowercase())).await;
    }

    eventually("the label", async || stage.project(|project| project.labels == ["agent-fix"]).then_some(())).await;
    stage.label().await;
    stage.reviewed().await;
    assert_eq!(stage.model.playback().requests.as_ref().unwrap().last().unwrap().0["x-api-key"], "sk-ant-right");
    for (path, mode) in [("", 0o700), ("settings.toml", 0o600), ("private-key.pem", 0o600)] {
        assert_eq!(stage.path("data/app").join(path).metadata().unwrap().permissions().mode() & 0o777, mode);
    }

    stage.env.retain(|(name, _)| *name != "AGENT_FIX_AGENT");
    assert!(std::fs::read_to_string(stage.path("data/app/settings.toml")).unwrap().contains("/agent.toml"));
    stage.serve().await;
    assert!(!stage.log().contains("/setup"));
    let owner = Person::signed_in(&stage, "maintainer").await;
    assert_eq!(
        [owner.status(Method::GET, "/setup", "").await, owner.status(Method::GET, "/releases", "").await],
        [303, 200]
    );
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn only_the_first_to_open_the_link_can_set_up_and_an_organizations_app_gets_its_webhook() {
    let mut stage = bare_stage().await;
    let earlier = link(&stage).await.replace(&stage.url, "");
    stage.serve().await;
    let (mut first, second) = (Person::stranger(&stage), Person::stranger(&stage));
    let invitation = link(&stage).await.replace(&stage.url, "");
    assert!(header(&second.send(Method::GET, &earlier, "").await, "location").starts_with("/login"));
    let opened = first.send(Method::GET, &invitation, "").await;
    first.keep_cookie(&opened);
    for (method, path) in [(Method::GET, &invitation[..]), (Method::GET, "/setup"), (Method::POST, "/setup/app")] {
        assert!(header(&second.send(method, path, "").await, "location").starts_with("/login"), "{path}");
    }
    assert_eq!(
        [second.status(Method::GET, "/login", "").await, second.status(Method::GET, "/api/fixes", "").await],
        [200, 401]
    );
    assert_eq!(first.status(Method::POST, "/setup/finish", "").await, 409);

    let choice = format!("organization=example&login=%40boss&public_url=bot.example.com&github={}", stage.github.url());
    let page = first.send(Method::POST, "/setup/app", &choice).await.text().await.unwrap();
    let attribute = |name: &str| page.rsplit_once(name).unwrap().1.split('"').nth(1).unwrap().replace("&#34;", "\"");
    let form = serde_urlencoded::to_string([("manifest", attribute("value="))]).unwrap();
    let created =
        first.http.post(attribute("action=")).header("content-type", super::FORM).body(form).send().await.unwrap();
    let back = header(&created, "location").replace(&stage.url, "");
    assert_eq!(first.status(Method::GET, &format!("{back}0"), "").await, 403);
    assert_eq!(first.status(Method::GET, &back, "").await, 303);

    let (manifest, organization) = stage.github.browsing().manifest.clone().unwrap();
    assert_eq!(
        (&manifest["hook_attributes"]["url"], organization),
        (&"https://bot.example.com/webhook".into(), Some("example".into()))
    );
    assert!(manifest["default_events"][0].is_string() && manifest["default_permissions"]["contents"] == "write");
    let saved = std::fs::read_to_string(stage.path("data/app/settings.toml")).unwrap();
    assert!(saved.contains(&stage.github.webhook_secret) && saved.contains(r#"operators = ["boss"]"#), "{saved}");

    first.send(Method::POST, "/setup/again", "").await;
    assert!(first.send(Method::GET, "/setup", "").await.text().await.unwrap().contains("Create your GitHub App"));
}
