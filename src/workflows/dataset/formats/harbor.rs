//! Harbor's task folders. A task's SWE-bench record is its `tests/config.json`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use askama::Template;
use serde_json::{Value, json};

use super::{
    Fields, Row,
    harness::{GRADER, Harness},
    swe_bench,
};
use crate::{
    adapters::sandbox::{HOME, WORKSPACE},
    base::{digest, text},
    pipeline::environment::{UNITTEST_RUNNER, as_script},
    workflows::dataset::{Dataset, Member, Task},
};

const SETTINGS: &str = "task.toml";
const RECORD: &str = "tests/config.json";
const DOCKERFILE: &str = "environment/Dockerfile";
const INSTRUCTION: &str = "instruction.md";

#[derive(Template)]
#[template(path = "harbor/Dockerfile.txt")]
struct Dockerfile<'a> {
    image: &'a str,
}

#[derive(Template)]
#[template(path = "harbor/setup.txt")]
struct SetUp<'a> {
    base: &'a str,
    commands: Vec<String>,
}

/// One task's folder, or a folder of those.
pub(super) fn read(folder: &Path) -> Result<Vec<Row<Fields>>> {
    let mut tasks = vec![folder.to_owned()];
    if !folder.join(SETTINGS).exists() {
        tasks = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        tasks.retain(|task| [SETTINGS, INSTRUCTION].iter().any(|name| task.join(name).exists()));
        tasks.sort();
    }
    let row = |task: &Path| {
        let name = task.file_name().unwrap_or(task.as_os_str()).to_string_lossy();
        Row::new(
            format!("folder {}", text::headline(&name, 200)),
            None,
            record(task).map_err(|error| error.to_string()),
        )
    };
    Ok(tasks.iter().map(|task| row(task)).collect())
}

fn record(task: &Path) -> Result<Value> {
    let read = |name| text::read(&task.join(name), "file");
    let settings =
        toml::from_str::<toml::Table>(&read(SETTINGS)?).map_err(|error| anyhow!("{SETTINGS}: {}", error.message()))?;
    ensure!(task.join(RECORD).exists(), "it has no {RECORD} to name a repository, a base commit and tests");
    let mut record: swe_bench::Record =
        serde_json::from_str(&read(RECORD)?).map_err(|error| anyhow!("{RECORD}: {error}"))?;
    record.insert("problem_statement".into(), read(INSTRUCTION)?.into());
    let named = |key| settings.get("environment")?.get(key)?.as_str();
    let dockerfile = read(DOCKERFILE).unwrap_or_default();
    if let Some(image) = named("docker_image").or_else(|| prebuilt_image(&dockerfile)) {
        let workdir = named("workdir").or_else(|| last_argument(&dockerfile, "WORKDIR"));
        record.insert("image".into(), image.into());
        record.extend(workdir.map(|workdir| ("workdir".into(), workdir.into())));
    }
    Ok(record.into())
}

/// We build no Dockerfile. Its base will do if it adds nothing to that, or only Harbor's tools to one of SWE-bench's.
fn prebuilt_image(dockerfile: &str) -> Option<&str> {
    let adds =
        |line: &str| ["RUN", "COPY", "ADD"].iter().any(|word| line.trim_start().to_uppercase().starts_with(word));
    last_argument(dockerfile, "FROM").filter(|image| image.contains("sweb.eval.") || !dockerfile.lines().any(adds))
}

/// Of the last such instruction in a Dockerfile, unless it takes a build to tell.
fn last_argument<'a>(dockerfile: &'a str, instruction: &str) -> Option<&'a str> {
    let mut lines = dockerfile.lines().rev().map(str::split_whitespace);
    let mut words = lines.find_map(|mut words| words.next()?.eq_ignore_ascii_case(instruction).then_some(words))?;
    words.find(|word| !word.starts_with("--")).filter(|word| !word.contains('$'))
}

/// The id itself where Harbor allows it, and otherwise a name that no other id has.
pub(super) fn folder_name(id: &str) -> String {
    let plain = id.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
    let is_allowed = plain == id && id.starts_with(|c: char| c.is_ascii_alphanumeric());
    if is_allowed { plain } else { format!("{:.8}-{plain}", digest([id])) }
}

