use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Folder, Project, distinct, join, quote, split};
use crate::sandbox::WORKSPACE;

/// A test runner's call: the variables before it, the runner, and its arguments. Coverage wrappers are dropped.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"^(?:cross-env )?(?<env>(?:\w+=\S+ )*).*?(?:^|[ /]|\b)(?<runner>vitest|jest|_?mocha|(?:node|tsx)(?: \S+)*? --test)(?:\.js)?(?<rest>(?: .*)?)$";
    Regex::new(call).expect("a valid pattern")
});
/// A call of another script of the same package, perhaps with variables or under a coverage wrapper.
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"^(?:cross-env )?(?<env>(?:\w+=\S+ )*)(?:(?:nyc|c8) (?:-\S+ )*)?(?:npm|pnpm|yarn)(?: run(?:-script)?)?(?: -s| --silent)? (?<script>[\w:.-]+)(?: --)?(?<rest>(?: .*)?)$";
    Regex::new(call).expect("a valid pattern")
});

const MAX_COMMANDS: usize = 50;
const LINT_SCRIPTS: &[&str] =
    &["lint", "typecheck", "type-check", "check-types", "test:types", "check:lint", "check:type", "format:check"];

struct Package {
    folder: String,
    manifest: Value,
}

pub fn detect(folder: &Folder) -> Vec<Project> {
    let read = |path: &str| Package {
        folder: path.into(),
        manifest: serde_json::from_str(folder.tree.text(&join(path, "package.json"))).unwrap_or_default(),
    };
    let root = read(folder.path);
    let (manager, setup) = installation(folder, &root.manifest);
    let members: Vec<_> = workspace_folders(folder, &root.manifest).iter().map(|path| read(path)).collect();

    let project = |package: &Package| {
        let needed = package.dependencies(&members);
        let (own_build, test) = package.tests(manager);
        let unbuilt = needed.iter().filter(|needed| needed.needs_build(folder));
        let build = unbuilt
            .map(|needed| format!("cd {} && {manager} run build", quote(&format!("{WORKSPACE}/{}", needed.folder))));
        let lint = LINT_SCRIPTS.iter().filter(|name| {
            package.script(name).is_some_and(|script| !script.contains("--fix") && !script.contains("--write"))
        });
        Project {
            folder: package.folder.clone(),
            depends_on: needed.iter().map(|needed| needed.folder.clone()).collect(),
            build: distinct(build.chain(own_build)),
            test,
            lint: lint.map(|name| format!("{manager} run {name}")).collect(),
            ..folder.project()
        }
    };
    let mut top = Project { setup, ..project(&root) };
    let mut below: Vec<_> = members.iter().map(project).collect();
    // A root that calls a runner itself tests the whole workspace; any other root script only calls the members'.
    if top.test.as_ref().is_some_and(|test| test.contains("AGENT_FIX_REPORT")) {
        top.build = distinct(
            below
                .drain(..)
                .flat_map(|member| member.build.into_iter().filter(|line| line.starts_with("cd ")))
                .chain(top.build),
        );
    } else if below.iter().any(|member| member.test.is_some()) {
        (top.test, top.build) = (None, vec![]);
    }
    if !top.lint.is_empty() {
        below.iter_mut().for_each(|member| member.lint.clear());
    }
    [top].into_iter().chain(below).collect()
}

/// The package manager, and the commands that install it and the dependencies.
fn installation(folder: &Folder, manifest: &Value) -> (&'static str, Vec<String>) {
    let pinned = manifest["packageManager"].as_str().and_then(|pin| pin.split('+').next()?.split_once('@'));
    let version = |name, usual| pinned.filter(|(pinned, _)| *pinned == name).map_or(usual, |(_, version)| version);
    let install = |package: &str, version: &str| {
        format!("npm install --global --prefix ~/.local --silent {}", quote(&format!("{package}@{version}")))
    };
    let is = |name, lock| pinned.map_or(folder.has(lock), |(pinned, _)| pinned == name);
    if is("pnpm", "pnpm-lock.yaml") || folder.has("pnpm-workspace.yaml") {
        let usual = if folder.text("pnpm-lock.yaml").starts_with("lockfileVersion: '6") { "8" } else { "10" };
        ("pnpm", vec![install("pnpm", version("pnpm", usual)), "pnpm install".into()])
    } else if is("yarn", "yarn.lock") {
        match version("yarn", if folder.has(".yarnrc.yml") { "4" } else { "1" }) {
            classic if classic.starts_with('1') => {
                ("yarn", vec![install("yarn", classic), "yarn install --frozen-lockfile --ignore-engines".into()])
            }
            modern => {
                let install_packages = "YARN_HTTPS_PROXY=$HTTPS_PROXY YARN_HTTP_PROXY=$HTTP_PROXY yarn install";
                // Runners are called directly, which Plug'n'Play does not allow.
                let linker = "echo 'nodeLinker: node-modules' > ~/.yarnrc.yml";
                ("yarn", vec![install("@yarnpkg/cli-dist", modern), linker.into(), install_packages.into()])
            }
        }
    } else {
        let has_dependencies =
            ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !manifest[key].is_null());
        let command = if folder.has("package-lock.json") {
            "npm ci --no-audit --no-fund"
        } else {
            "npm install --no-audit --no-fund"
        };
        ("npm", has_dependencies.then(|| command.into()).into_iter().collect())
    }
}

