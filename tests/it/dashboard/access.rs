use std::collections::BTreeSet;

use agent_fix::entry::demo::sample::{self, NAME};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::Connection;

use super::{Person, TOKEN, header, stage, stage_with_a_past};
use crate::{
    lessons::{REPOSITORY, propose},
    support::{Ran, honest_work, server::Stage},
};

fn grant(stage: &Stage, login: &str, repository: &str, can_write: bool) {
    stage.github.browsing().collaborators.insert((login.into(), repository.into()), can_write);
}

/// A request, and the status that it gets from a reader of another repository, a reader, a writer, an operator who can
/// write nowhere, and whoever holds the token. A 409 comes after the checks of access, and changes nothing.
fn walk() -> Vec<(&'static str, &'static str, Value, [u16; 5])> {
    let task = |task| json!({ "name": "sample", "task": task });
    let (own, foreign, get) = ("sample__api-101", "sample__billing-115", Value::Null);
    vec![
        ("/overview", "", get.clone(), [200; 5]),
        ("/overview", "?repository=1000001", get.clone(), [200; 5]),
        ("/fixes", "", get.clone(), [200; 5]),
        ("/fixes", "?repository=1000001&q=e", get.clone(), [200; 5]),
        ("/fixes/{id}", "", get.clone(), [404, 200, 200, 200, 200]),
        ("/lessons", "", get.clone(), [200; 5]),
        ("/lessons", "?repository=1000001&state=proposed", get.clone(), [200; 5]),
        ("/datasets", "", get.clone(), [200; 5]),
        ("/dataset", "?name=sample", get.clone(), [404, 200, 200, 200, 200]),
        ("/experiments", "", get.clone(), [200; 5]),
        ("/comparison", "?baseline=first&candidate=tests-first", get.clone(), [404, 200, 200, 200, 200]),
        ("/comparison/task", "?candidate=first&task=sample__api-101", get.clone(), [404, 200, 200, 200, 200]),
        ("/comparison/task", "?candidate=first&task=sample__billing-115", get.clone(), [404, 404, 404, 200, 200]),
        ("/releases", "", get, [403, 403, 403, 200, 200]),
        ("/fixes/{id}/approve", "", json!({ "hash": "0" }), [404, 403, 409, 403, 409]),
        ("/fixes/{id}/rate", "", json!({ "good": "true" }), [404, 403, 200, 403, 200]),
        ("/fixes/{id}/retry", "", json!({ "instructions": "x".repeat(70_000) }), [404, 403, 400, 403, 400]),
        ("/fixes/{id}/stop", "", json!({}), [404, 403, 409, 403, 409]),
        ("/lessons/{id}/accept", "", json!({ "text": "x".repeat(201) }), [404, 403, 400, 403, 400]),
        ("/lessons/{id}/accept", "", json!({}), [404, 403, 200, 403, 200]),
        ("/lessons/{id}/refuse", "", json!({}), [404, 403, 409, 403, 409]),
        ("/lessons/{id}/withdraw", "", json!({}), [404, 403, 200, 403, 200]),
        ("/dataset/accept", "", task(own), [404, 403, 409, 403, 409]),
        ("/dataset/accept", "", task(foreign), [404, 404, 404, 403, 409]),
        ("/dataset/refuse", "", task(own), [404, 403, 200, 403, 200]),
        ("/dataset/refuse", "", task(foreign), [404, 404, 404, 403, 200]),
        ("/releases/promote", "", json!({ "version": "unknown" }), [403, 403, 403, 404, 404]),
        ("/releases/rollback", "", json!({ "version": "unknown" }), [403, 403, 403, 409, 409]),
        ("/operations", "", json!("releases"), [403, 403, 403, 200, 200]),
    ]
}

