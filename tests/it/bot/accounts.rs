//! Who may spend: the App's owner, `example`, and the listed account, `elsewhere`.

use agent_fix::entry::demo::sample::{FILES, NAME};

use crate::support::{Ran, bash, eventually, say, server::Stage};

/// A repository in an installation of its own, whose writer asks for all that can be asked.
async fn asks_for_work(stage: &Stage, name: &str, installation: i64, founded_as: Option<&str>) {
    stage.github.create_repository(name, "main", FILES).await.unwrap();
    {
        let mut world = stage.github.world();
        let project = world.project(name);
        (project.installation, project.founded_as) = (Some(installation), founded_as.map(String::from));
    }
    stage.github.open_issue(name, "maintainer", name, "").await;
    stage.github.label(name, 1, "agent-fix", "maintainer").await;
    stage.github.comment(name, 1, "maintainer", "/agent-fix help").await;
}

fn was_reached(stage: &Stage, name: &str) -> bool {
    let world = stage.github.world();
    let is_inside = |uri: &str| uri.starts_with(&format!("/repos/{name}")) && !uri.ends_with("/installation");
    world
        .traffic
        .iter()
        .any(|call| is_inside(&call.uri) || call.request["variables"]["owner"] == name.split('/').next().unwrap())
}

#[tokio::test]
pub async fn a_strangers_installation_gets_nothing() {
    let mut stage = Stage::prepare(vec![say("No idea.")], "main", &[]).await;
    asks_for_work(&stage, "stranger/before", 20, None).await;
    stage.serve().await;
    asks_for_work(&stage, "stranger/after", 20, None).await;
    stage.github.comment("stranger/after", 1, "maintainer", "/agent-fix mine").await;
    asks_for_work(&stage, "elsewhere/listed", 21, None).await;
    eventually("the listed account's attempt", async || stage.tasks().pop()).await;
    stage.idle().await;

    Ran::of(&mut stage.command("signals backfill stranger/after")).await.complains_of(&["`stranger`", "`accounts`"]);
    assert!(stage.tasks().len() == 1 && stage.tasks()[0].contains("elsewhere/listed"));
    assert!(was_reached(&stage, "elsewhere/listed") && !was_reached(&stage, "stranger/"));
    assert_eq!(std::fs::read_dir(stage.path("data/mirrors")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_transfer_to_a_stranger_ends_the_work() {
    let stage = Stage::start(vec![bash("sleep 600")]).await;
    stage.label().await;
    eventually("the agent", async || stage.tasks().pop()).await;
    stage.github.rename(NAME, "stranger/durations").await;
    eventually("the end", async || stage.log().contains("fix 1 is ended").then_some(())).await;
    stage.label().await;
    stage.idle().await;
    assert_eq!((stage.requests().len(), stage.comments().len()), (1, 1));
}

#[tokio::test]
async fn an_account_is_served_under_a_new_name_and_whoever_takes_its_old_one_is_not() {
    let stage = Stage::start(vec![say("No idea.")]).await;
    let attempted =
        async |name| eventually(name, async || stage.tasks().into_iter().find(|task| task.contains(name))).await;
    asks_for_work(&stage, "elsewhere/first", 21, None).await;
    attempted("elsewhere/first").await;
    asks_for_work(&stage, "elsewhere/squatted", 22, Some("squatter")).await;
    asks_for_work(&stage, "renamed/second", 23, Some("elsewhere")).await;
    attempted("renamed/second").await;
    stage.idle().await;
    assert!(stage.tasks().len() == 2 && !stage.github.world().traffic.iter().any(|call| call.uri.contains("squatted")));
}