fn workspace_folders(folder: &Folder, manifest: &Value) -> Vec<String> {
    let pnpm: Value = serde_yaml_ng::from_str(folder.text("pnpm-workspace.yaml")).unwrap_or_default();
    let lists = [&pnpm["packages"], &manifest["workspaces"], &manifest["workspaces"]["packages"]];
    let globs = lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let as_pattern = |glob: &str| {
        let escaped = regex::escape(glob.trim_start_matches(['!', '.', '/']).trim_end_matches('/'));
        Regex::new(&format!("^{}$", escaped.replace(r"\*\*", ".*").replace(r"\*", "[^/]*"))).ok()
    };
    let patterns: Vec<_> = globs.filter_map(|glob| Some((as_pattern(glob)?, !glob.starts_with('!')))).collect();
    let packages = folder.files().map(split).filter(|(path, name)| *name == "package.json" && !path.is_empty());
    let is_member = |path: &str| {
        patterns.iter().rfind(|(pattern, _)| pattern.is_match(path)).is_some_and(|(_, includes)| *includes)
    };
    packages.filter(|(path, _)| is_member(path)).map(|(path, _)| join(folder.path, path)).collect()
}

impl Package {
    fn script(&self, name: &str) -> Option<&str> {
        self.manifest["scripts"][name].as_str()
    }

    /// The single commands that a script comes down to, each after the names of the scripts that led to it.
    fn commands(&self, name: &str, arguments: &str, depth: usize) -> Vec<(String, String)> {
        let script = format!(
            "{} && {}{arguments}",
            self.script(&format!("pre{name}")).unwrap_or_default(),
            self.script(name).unwrap_or_default()
        );
        let parts = script.split("&&").map(str::trim).filter(|part| !part.is_empty());
        let expand =
            |part: &str| match SCRIPT.captures(part).filter(|call| depth < 5 && self.script(&call["script"]).is_some())
            {
                Some(call) => {
                    let inner = self.commands(&call["script"], &call["rest"], depth + 1).into_iter();
                    inner
                        .map(|(scripts, command)| {
                            (format!("{} {scripts}", &call["script"]), format!("{}{command}", &call["env"]))
                        })
                        .collect()
                }
                None => vec![(String::new(), part.to_owned())],
            };
        parts.flat_map(expand).take(MAX_COMMANDS).collect()
    }

    /// The build steps that precede the tests, and a call of their runner that writes a report. The runner is
    /// called directly, so that a patch's own scripts have no say.
    fn tests(&self, manager: &str) -> (Vec<String>, Option<String>) {
        let name = ["test", "test:unit"]
            .into_iter()
            .find(|name| self.script(name).is_some_and(|script| !script.contains("no test specified")));
        let commands = name.map(|name| self.commands(name, "", 0)).unwrap_or_default();
        let Some((place, call)) =
            commands.iter().enumerate().find_map(|(place, (_, command))| Some((place, RUNNER.captures(command)?)))
        else {
            return (vec![], name.map(|name| format!("{manager} run {name}")));
        };
        let builds = |(scripts, command): &&(String, String)| {
            let says = |words: &[&str]| words.iter().any(|word| scripts.contains(word) || command.contains(word));
            (says(&["build", "compile", "generate"]) || command.starts_with("tsc"))
                && !says(&["lint", "check", "noEmit"])
        };
        let build: Vec<_> = commands[..place].iter().filter(builds).map(|(_, command)| &command[..]).collect();
        let build = (!build.is_empty()).then(|| build.join(" && ")).into_iter().collect();

        let mut words = call["rest"]
            .split_whitespace()
            .filter(|word| !matches!(*word, "run" | "watch" | "dev" | "--watch" | "--coverage" | "--bail" | "--"));
        let mut rest = String::new();
        while let Some(word) = words.next() {
            match word {
                "--reporter" | "-R" | "--test-reporter" => drop(words.next()),
                _ if word.starts_with("--reporter=") || word.starts_with("--test-reporter") => {}
                _ => rest += &format!(" {word}"),
            }
        }
        let test = match &call["runner"] {
            "vitest" => format!(
                "vitest run{rest} --coverage.enabled=false --reporter=dot --reporter=junit --outputFile.junit=$AGENT_FIX_REPORT"
            ),
            "jest" => format!("jest{rest} --ci --coverage=false --json --outputFile=$AGENT_FIX_REPORT"),
            "mocha" | "_mocha" => format!("mocha{rest} --reporter=xunit --reporter-option=output=$AGENT_FIX_REPORT"),
            node => format!("{node} --test-reporter=junit --test-reporter-destination=$AGENT_FIX_REPORT{rest}"),
        };
        (build, Some(format!("{}{test} $AGENT_FIX_TESTS", &call["env"])))
    }

    /// Whether others import something that its build makes.
    fn needs_build(&self, folder: &Folder) -> bool {
        let entry = self.manifest["main"]
            .as_str()
            .or(self.manifest["exports"].as_str())
            .map(|entry| entry.trim_start_matches("./"));
        self.script("build").is_some() && !entry.is_some_and(|entry| folder.tree.has(&join(&self.folder, entry)))
    }

    /// The workspace's packages that this one needs, directly or not, each after those that it needs itself.
    fn dependencies<'a>(&self, members: &'a [Self]) -> Vec<&'a Self> {
        fn visit<'a>(package: &Package, members: &'a [Package], seen: &mut Vec<&'a str>, order: &mut Vec<&'a Package>) {
            for member in members {
                let name = member.manifest["name"].as_str().unwrap_or_default();
                let is_needed = ["dependencies", "devDependencies", "peerDependencies"]
                    .iter()
                    .any(|kind| !package.manifest[kind][name].is_null());
                if is_needed && !seen.contains(&name) {
                    seen.push(name);
                    visit(member, members, seen, order);
                    order.push(member);
                }
            }
        }
        let mut order = vec![];
        visit(self, members, &mut vec![], &mut order);
        order
    }
}