#[tokio::test]
async fn on_every_route_each_person_gets_only_what_is_theirs() {
    let stage = stage_with_a_past(&[]).await;
    stage.say(1, "maintainer", "/agent-fix stop").await;
    stage.comment_saying("stopped the work").await;
    for (name, id) in [("example/other", 5), ("sample/api", 1_000_000)] {
        stage.github.create_repository(name, "main", sample::FILES).await.unwrap();
        stage.github.world().project(name).id = id;
        stage.github.world().project(name).founded_as = Some("example".into());
    }
    propose(&stage.store().await, REPOSITORY, NAME, "Keep durations in seconds.").await;
    propose(&stage.store().await, 1_000_001, "sample/billing", "Round once in billing.").await;
    grant(&stage, "neighbour", "example/other", true);
    for repository in [NAME, "sample/api"] {
        grant(&stage, "reader", repository, false);
        grant(&stage, "writer", repository, true);
    }
    let (stranger, mut people) = (Person::stranger(&stage), vec![]);
    for login in ["neighbour", "reader", "writer", "boss"] {
        people.push(Person::signed_in(&stage, login).await);
    }
    people.push(Person::with_token(&stage));
    let hidden: [&[&str]; 5] =
        [&["urations", "sample/", "sample__"], &["billing", "sample/web"], &["billing"], &[], &[]];

    let description = people[1].read("/openapi.json").await;
    let described: BTreeSet<_> = description["paths"].as_object().unwrap().keys().map(|path| &path[4..]).collect();
    assert_eq!(described, walk().iter().map(|(route, ..)| *route).collect(), "every route is walked");

    let mut answers = vec![];
    for (route, query, fields, statuses) in walk() {
        let (path, is_get) = (route.replace("{id}", "1") + query, fields.is_null());
        let method = if is_get { Method::GET } else { Method::POST };
        let forms = [
            Some((format!("/api{path}"), if is_get { String::new() } else { fields.to_string() }, 200)),
            (route != "/operations").then(|| {
                let form = if is_get { String::new() } else { serde_urlencoded::to_string(&fields).unwrap() };
                (path.replace("/overview", "/"), form, if is_get { 200 } else { 303 })
            }),
        ];
        for (path, body, done) in forms.into_iter().flatten() {
            let (refused, is_api) = (stranger.send(method.clone(), &path, &body).await, path.starts_with("/api"));
            assert!(if is_api { refused.status() == 401 } else { header(&refused, "location").starts_with("/login?") });
            for (place, person) in people.iter().enumerate() {
                let answer = person.send(method.clone(), &path, &body).await;
                assert_eq!(
                    answer.status(),
                    if statuses[place] == 200 { done } else { statuses[place] },
                    "{path}, {place}"
                );
                assert!(header(&answer, "content-security-policy").starts_with("default-src 'none'"));
                let text = answer.text().await.unwrap();
                assert!(hidden[place].iter().all(|word| !text.contains(word)), "{path} tells {place} too much: {text}");
                if is_api && statuses[place] == 200 && route != "/operations" {
                    answers.push(json!([format!("/api{route}"), serde_json::from_str::<Value>(&text).unwrap()]));
                }
            }
        }
    }
    let foreign = "/overview?repository=1000001";
    let labeled = async |person: &Person| person.read(foreign).await["total"]["labeled"].as_u64().unwrap();
    assert!(labeled(&people[2]).await == 0 && labeled(&people[3]).await > 100);
    for path in ["/api", "/api/", "/api/openapi.json", "/api/anything"] {
        assert_eq!(stranger.status(Method::GET, path, "").await, 401, "{path}");
    }
    assert_eq!(header(&people[4].send(Method::GET, "/setup?key=used", "").await, "location"), "/");
    assert!(header(&stranger.send(Method::GET, "/setup?key=used", "").await, "location").starts_with("/login?"));
    assert_eq!(people[4].status(Method::POST, "/setup/again", "").await, 404);
    let metrics = stranger.send(Method::GET, "/metrics", "").await.text().await.unwrap();
    assert!(metrics.contains("agent_fix_") && hidden[0].iter().all(|word| !metrics.contains(word)), "{metrics}");

    stage.write("answers.json", &json!({ "description": description, "answers": answers }).to_string());
    let mut node = tokio::process::Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openapi/own.cjs")).arg(stage.path("answers.json"));
    let ran = Ran::of(&mut node).await;
    assert_eq!((ran.code, &ran.stdout[..]), (0, ""), "the answers are as described: {}", ran.stderr);
    stage.assert_traffic_is_githubs().await;
}

async fn sql(stage: &Stage, statement: &'static str) -> Vec<String> {
    let url = format!("sqlite://{}", stage.path("data/agent-fix.db").display());
    sqlx::any::install_default_drivers();
    sqlx::query_scalar(statement).fetch_all(&mut sqlx::AnyConnection::connect(&url).await.unwrap()).await.unwrap()
}

