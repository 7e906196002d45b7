//! What GitHub does that its descriptions of its APIs do not show, and how agent-fix takes it.

use std::sync::{Arc, Mutex};

use agent_fix::{
    adapters::github::{App, InlineComment, RepositoryId},
    base::{Trouble, config::Settings},
    entry::demo::{
        github::{APP_ID, Elsewhere, MergeMethod},
        sample::NAME,
    },
};
use axum::{Router, extract::Request, http::StatusCode};
use jiff::Timestamp;
use serde_json::json;

use crate::support::{Ran, server::Stage};

/// With a maintainer's pull request, number 2, that would close the issue.
async fn connect() -> (Stage, App, RepositoryId) {
    let stage = Stage::prepare(vec![], "main", &[]).await;
    stage.github.commit(NAME, "topic", "Add a file", &[("a", "a\n")]).await.unwrap();
    stage.github.open_pull(NAME, "maintainer", "topic", "Add a file", "Fixes #1").await.unwrap();
    let mut settings = Settings::default();
    (settings.github_url, settings.app_id) = (stage.github.url().parse().unwrap(), Some(APP_ID));
    settings.private_key_file = Some(stage.path("key.pem"));
    let app = App::new(&settings).unwrap();
    let id = app.find(NAME).await.unwrap().unwrap();
    (stage, app, id)
}

#[tokio::test]
async fn a_short_page_does_not_end_a_list() {
    let (stage, app, id) = connect().await;
    for _ in 0..5 {
        stage.say(1, "stranger", "Me too.").await;
        stage.github.open_issue(NAME, "stranger", "Another", "").await;
    }
    let github = app.repository(&id);
    let updates = async || github.updates(Timestamp::UNIX_EPOCH, &mut Default::default()).await.unwrap().unwrap();
    let whole = updates().await;
    stage.github.world().largest_page = Some(2);
    assert!(whole.len() > 5 && updates().await == whole);
    assert_eq!(github.comments(1).await.unwrap().len(), 5);
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn the_head_is_the_branchs_own_while_the_pull_request_lags() {
    let (stage, app, id) = connect().await;
    let old = stage.git("rev-parse topic").await;
    let new = stage.github.commit(NAME, "topic", "Add another", &[("b", "b\n")]).await.unwrap();
    stage.project(|project| project.pull(2).stale_head = Some(old.clone()));
    let pull = async || app.repository(&id).standing(1, Some(2), "").await.unwrap().pull.unwrap();
    // The first question starts the trial merge.
    pull().await;
    let lagging = pull().await;
    assert_eq!((lagging.head, lagging.conflicts), (new, None));
    stage.github.close(NAME, 2).await;
    assert_eq!(pull().await.head, old, "what is pushed after the end is no part of it");
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn a_pull_request_elsewhere_neither_fails_a_query_nor_passes_for_this_repositorys_fix() {
    let (stage, app, id) = connect().await;
    let github = app.repository(&id);
    stage.github.merge(NAME, 2, MergeMethod::Squash).await.unwrap();
    // One that is here shows both in the issue's timeline and among its links.
    for (elsewhere, rivals, closers) in
        [(None, 1, 2), (Some(Elsewhere::Public), 1, 0), (Some(Elsewhere::Private), 0, 0)]
    {
        stage.project(|project| project.pull(2).elsewhere = elsewhere);
        assert_eq!(github.standing(1, None, "").await.unwrap().issue.rivals.len(), rivals, "{elsewhere:?}");
        assert_eq!(github.aftermath(1, None).await.unwrap().closers.len(), closers, "{elsewhere:?}");
    }
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn graphqls_limits_are_waited_out_whatever_their_type() {
    for error in [
        json!({ "type": "RATE_LIMIT", "message": "API rate limit already exceeded for installation ID 7." }),
        json!({ "type": "UNPROCESSABLE", "message": "was submitted too quickly" }),
        json!({ "message": "You have exceeded a secondary rate limit." }),
    ] {
        let (stage, app, id) = connect().await;
        stage.github.world().graphql_errors.push_back(error.clone());
        let refused = app.repository(&id).mark_draft(&format!("{NAME}#2")).await.unwrap_err();
        assert!(Trouble::of(&refused).retry_after.is_some_and(|wait| wait.as_secs() >= 59), "{error}");
    }
}

#[tokio::test]
async fn a_line_comment_that_was_folded_away_and_one_by_copilot_are_no_persons() {
    let (stage, app, id) = connect().await;
    let (github, head) = (app.repository(&id), stage.git("rev-parse topic").await);
    let finding = InlineComment { path: "a".into(), line: 1, side: "RIGHT", body: "Why?".into() };
    github.review_once(2, &head, "review", "", &[finding]).await.unwrap();
    stage.project(|project| {
        let thread = project.pull(2).line_comments[0]["id"].as_i64().unwrap();
        let [_, spam, _] =
            ["maintainer", "stranger", "Copilot"].map(|by| project.add_reply(2, thread, by, "Because.").unwrap());
        project.pull(2).minimized.push(spam["id"].as_i64().unwrap());
    });
    let threads = github.unresolved_threads(2).await.unwrap();
    assert_eq!(Vec::from_iter(threads[0].posts.iter().map(|post| post.is_a_persons())), [false, true, false, false]);
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn calls_go_through_the_environments_proxy_with_the_headers_that_github_wants() {
    let (stage, seen) = (Stage::prepare(vec![], "main", &[]).await, Arc::new(Mutex::new(None)));
    let (listener, record) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), seen.clone());
    let port = listener.local_addr().unwrap().port();
    let proxy = Router::new().fallback(async move |request: Request| {
        *record.lock().unwrap() = Some(request.into_parts().0);
        StatusCode::NOT_FOUND
    });
    tokio::spawn(axum::serve(listener, proxy).into_future());

    let mut command = stage.command(&format!("signals backfill {NAME}"));
    let (api, proxy) = (format!("http://github.localhost:{port}"), format!("http://127.0.0.1:{port}"));
    command.env("AGENT_FIX_GITHUB_URL", &api).env("HTTP_PROXY", proxy).env_remove("NO_PROXY").env_remove("no_proxy");
    Ran::of(&mut command).await.complains_of(&["not installed"]);
    let request = seen.lock().unwrap().take().unwrap();
    assert_eq!(request.uri.to_string(), format!("{api}/repos/{NAME}/installation"), "only a proxy is told the host");
    assert_eq!(request.headers["x-github-api-version"], "2022-11-28");
    assert!(request.headers.contains_key("user-agent"));
}
