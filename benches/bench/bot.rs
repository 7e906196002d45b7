//! Whole Fixes through the server, between the stand-in and a model that answers at once.

use std::{collections::BTreeMap, time::Instant};

use agent_fix::entry::demo::sample::{NAME, issue};

use crate::{
    RUNS, report,
    support::{honest_work, server::Stage},
};

pub async fn run() {
    for comments in [0, 1000] {
        let mut fixes = vec![];
        for _ in 0..RUNS {
            fixes.push(one_fix(comments).await);
        }
        for (place, what) in ["label to first comment", "label to pull request"].into_iter().enumerate() {
            let mut times = fixes.iter().map(|(times, _)| times[place]);
            report(&format!("{what}, {comments} comments"), "ms", RUNS, async || times.next().unwrap()).await;
        }
        let mut counts = fixes.iter().map(|(_, calls)| calls.values().sum::<usize>() as f64);
        report(&format!("GitHub calls until it rests, {comments} comments"), "", RUNS, async || counts.next().unwrap())
            .await;
        println!("    of which {:?}", fixes[0].1);
    }
}

/// On a server that has just started, and so holds no token, mirror or warm environment.
async fn one_fix(comments: usize) -> ([f64; 2], BTreeMap<&'static str, usize>) {
    let stage = Stage::start(honest_work()).await;
    let number = stage.github.open_issue(NAME, "maintainer", issue().0, issue().1).await;
    stage.project(|project| (0..comments).for_each(|_| drop(project.add_comment(number, "maintainer", "Still so."))));
    stage.idle().await;
    stage.github.world().traffic.clear();
    let labeled = Instant::now();
    stage.github.label(NAME, number, "agent-fix", "maintainer").await;
    stage.reviewed().await;

    let (traffic, mut calls) = (stage.github.world().traffic.clone(), BTreeMap::new());
    for call in &traffic {
        let is_query = call.request["query"].as_str().is_some_and(|query| query.starts_with("query"));
        *calls.entry(if call.method == "GET" || is_query { "reads" } else { "writes" }).or_default() += 1;
    }
    let first = |path: &str| traffic.iter().find(|call| call.method == "POST" && call.uri.ends_with(path)).unwrap().at;
    (["/comments", "/pulls"].map(|path| (first(path) - labeled).as_secs_f64() * 1e3), calls)
}
