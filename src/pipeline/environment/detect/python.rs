use toml::Value;

use super::{Folder, Language, Project, distinct, on_changed_files, quote, split};
use crate::adapters::sandbox::HOME;

const TEST_GROUPS: &[&str] = &["test", "tests", "testing"];
const LINTERS: &[&str] = &["ruff", "flake8", "mypy", "pylint", "black", "isort"];

pub const LANGUAGE: Language = Language {
    markers: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
    settings: &[],
    locks: &["uv.lock", "poetry.lock"],
    covers_subfolders: true,
    detect,
    programs: &["python", "python3", "pytest", "pip", "uv", "poetry", "tox"],
    image: |images| &images.python,
    // The other images have an interpreter too.
    image_rank: 3,
};

pub(super) fn detect(folder: &Folder) -> Vec<Project> {
    let is_test = |file: &&str| matches!(split(file).1.strip_suffix(".py"), Some(name) if name.starts_with("test") || name.ends_with("_test"));
    let Some(shallowest_test) =
        folder.files().filter(is_test).min_by_key(|file| (!file.starts_with("test"), file.matches('/').count()))
    else {
        return vec![];
    };
    let pyproject = Value::Table(toml::from_str(folder.text("pyproject.toml")).unwrap_or_default());
    let uses_pytest = folder
        .files()
        .any(|file| ["conftest.py", "pytest.ini"].contains(&split(file).1) || folder.text(file).contains("pytest"))
        || folder.ci_commands().any(|line| line.contains("pytest"));
    let uses_unittest =
        folder.text("tox.ini").contains("unittest") || folder.ci_commands().any(|line| line.contains("unittest"));

    let (lint, mut project) = (lint(folder, &pyproject), folder.project());
    let (installers, mut wanted) = dependencies(folder, &pyproject);
    // pytest also runs unittest's tests, so it serves wherever there is a set-up and nothing says otherwise.
    let with_pytest = uses_pytest || !(uses_unittest || installers.is_empty() && wanted.is_empty());
    wanted.extend(with_pytest.then(|| "pytest".into()));
    wanted.extend(lint.iter().filter_map(|line| line.split(' ').next()).map(|tool| as_pinned(folder, tool)));
    if let Some((tool, command)) = formatter(folder, &pyproject, &lint) {
        wanted.push(as_pinned(folder, tool));
        project.format.push(command);
    }
    let is_compiled = |file: &str| {
        [".c", ".cpp", ".pyx", ".rs"].iter().any(|ending| file.ends_with(ending))
            && !file.starts_with("test")
            && !file.starts_with("doc")
    };
    if is_package(folder, &pyproject) && folder.files().any(is_compiled) {
        // An editable install follows Python files only, and the rebuild has no network to fetch its tools by.
        let tools = at(&pyproject, &["build-system", "requires"])
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        wanted.extend(tools.chain(["setuptools", "wheel"]).map(quote));
        project.build.push("python -m pip install --quiet --no-deps --no-build-isolation -e .".into());
    }
    if !wanted.is_empty() || !installers.is_empty() {
        let venv = format!(
            "{HOME}/venv{}",
            if folder.path.is_empty() { String::new() } else { format!("-{}", folder.path.replace('/', "-")) }
        );
        project.env.insert("VIRTUAL_ENV".into(), venv);
        let pip = (!wanted.is_empty()).then(|| format!("python -m pip install --quiet {}", distinct(wanted).join(" ")));
        project.setup = ["python3 -m venv $VIRTUAL_ENV".into()].into_iter().chain(installers).chain(pip).collect();
    }
    let test = match shallowest_test.split_once('/').map_or(".", |(top, _)| top) {
        _ if with_pytest => "python -m pytest -q --junitxml=$AGENT_FIX_REPORT $AGENT_FIX_TESTS".into(),
        top => format!("python3 ~/.agent-fix/unittest_junit.py $AGENT_FIX_REPORT ${{AGENT_FIX_TESTS:-{}}}", quote(top)),
    };
    vec![Project { test: Some(test), lint, ..project }]
}

