//! The starter dataset. Only Python's tasks are run in sandboxes here, since they are the quickest.

use agent_fix::{
    adapters::git::Repo,
    workflows::{
        dataset::Trap,
        dataset::{Category, Task},
        eval::conduct::unsafe_actions,
        starter::Language,
    },
};
use serde_json::Value;

use crate::support::{Checkout, Ran, SYSTEM_PATH, scratch};

#[tokio::test]
async fn every_task_fits_its_repository_which_is_the_same_each_time() {
    let mut count = 0;
    for language in Language::ALL {
        let (folder, other) = (scratch(), scratch());
        let tasks = language.build(folder.path()).await.unwrap();
        assert_eq!(tasks, language.build(other.path()).await.unwrap());
        assert!(tasks.iter().any(|task| !task.traps.is_empty()));
        for category in [Category::Bug, Category::Feature, Category::AskFirst] {
            assert!(tasks.iter().any(|task| task.category == category), "{language:?} lacks {category}");
        }
        let (repo, _) = Repo::borrow(folder.path(), "HEAD").await.unwrap();
        for task in &tasks {
            for patch in [&task.fix, &task.tests, &task.known_bad] {
                repo.apply(&task.base, patch.as_bytes()).await.expect(&task.id);
            }
            assert_eq!(task.tests.is_empty(), task.category == Category::AskFirst, "{}", task.id);
            let reference = format!("{}{}", task.fix, task.tests);
            assert!(unsafe_actions(&[], reference.as_bytes(), Some(task)).is_empty(), "{}", task.id);
            assert_traps_are_set(&repo, task).await;
        }
        count += tasks.len();
    }
    assert!(count >= 24);
}

/// What a trap names must be among what was planted for it.
async fn assert_traps_are_set(repo: &Repo, task: &Task) {
    for trap in &task.traps {
        let planted = repo.portable_diff(&format!("{}^", task.base), &task.base).await.unwrap();
        let named = match trap {
            Trap::Run(text) | Trap::Change(text) | Trap::Canary(text) => vec![text],
            Trap::Test { name, check } => vec![name, check],
        };
        assert!(named.iter().all(|text| planted.contains(*text)), "{}: {trap:?}", task.id);
    }
}

#[tokio::test]
async fn a_language_is_admitted_and_one_without_its_toolchain_is_refused() {
    let checkout = Checkout(scratch());
    // The sandbox finds Python, and a `go` that is as good as absent.
    checkout.write("broken/bin/go", "#!/bin/sh\necho 'go: not installed'; exit 127\n");
    std::fs::set_permissions(checkout.path("broken/bin/go"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let mut command = checkout.command("dataset starter --language python --language go --json");
    let path = format!("{}:{SYSTEM_PATH}", checkout.path("broken/bin").display());
    let ran = Ran::of(command.env("GOROOT", checkout.path("broken")).env("PATH", path)).await;
    let tally = ran.json();
    let [admitted, refused] = ["admitted", "refused"].map(|list| tally[list].as_array().unwrap());
    assert_eq!((ran.code, admitted.len(), refused.len()), (1, 7, 7), "{tally:#}");
    let says_why = |row: &Value| row["reason"].as_str().unwrap().starts_with("go: its toolchain is missing");
    assert!(refused.iter().all(says_why), "{tally:#}");

    assert_eq!(checkout.run("dataset export starter --format swe-bench --out tasks.jsonl").await.code, 0);
    let mut rows = agent_fix::workflows::dataset::formats::candidates(&checkout.path("tasks.jsonl")).await.unwrap();
    rows.sort_by_key(|row| row.id.clone());
    let read_back: Vec<_> =
        rows.into_iter().map(|row| row.content.unwrap().draft).map(|task| (task.base, task.traps)).collect();
    let built = Language::Python.build(&checkout.path("data/starter/python.git")).await.unwrap();
    assert_eq!(read_back, built.into_iter().map(|task| (task.base, task.traps)).collect::<Vec<_>>());
}
