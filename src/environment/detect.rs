//! Commands for a repository that names none. So far this knows Python with pip and pytest.

use super::Project;

pub fn project(top_level: &[String]) -> Option<Project> {
    let has = |name: &str| top_level.iter().any(|file| file == name);
    let requirements = top_level.iter().filter(|file| {
        file.contains("requirements")
            && file.ends_with(".txt")
            && file.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    });
    let mut wanted: Vec<_> = requirements.map(|file| format!("-r {file}")).collect();
    if has("pyproject.toml") || has("setup.py") {
        // pip only warns about an extra that does not exist.
        wanted.push("-e '.[test,tests,testing]'".into());
    }
    (!wanted.is_empty()).then(|| Project {
        setup: vec![format!("python3 -m venv ~/env && ~/env/bin/pip install --quiet {} pytest", wanted.join(" "))],
        test: "~/env/bin/python -m pytest -q --junitxml=$AGENT_FIX_REPORT $AGENT_FIX_TESTS".into(),
        ..Project::default()
    })
}