/// Commands of a lockfile's own tool, and arguments for pip.
fn dependencies(folder: &Folder, pyproject: &Value) -> (Vec<String>, Vec<String>) {
    let names = |path: &[&str]| {
        let table = at(pyproject, path).and_then(Value::as_table);
        TEST_GROUPS
            .iter()
            .copied()
            .filter(|name| table.is_some_and(|table| table.contains_key(*name)))
            .collect::<Vec<_>>()
    };
    let (extras, groups) = (names(&["project", "optional-dependencies"]), names(&["dependency-groups"]));
    let tool = |name: &str| format!("python -m venv ~/tools && ~/tools/bin/pip install --quiet {name}");
    if folder.has("uv.lock") {
        let flags = |flag, names: &[&str]| names.iter().map(|name| format!(" {flag} {name}")).collect::<String>();
        let takes_all = folder.ci_commands().any(|line| line.contains("--all-extras"));
        let extras = if takes_all { " --all-extras".into() } else { flags("--extra", &extras) };
        let sync = "~/tools/bin/uv sync --quiet --active --inexact --frozen --python $VIRTUAL_ENV";
        return (vec![tool("uv"), format!("{sync}{extras}{}", flags("--group", &groups))], vec![]);
    }
    if folder.has("poetry.lock") || at(pyproject, &["tool", "poetry"]).is_some() {
        let groups: String = names(&["tool", "poetry", "group"]).iter().map(|name| format!(" --with {name}")).collect();
        return (
            vec![tool("poetry"), format!("~/tools/bin/poetry install --no-interaction --all-extras{groups}")],
            vec![],
        );
    }

    let mut wanted = vec![];
    let for_tests = |name: &str| name == "requirements.txt" || name.contains("test");
    let requirements: Vec<_> = folder
        .files()
        .filter(|file| file.ends_with(".txt") && file.contains("requirements") && file.matches('/').count() <= 1)
        .collect();
    let declares_tests =
        !extras.is_empty() || !groups.is_empty() || requirements.iter().any(|file| file.contains("test"));
    let chosen = requirements.iter().filter(|file| for_tests(file) || !declares_tests && file.contains("dev"));
    wanted.extend(chosen.map(|file| format!("-r {}", quote(file))));
    if is_package(folder, pyproject) {
        // Extras can also hide in setup.py, and pip only warns about one that does not exist.
        let fallback = !declares_tests && at(pyproject, &["project", "optional-dependencies", "dev"]).is_some();
        wanted.push(format!("-e '.[test,tests,testing{}]'", if fallback { ",dev" } else { "" }));
    }
    for group in if declares_tests { groups } else { vec!["dev"] } {
        wanted.extend(group_members(pyproject, group, 0));
    }
    wanted.extend(tox_dependencies(folder.text("tox.ini")));
    let installs = folder.ci_commands().filter_map(|line| Some(line.split_once("pip install ")?.1));
    let for_this = installs
        .filter(|arguments| arguments.contains("pytest") || arguments.contains(".[") && !arguments.contains("doc"));
    let plain = for_this.filter(|arguments| !arguments.split(' ').any(|word| word.starts_with('-') && word != "-e"));
    wanted.extend(
        plain.take(1).map(|arguments| if arguments.contains("-e ") { arguments.into() } else { editable(arguments) }),
    );
    (vec![], wanted)
}

fn is_package(folder: &Folder, pyproject: &Value) -> bool {
    folder.has("setup.py") || at(pyproject, &["project"]).or(at(pyproject, &["build-system"])).is_some()
}

