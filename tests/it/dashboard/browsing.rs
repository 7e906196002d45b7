use agent_fix::entry::demo::sample::{NAME, issue};
use reqwest::Method;
use serde_json::json;

use super::{Person, TOKEN, chromium::Browser, stage, stage_with_a_past};
use crate::support::{CURE, NEW_TEST, bash, eventually, say};

const MARKUP: &str = r#"</pre></title>"><img src=x onerror=alert(1)><script>alert(2)</script>"#;

#[tokio::test]
async fn a_maintainer_signs_in_watches_a_fix_approves_it_and_sees_markup_as_text() {
    let marking = format!("echo '# {MARKUP}' | tee -a durations.py");
    let work = vec![bash(NEW_TEST), bash(CURE), bash(&marking), say(&format!("It adds up. {MARKUP}"))];
    let (stage, browser) = tokio::join!(stage(work, &[("AGENT_FIX_ATTEMPTS_AT_ONCE", "1")]), Browser::start());
    browser.open(&format!("{}/fixes", stage.url)).await;
    browser.shows("Sign in with GitHub").await;
    browser.assert_sound("login").await;
    browser.press("Sign in with GitHub").await;
    browser.press("Authorize").await;
    browser.shows("No Fix yet").await;

    // The first Fix holds the only slot, so the second begins only once its page is open.
    let stuck = stage.model.tripwire.set("POST", "/messages", 2);
    stage.label().await;
    stuck.await.unwrap();
    let outsiders = stage
        .github
        .open_issue(NAME, "reporter", &format!("Odd {MARKUP}"), &format!("{}\n\n`{MARKUP}`", issue().1))
        .await;
    stage.github.label(NAME, outsiders, "agent-fix", "maintainer").await;
    browser.press("Durations with").await;
    browser.shows("test_mixed").await;
    browser.assert_sound("fix-live").await;
    browser.press("Fixes").await;
    browser.press("Odd").await;
    browser.shows("No step is recorded").await;
    browser.run("window.isSamePage = true").await;
    assert_eq!(Person::with_token(&stage).status(Method::POST, "/api/fixes/1/stop", "").await, 200);
    browser.shows("needs a maintainer's approval").await;
    assert_eq!(browser.run("return window.isSamePage").await, true);

    let places = json!(["h1", "#issue p", "#change .words", "#change .added", "#trace pre"]);
    let holds = format!(
        "return {places}.map(place => [...document.querySelectorAll(place)].some(part => part.textContent.includes({})))",
        json!(MARKUP)
    );
    assert_eq!(browser.run(&holds).await, json!([true, true, true, true, true]));
    assert_eq!(browser.run("return document.querySelectorAll('main img, main script').length").await, 0);
    browser.shows("a proving test fails without it").await;
    browser.assert_sound("fix-held").await;
    assert!(stage.pulls().is_empty());
    browser.press("Approve and push").await;
    browser.shows("Pull request open").await;
    assert_eq!(stage.pulls().len(), 1);

    for (button, kind) in [("Bad", "Thumbs down"), ("Good", "Thumbs up")] {
        browser.press(button).await;
        browser.shows(kind).await;
    }
    assert!(!browser.text().await.contains("Thumbs down"));
    browser.press("Stop").await;
    browser.shows("It was stopped by maintainer.").await;

    browser.open(&format!("{}/fixes/1", stage.url)).await;
    browser.shows("It was stopped by the operator.").await;
    stage.project(|project| project.issue(1)["body"] = "Rewritten since.".into());
    browser.fill("instructions", "Mind the seconds.").await;
    browser.press("Retry").await;
    let is_told =
        || stage.tasks().iter().any(|task| task.contains("Mind the seconds.") && task.contains("Rewritten since."));
    eventually("the retry", async || is_told().then_some(())).await;
    assert_eq!(browser.console().await, [""; 0]);
}

#[tokio::test]
async fn an_operator_compares_two_versions_down_to_their_traces_and_every_page_is_sound() {
    let (stage, browser) = tokio::join!(stage_with_a_past(&[]), Browser::start());
    browser.open(&stage.url).await;
    browser.press("Sign in as the operator").await;
    browser.fill("token", &format!("{TOKEN}\n")).await;
    let visit = async |link: &str, words: &str, name: &str| {
        browser.press(link).await;
        browser.shows(words).await;
        browser.assert_sound(name).await;
    };
    browser.shows("From label to merge").await;
    browser.assert_sound("overview").await;
    visit("Fixes", "Older", "fixes").await;
    browser.fill("state", "Pull request open").await;
    browser.press("Search").await;
    visit("Durations with", "Timeline", "fix").await;
    visit("Datasets", "Quarantined", "datasets").await;
    visit("sample", "Accepting a candidate", "dataset").await;
    visit("Releases", "Agreement with", "releases").await;
    visit("Experiments", "Compare", "experiments").await;
    browser.fill("baseline", "tests-first").await;
    browser.fill("candidate", "terse-prompt").await;
    visit("Compare", "terse-prompt against tests-first", "comparison").await;
    browser.shows("Block").await;
    visit("sample__", "Repeat 3", "task").await;
    assert_eq!(browser.run("return document.querySelectorAll('.trace:has(.turn)').length").await, 2);
    browser.press("Sign out").await;
    browser.shows("Sign in with GitHub").await;
}