#[tokio::test]
async fn a_session_ends_with_its_time_its_token_or_a_sign_out_and_its_rights_follow_githubs() {
    let mut stage = stage(vec![], &[]).await;
    let is_in = async |person: &Person| person.status(Method::GET, "/api/fixes", "").await == 200;
    grant(&stage, "reader", NAME, false);
    let reader = Person::signed_in(&stage, "reader").await;
    let stored = sql(&stage, "SELECT id || session FROM sessions").await.concat();
    let token = stage.github.browsing().tokens.keys().next().unwrap().clone();
    for secret in [&token[..], &hex::encode(&token), reader.credential.1.split_once('=').unwrap().1] {
        assert!(stored.contains("reader") && !stored.contains(secret));
    }

    stage.github.browsing().collaborators.clear();
    assert_eq!(reader.read("/fixes").await["repositories"][0]["name"], NAME);
    sql(&stage, "UPDATE sessions SET session = json_set(session, '$.person.checked_at', '2020-01-01T00:00:00Z')").await;
    assert_eq!(reader.read("/fixes").await["repositories"], json!([]));
    stage.github.browsing().tokens.clear();
    assert_eq!(reader.status(Method::POST, "/api/fixes/1/stop", "").await, 401);
    assert!(!is_in(&reader).await);

    let [leaving, idle] =
        [Person::signed_in(&stage, "maintainer").await, Person::signed_in(&stage, "maintainer").await];
    leaving.send(Method::POST, "/logout", "").await;
    assert!(!is_in(&leaving).await && is_in(&idle).await);
    sql(&stage, "UPDATE sessions SET expires_at = expires_at - 8 * 3600 * 1000").await;
    assert!(!is_in(&idle).await);

    let mut operator = Person::stranger(&stage);
    assert_eq!(operator.status(Method::POST, "/login", "token=wrong").await, 403);
    let answer = operator.send(Method::POST, "/login", &format!("token={TOKEN}")).await;
    assert!(["HttpOnly", "SameSite=Lax"].iter().all(|flag| header(&answer, "set-cookie").contains(flag)));
    operator.keep_cookie(&answer);
    assert!(is_in(&operator).await);
    let credential = operator.credential;
    stage.env.push(("AGENT_FIX_API_TOKEN", "another".into()));
    stage.serve().await;
    assert!(!is_in(&Person { credential, ..Person::stranger(&stage) }).await);
}

#[tokio::test]
async fn whoever_installs_the_app_on_an_account_that_is_not_served_cannot_sign_in() {
    let stage = stage(vec![], &[]).await;
    stage.github.create_repository("outsider/own", "main", sample::FILES).await.unwrap();
    stage.github.world().project("outsider/own").installation = Some(99);
    grant(&stage, "outsider", "outsider/own", true);
    let mut outsider = Person::stranger(&stage);
    let callback = outsider.authorize("outsider").await;
    assert_eq!(outsider.status(Method::GET, &callback, "").await, 403);
}

#[tokio::test]
async fn a_held_revision_shows_what_it_takes_out_of_a_persons_commit() {
    let stage = stage(honest_work(), &[]).await;
    stage.on("Tidy it", "rm guard.py", "Done.");
    stage.label().await;
    let pull = stage.reviewed().await;
    stage.github.commit(NAME, &pull.branch, "Add a guard", &[("guard.py", "IS_GUARDED = True\r\n")]).await.unwrap();
    stage.say(1, "stranger", "The guard is not needed.").await;
    stage.say(pull.number, "maintainer", "> The guard is not needed.\n\n/agent-fix revise Tidy it").await;
    let command = stage.approval(1).await;

    let page = Person::with_token(&stage).read("/fixes/1").await;
    let files = page["result"]["diff"]["files"].as_array().unwrap();
    assert!(command.ends_with(page["held"]["hash"].as_str().unwrap()) && files.len() == 1, "{page}");
    let removed = files[0]["lines"].as_array().unwrap().last().unwrap();
    assert_eq!((&removed["kind"], &removed["text"]), (&json!("removed"), &json!("IS_GUARDED = True⟦U+000D⟧")));
}

#[tokio::test]
async fn another_site_can_neither_act_for_a_person_nor_sign_them_in() {
    let stage = stage(vec![], &[]).await;
    let person = Person::signed_in(&stage, "maintainer").await;
    let own = &stage.url[..];
    let sources: [(&[_], _); 5] = [
        (&[("sec-fetch-site", "same-origin")], 404),
        (&[("sec-fetch-site", "same-site"), ("origin", own)], 403),
        (&[("origin", "https://example.com")], 403),
        (&[("origin", "null")], 403),
        (&[], 403),
    ];
    for (headers, status) in sources {
        let paths = ["/fixes/1/stop", "/api/fixes/1/stop", "/logout"];
        for path in &paths[..if status == 403 { 3 } else { 2 }] {
            let request = person.request(Method::POST, path);
            let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            assert_eq!(request.send().await.unwrap().status(), status, "{path} with {headers:?}");
        }
    }

    let (mut first, mut second) = (Person::stranger(&stage), Person::stranger(&stage));
    let (theirs, own) = (first.authorize("maintainer").await, second.authorize("nobody").await);
    assert_eq!(second.status(Method::GET, &theirs, "").await, 403);
    let refused = second.send(Method::GET, &own, "").await.text().await.unwrap();
    assert!(refused.contains("nobody has no access to any repository"), "{refused}");
}