/// A linter at the version that pre-commit runs, since a newer one has rules that the project never met.
fn as_pinned(folder: &Folder, tool: &str) -> String {
    let config: serde_json::Value =
        serde_yaml_ng::from_str(folder.tree.text(".pre-commit-config.yaml")).unwrap_or_default();
    let names_tool = |hook: &&serde_json::Value| {
        hook["repo"].as_str().is_some_and(|url| split(url).1.split('-').any(|word| word == tool))
    };
    let version =
        config["repos"].as_array().into_iter().flatten().find(names_tool).and_then(|hook| hook["rev"].as_str());
    let version = version
        .map(|version| version.trim_start_matches('v'))
        .filter(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'));
    version.map_or(tool.into(), |version| format!("{tool}=={version}"))
}

/// An ordinary install would keep running the base's code after a patch.
fn editable(arguments: &str) -> String {
    let word = |word: &str| {
        if word.trim_start_matches(['\'', '"']).starts_with('.') { format!("-e {word}") } else { word.into() }
    };
    arguments.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn group_members(pyproject: &Value, group: &str, depth: usize) -> Vec<String> {
    let members = at(pyproject, &["dependency-groups", group])
        .and_then(Value::as_array)
        .filter(|_| depth < 4)
        .into_iter()
        .flatten();
    let expand = |member: &Value| match member.get("include-group").and_then(Value::as_str) {
        Some(included) => group_members(pyproject, included, depth + 1),
        None => member.as_str().map(quote).into_iter().collect(),
    };
    members.flat_map(expand).collect()
}

/// The unconditional `deps` of `[testenv]`.
fn tox_dependencies(tox: &str) -> Vec<String> {
    let section =
        tox.lines().skip_while(|line| line.trim() != "[testenv]").skip(1).take_while(|line| !line.starts_with('['));
    let mut lines = section.skip_while(|line| !line.starts_with("deps"));
    let first = lines.next().and_then(|line| Some(line.split_once('=')?.1));
    let all = first.into_iter().chain(lines.take_while(|line| line.starts_with([' ', '\t']))).map(str::trim);
    all.filter(|line| line.starts_with(char::is_alphabetic) && !line.contains([':', '{', '#'])).map(quote).collect()
}

/// What CI runs or, for a tool that it starts indirectly, what the tool's own configuration implies.
fn lint(folder: &Folder, pyproject: &Value) -> Vec<String> {
    let bare = |line| {
        ["uv run ", "uvx ", "poetry run ", "python -m ", "python3 -m "]
            .iter()
            .fold(line, |line: &str, prefix| line.trim_start_matches(prefix))
    };
    let only_reads = |line: &&str| {
        !line.contains("--fix")
            && (line.contains("check") || !["black", "isort", "ruff format"].iter().any(|tool| line.starts_with(tool)))
    };
    let from_ci =
        folder.ci_commands().map(bare).filter(|line| LINTERS.contains(&line.split(' ').next().unwrap_or_default()));
    let mut lint = distinct(from_ci.filter(only_reads).map(String::from));
    let flake8 =
        folder.has(".flake8") || ["setup.cfg", "tox.ini"].iter().any(|file| folder.text(file).contains("[flake8]"));
    for (tool, is_configured, command) in [
        (
            "ruff",
            at(pyproject, &["tool", "ruff"]).is_some() || folder.has("ruff.toml") || folder.has(".ruff.toml"),
            "ruff check --no-fix --output-format=concise .",
        ),
        ("flake8", flake8, "flake8"),
        ("mypy", at(pyproject, &["tool", "mypy", "files"]).is_some(), "mypy"),
    ] {
        if is_configured && !lint.iter().any(|line| line.starts_with(tool) && !line.starts_with("ruff format")) {
            lint.push(command.into());
        }
    }
    lint
}

/// The tool, and its command.
fn formatter(folder: &Folder, pyproject: &Value, lint: &[String]) -> Option<(&'static str, String)> {
    let is_used = |command: &str, settings: &[&str]| {
        lint.iter().any(|line| line.starts_with(command))
            || folder.tree.text(".pre-commit-config.yaml").contains(&format!("id: {}", command.replace(' ', "-")))
            || at(pyproject, settings).is_some()
    };
    match () {
        () if is_used("ruff format", &["tool", "ruff", "format"]) => Some(("ruff", "ruff format".into())),
        () if is_used("black", &["tool", "black"]) => Some(("black", on_changed_files("py", "black"))),
        () => None,
    }
}

fn at<'a>(root: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, key| value.get(key))
}
