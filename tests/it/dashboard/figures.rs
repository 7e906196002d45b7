use agent_fix::{
    entry::demo::{github::MergeMethod, sample::NAME},
    pipeline::agent::Entry,
    workflows::dataset::State,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Person, stage, stage_with_a_past};
use crate::support::{eventually, honest_work, postgres::Postgres};

fn ids(page: &Value) -> Vec<i64> {
    page["fixes"].as_array().unwrap().iter().map(|fix| fix["id"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn on_both_databases_the_pages_count_as_the_command_line_does_and_lists_lose_nothing() {
    let postgres = Postgres::start().await;
    for url in ["", &postgres.url] {
        let stage = stage_with_a_past(&[("AGENT_FIX_DATABASE_URL", url)]).await;
        let operator = Person::with_token(&stage);
        let (overview, metrics) = (operator.read("/overview?weeks=52").await, stage.ask("metrics").await);
        let total = overview["total"].as_object().unwrap();
        assert!(total["labeled"] == 601 && total["revert_rate"]["count"] != 0 && total["too_young"] != 0);
        total.iter().for_each(|(name, figure)| assert_eq!(*figure, metrics[name], "{name}"));
        for week in metrics["by_week"].as_array().unwrap() {
            let monday = format!("{}T00:00:00Z", week["name"].as_str().unwrap());
            let shown = overview["weeks"].as_array().unwrap().iter().find(|shown| shown["monday"] == monday).unwrap();
            total.keys().for_each(|name| assert_eq!(shown[name], week[name], "{name} in {monday}"));
        }
        assert_eq!(overview["repositories"].as_array().unwrap().len(), 4);

        let (mut all, mut before) = (vec![], json!(1000));
        while !before.is_null() {
            let page = operator.read(&format!("/fixes?before={before}")).await;
            all.extend(ids(&page));
            before = page["next"].clone();
        }
        assert_eq!(all, Vec::from_iter((1..=601).rev()));
        for query in ["q=UNIT+example/dur", "q=%231", "q=%232", "state=open", "repository=100&state=&q="] {
            assert_eq!(ids(&operator.read(&format!("/fixes?{query}")).await), [1], "{query}");
        }
        for query in ["q=%25", "q=d_r", "q=';--", "q=unit&state=merged"] {
            assert_eq!(ids(&operator.read(&format!("/fixes?{query}")).await), [0; 0], "{query}");
        }
        for path in ["/fixes?state=odd", "/fixes?q=%00", "/fixes/x", "/overview?weeks=0", "/dataset"] {
            assert_eq!(operator.status(Method::GET, &format!("/api{path}"), "").await, 400, "{path}");
        }

        let (listed, compared) = (
            operator.read("/experiments").await,
            operator.read("/comparison?baseline=first&candidate=reads-callers").await,
        );
        assert_eq!(compared["comparison"], stage.ask("eval compare first reads-callers").await);
        assert_eq!(listed["experiments"][0]["resolved"], compared["sides"][1]["resolved"]);
        assert_eq!(operator.read("/dataset?name=sample&page=9").await["tasks"].as_array().unwrap().len(), 15);

        let releases = operator.read("/releases").await;
        let rollback = json!({ "version": releases["stable"]["version"] }).to_string();
        for status in [200, 409] {
            assert_eq!(operator.status(Method::POST, "/api/releases/rollback", &rollback).await, status);
        }
        assert_eq!(operator.read("/releases").await["stable"]["name"], "tests-first");
        for (reason, status) in [(Value::Null, 409), ("it is needed".into(), 200)] {
            let promotion =
                json!({ "version": releases["stable"]["version"], "share": 0.1, "override_reason": reason });
            assert_eq!(operator.status(Method::POST, "/api/releases/promote", &promotion.to_string()).await, status);
        }
        assert_eq!(operator.read("/releases").await["canary"]["name"], "reads-callers");

        let store = stage.store().await;
        let mut transaction = store.begin().await.unwrap();
        let trace = operator.read("/fixes/1").await["trace"].take();
        for position in trace["length"].as_u64().unwrap() as usize..250 {
            let entry = Entry::Task { text: position.to_string() };
            transaction.append_trace(trace["attempt"].as_str().unwrap(), position, &entry).await.unwrap();
        }
        transaction.commit().await.unwrap();
        for (from, first, count) in [(100, "100", 100), (240, "240", 10), (999, "150", 100)] {
            let entries = operator.read(&format!("/fixes/1?from={from}")).await["trace"]["entries"].take();
            assert_eq!((&entries[0]["text"], entries.as_array().unwrap().len()), (&json!(first), count));
        }
    }
}

#[tokio::test]
async fn an_accepted_candidate_is_validated_again_and_a_refused_one_is_out_for_good() {
    let stage = stage(honest_work(), &[]).await;
    stage.label().await;
    stage.github.merge(NAME, stage.reviewed().await.number, MergeMethod::Squash).await.unwrap();
    let writer = Person::signed_in(&stage, "maintainer").await;
    let reaches = async |state: &str| {
        eventually(state, async || {
            let page: Value = writer.send(Method::GET, "/api/dataset?name=outcomes", "").await.json().await.unwrap();
            Some(page["tasks"][0].clone()).filter(|task| task["state"] == state)
        })
        .await
    };
    let id = reaches("admitted").await["id"].as_str().unwrap().to_owned();

    // As if a registry had been down when it was validated.
    let store = stage.store().await;
    let mut entry: agent_fix::workflows::dataset::Entry = store.dataset_entry("outcomes", &id).await.unwrap().unwrap();
    (entry.state, entry.member) = (State::Refused, None);
    let mut transaction = store.begin().await.unwrap();
    transaction.update_dataset_entry("outcomes", &id, &entry).await.unwrap();
    transaction.commit().await.unwrap();

    let task = json!({ "name": "outcomes", "task": id }).to_string();
    assert_eq!(writer.status(Method::POST, "/api/dataset/accept", &task).await, 200);
    assert!(reaches("admitted").await["reason"].as_str().unwrap().contains("1 target test"));
    assert_eq!(writer.status(Method::POST, "/api/dataset/refuse", &task).await, 200);
    assert_eq!(reaches("retired").await["reason"], "maintainer refused it");
    assert_eq!(writer.status(Method::POST, "/api/dataset/accept", &task).await, 409);
}
