use super::{Folder, Language, Project, distinct};

pub const LANGUAGE: Language = Language {
    markers: &["Cargo.toml"],
    settings: &["rust-toolchain.toml"],
    locks: &["Cargo.lock"],
    covers_subfolders: true,
    detect,
    programs: &["cargo"],
    image: |images| &images.rust,
    image_rank: 0,
};

fn detect(folder: &Folder) -> Vec<Project> {
    // Lines for another toolchain or target would not run here.
    let cargo = |subcommand: &'static str| {
        let lines = folder
            .ci_commands()
            .filter(move |line| line.strip_prefix("cargo ").is_some_and(|rest| rest.starts_with(subcommand)));
        lines.filter(|line| !["--target ", "--target=", "-Z", "--fix"].iter().any(|flag| line.contains(flag)))
    };
    let features = if cargo("test").any(|line| line.contains("--all-features")) { " --all-features" } else { "" };
    // A workspace with a package at its root is tested whole only if its own CI does so: members can be fuzzers.
    let is_whole = !folder.text("Cargo.toml").contains("[package]")
        || cargo("test").next().is_none()
        || cargo("test")
            .any(|line| line.split(' ').any(|word| matches!(word, "--workspace" | "--all" | "-p" | "--package")));
    let test = format!("cargo test{}{features}", if is_whole { " --workspace" } else { "" });

    let format = cargo("fmt").find(|line| line.contains("--check"));
    let lint = distinct(format.into_iter().chain(cargo("clippy").take(1)).map(String::from));
    let warm_lint = lint.iter().filter(|line| line.contains("clippy")).map(|line| format!("{line} || true"));
    vec![Project {
        // Building here leaves each run only the patched crates to compile.
        setup: ["cargo fetch".into(), format!("{test} --no-run || true")].into_iter().chain(warm_lint).collect(),
        test: Some(format!(
            "set -o pipefail; {test} --color=never --no-fail-fast -- $AGENT_FIX_TESTS 2>&1 | tee $AGENT_FIX_REPORT"
        )),
        lint,
        format: vec!["cargo fmt --all".into()],
        ..folder.project()
    }]
}
