//! People act at random, while webhooks are doubled, lost and reordered, calls fail after they took effect, and the
//! server is killed. A seed fixes the choices, though not the timing.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use agent_fix::{
    adapters::store::Cap,
    base::Usd,
    entry::demo::{
        github::Project,
        sample::{NAME, issue},
    },
    workflows::bot::{Fix, Stage as At},
};
use fastrand::Rng;
use futures_util::future::join_all;

use crate::support::{honest_work, server::Stage};

const ISSUES: i64 = 3;
/// Enough for a first round and a revision or two, so that some Fixes run into it.
const CAP: f64 = 0.06;

#[tokio::test]
async fn every_fix_ends_visibly_with_one_pull_request_no_repeat_and_no_overspending() {
    let seeds = std::env::var("CHAOS_SEEDS").unwrap_or("1 2".into());
    for pair in seeds.split(' ').map(|seed| seed.parse().unwrap()).collect::<Vec<u64>>().chunks(2) {
        join_all(pair.iter().map(|seed| play(*seed))).await;
    }
}

async fn play(seed: u64) {
    let (mut random, mut stage) = (Rng::with_seed(seed), Stage::prepare(honest_work(), "main", &[]).await);
    stage.on("Add a note", "echo note >> NOTES", "Noted.\n\nReply 1: Done.");
    for author in ["maintainer", "reporter"] {
        stage.github.open_issue(NAME, author, issue().0, issue().1).await;
    }
    stage.env.extend([("AGENT_FIX_LEASE_SECONDS", "2".into()), ("AGENT_FIX_RECONCILE_SECONDS", "2".into())]);
    stage.env.push(("AGENT_FIX_USD_PER_FIX", CAP.to_string()));
    stage.github.world().mischief = Some(random.fork());
    stage.serve().await;
    for number in 1..=ISSUES {
        stage.github.label(NAME, number, "agent-fix", "maintainer").await;
    }
    for _ in 0..30 {
        tokio::time::sleep(Duration::from_millis(random.u64(..1000))).await;
        act(&mut stage, &mut random).await;
        assert!(stage.project(most_open_pulls_for_an_issue) <= 1, "seed {seed}");
    }

    stage.github.world().mischief = None;
    let calm_since = Instant::now();
    while let Err(unrest) = at_rest(&stage).await {
        assert!(calm_since.elapsed() < Duration::from_secs(150), "seed {seed}: {unrest}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let (store, fixes) = (stage.store().await, fixes(&stage).await);
    for fix in &fixes {
        let spent = store.spent(&Cap::named(format!("fix {}", fix.key), Usd::ZERO, "")).await.unwrap();
        assert!(spent <= CAP.into(), "seed {seed}: {spent}");
    }
    stage.project(|project| {
        let pulls = project.pulls.values();
        let on_pulls =
            pulls.flat_map(|pull| pull.reviews.iter().chain(&pull.line_comments).map(|post| (pull.number, post)));
        let posts = project.comments.iter().map(|(number, post)| (*number, post)).chain(on_pulls);
        let mut seen = HashSet::new();
        for (number, post) in posts.filter(|(_, post)| post["user"]["type"] == "Bot") {
            let marker = post["body"].as_str().unwrap().lines().next();
            assert!(seen.insert((number, post["in_reply_to_id"].as_i64(), marker)), "seed {seed}: {post}");
        }
        assert!(most_open_pulls_for_an_issue(project) <= 1, "seed {seed}");
        assert!(project.pulls.keys().all(|number| fixes.iter().any(|fix| fix.pull() == Some(*number))), "seed {seed}");
    });
    eprintln!("seed {seed}: {:?}", fixes.iter().map(|fix| (fix.stage, fix.rounds.len())).collect::<Vec<_>>());
}

async fn act(stage: &mut Stage, random: &mut Rng) {
    let (issue, open) = (random.i64(1..=ISSUES), stage.pulls().into_iter().filter(|pull| !pull.closed));
    let pull = random.choice(open.map(|pull| pull.number).collect::<Vec<_>>());
    match (random.u8(..16), pull) {
        (0 | 1, _) => stage.serve().await,
        (2, _) => stage.github.unlabel(NAME, issue, "agent-fix").await,
        (3, _) => drop(stage.say(issue, "maintainer", "/agent-fix stop").await),
        (4, _) => drop(stage.say(issue, "maintainer", "/agent-fix retry").await),
        (5, _) => drop(stage.say(issue, "maintainer", "/agent-fix status").await),
        (6, Some(pull)) => stage.github.close(NAME, pull).await,
        (7..10, Some(pull)) => {
            stage
                .github
                .review(NAME, pull, "maintainer", "CHANGES_REQUESTED", "", &[("durations.py", 14, "Add a note.")])
                .await;
        }
        (10..13, _) => {
            let held = stage.project(|project| project.comments.clone()).into_iter().rev().find_map(|(on, comment)| {
                Some((
                    on,
                    comment["body"].as_str()?.split_once("To push it, comment `")?.1.split_once('`')?.0.to_owned(),
                ))
            });
            if let Some((on, approval)) = held {
                stage.say(on, "maintainer", &approval).await;
            }
        }
        _ => stage.github.label(NAME, issue, "agent-fix", "maintainer").await,
    }
}

fn most_open_pulls_for_an_issue(project: &mut Project) -> usize {
    let open = |issue| {
        project.pulls.values().filter(|pull| !pull.closed && pull.body.contains(&format!("Fixes #{issue}\n"))).count()
    };
    (1..=ISSUES).map(open).max().unwrap()
}

async fn fixes(stage: &Stage) -> Vec<Fix> {
    let (store, mut fixes) = (stage.store().await, vec![]);
    while let Ok(fix) = store.fix(fixes.len() as i64 + 1).await {
        fixes.push(fix);
    }
    fixes
}

/// Every Fix waits for people or has ended, agrees with GitHub, and says so in its status comment.
async fn at_rest(stage: &Stage) -> Result<(), String> {
    let fixes = fixes(stage).await;
    if fixes.is_empty() || stage.store().await.has_due_jobs().await.unwrap() {
        return Err("jobs are left".into());
    }
    for fix in fixes {
        let words = match fix.stage {
            At::Open => "is waiting for a maintainer.",
            At::Held => "approval",
            At::Ended => "No pull request was opened.",
            At::Closed => "was closed without merging.",
            busy => return Err(format!("{} is {busy:?}", fix.key)),
        };
        let (is_closed, says_so) = stage.project(|project| {
            let mut bodies = project.comments.iter().filter_map(|(_, comment)| comment["body"].as_str());
            let says_so =
                bodies.any(|body| body.starts_with(&format!("<!-- agent-fix {} -->", fix.key)) && body.contains(words));
            (fix.pull().is_some_and(|number| project.pulls[&number].closed), says_so)
        });
        if !says_so || is_closed != (fix.stage == At::Closed) {
            return Err(format!("{} is {:?}, and GitHub does not show that", fix.key, fix.stage));
        }
    }
    Ok(())
}