/// Writes each task into a folder of its own under `root`. Returns the ids of those that only agent-fix can grade.
pub async fn export(dataset: &Dataset, members: &[Member], root: &Path) -> Result<Vec<String>> {
    let is_free = !root.exists() || fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} is in use; give --out a new or empty folder", root.display());
    fs::create_dir_all(root).with_context(|| format!("cannot create {}; check --out", root.display()))?;
    let mut left_out = vec![];
    for member in members {
        if !write(dataset, member, root).await? {
            tracing::warn!("left out {}, which only agent-fix can grade", member.id);
            left_out.push(member.id.clone());
        }
    }
    Ok(left_out)
}

async fn write(dataset: &Dataset, member: &Member, root: &Path) -> Result<bool> {
    let task = dataset.task(member).await?;
    let repo = dataset.open(&task).await?;
    let harness = Harness::of(&repo, &task).await?;
    if harness.plan.is_null() {
        return Ok(false);
    }
    let projects = harness.environment.projects.iter();
    let commands = projects.flat_map(|project| project.setup.iter().map(|line| as_script(project, line))).collect();
    let record = serde_json::to_vec_pretty(&swe_bench::record_with(&task, member, Some(&harness))?)?;
    let files: [(&str, Vec<u8>); _] = [
        (INSTRUCTION, task.statement.clone().into()),
        (SETTINGS, settings(dataset, member, &task, &harness)?.into()),
        (DOCKERFILE, (Dockerfile { image: &harness.image }.render()? + "\n").into()),
        ("environment/setup.sh", (SetUp { base: &task.base, commands }.render()? + "\n").into()),
        ("environment/base.pack", repo.pack_alone(&task.base).await?),
        ("environment/unittest_junit.py", UNITTEST_RUNNER.into()),
        ("solution/solve.sh", include_bytes!("../../../../templates/harbor/solve.sh").into()),
        ("solution/fix.patch", task.fix.clone().into()),
        ("tests/test.sh", include_bytes!("../../../../templates/harbor/test.sh").into()),
        ("tests/grade.py", GRADER.into()),
        ("tests/plan.json", harness.plan.to_string().into()),
        (RECORD, record),
    ];
    for (name, content) in files {
        let path = root.join(folder_name(&task.id)).join(name);
        let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        if name.ends_with(".sh") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(true)
}

fn settings(dataset: &Dataset, member: &Member, task: &Task, harness: &Harness) -> Result<String> {
    let seconds = harness.environment.test_timeout.as_secs_f64() * harness.environment.projects.len() as f64;
    Ok(toml::to_string(&json!({
        "schema_version": "1.4",
        "task": {
            "name": format!("{}/{}", folder_name(&dataset.name), folder_name(&task.id)),
            "description": text::headline(task.statement.trim().lines().next().unwrap_or_default(), 200),
        },
        "metadata": {
            "repo": task.repository,
            "base_commit": task.base,
            "category": task.category,
            "difficulty": task.difficulty,
            "split": member.split,
        },
        "agent": { "timeout_sec": 1800.0 },
        "verifier": { "timeout_sec": seconds },
        "environment": { "build_timeout_sec": 1800.0, "workdir": WORKSPACE },
    }))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dockerfiles_base_is_taken_only_where_no_build_is_needed() {
        for (dockerfile, expected) in [
            ("# a task\r\nfrom --platform=linux/amd64 team/task:1 AS main\r\nWORKDIR /app\r\n", Some("team/task:1")),
            (
                "FROM swebench/sweb.eval.x86_64.a_1776_b-1:latest\nRUN mkdir /logs",
                Some("swebench/sweb.eval.x86_64.a_1776_b-1:latest"),
            ),
            ("FROM python:3.12\n  run pip install flask", None),
            ("ARG BASE\nFROM $BASE", None),
            ("", None),
        ] {
            assert_eq!(prebuilt_image(dockerfile), expected);
        }
    }
}
