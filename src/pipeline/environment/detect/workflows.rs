//! What a repository's GitHub workflows do for a pull request.

use std::collections::BTreeMap;

use serde_yaml_ng::Value;

use crate::{adapters::git::Tree, base::config::Service};

#[derive(Default)]
pub struct Workflows {
    /// Single commands, each with its folder. One that depends on a matrix, a secret or its script is left out.
    pub commands: Vec<(String, String)>,
    pub services: Vec<Service>,
    /// The variables of the jobs that have services, which is where tests learn of those.
    pub env: BTreeMap<String, String>,
}

impl Workflows {
    pub fn read(tree: &Tree) -> Self {
        let mut found = Self::default();
        for workflow in
            tree.under(".github/workflows/").filter_map(|path| serde_yaml_ng::from_str::<Value>(tree.text(path)).ok())
        {
            let triggers = serde_yaml_ng::to_string(&workflow["on"]).unwrap_or_default();
            let on_branches =
                triggers.contains("push") && (triggers.contains("branches") || !triggers.contains("tags"));
            if on_branches || triggers.contains("pull_request") || triggers.contains("workflow_call") {
                values(&workflow["jobs"]).filter(|job| counts(job)).for_each(|job| found.add(&workflow, job));
            }
        }
        found
    }

    fn add(&mut self, workflow: &Value, job: &Value) {
        for step in job["steps"].as_sequence().into_iter().flatten().filter(|step| counts(step)) {
            let places = [step, &job["defaults"]["run"], &workflow["defaults"]["run"]];
            let folder = places.iter().find_map(|place| place["working-directory"].as_str()).unwrap_or_default();
            let script = step["run"].as_str().unwrap_or_default().replace("\\\n", " ");
            let commands = script
                .lines()
                .flat_map(|line| line.split("&&"))
                .map(str::trim)
                .take_while(|line| !line.starts_with("cd "));
            let commands = commands.filter(|line| !line.contains(['$', '|', '>', '#', ';']));
            let folder = folder.trim_start_matches(['.', '/']).trim_end_matches('/');
            self.commands.extend(
                commands.map(|line| (folder.to_owned(), line.split_whitespace().collect::<Vec<_>>().join(" "))),
            );
        }
        for container in values(&job["services"]) {
            let image = container["image"].as_str().unwrap_or_default();
            let kinds = [("postg", Service::Postgres), ("redis", Service::Redis)];
            if let Some((_, service)) =
                kinds.into_iter().find(|(name, service)| image.contains(name) && !self.services.contains(service))
            {
                self.services.push(service);
                let steps = job["steps"].as_sequence().into_iter().flatten();
                self.env.extend(
                    [container, workflow, job]
                        .into_iter()
                        .chain(steps)
                        .flat_map(|place| fixed_variables(&place["env"])),
                );
            }
        }
    }
}

/// False for a job or step that may fail, or that is for a toolchain or system other than ours.
fn counts(part: &Value) -> bool {
    let condition = part["if"].as_str().unwrap_or_default().to_lowercase();
    let is_for_others =
        !condition.contains("!=") && ["nightly", "windows", "macos"].iter().any(|word| condition.contains(word));
    let installs_nightly = |step: &Value| {
        [&step["uses"], &step["with"]["toolchain"]]
            .iter()
            .any(|value| value.as_str().is_some_and(|text| text.contains("nightly")))
    };
    part["continue-on-error"] != true
        && !is_for_others
        && !part["steps"].as_sequence().into_iter().flatten().any(installs_nightly)
}

fn values(mapping: &Value) -> impl Iterator<Item = &Value> {
    mapping.as_mapping().into_iter().flat_map(|mapping| mapping.values())
}

fn fixed_variables(env: &Value) -> impl Iterator<Item = (String, String)> {
    let text = |value: &Value| {
        value.as_str().map(String::from).or_else(|| Some(serde_yaml_ng::to_string(value).ok()?.trim().into()))
    };
    let variables = env.as_mapping().into_iter().flatten().filter_map(move |(name, value)| text(name).zip(text(value)));
    variables.filter(|(_, value)| !value.contains("${{"))
}
