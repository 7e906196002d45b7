use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::Regex;
use serde_json::Value;

use super::{Folder, Language, Project, join, quote, split};
use crate::adapters::sandbox::WORKSPACE;

/// A test runner's call: the variables before it, the runner, and its arguments.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"^(?:cross-env )?(?<env>(?:\w+=\S+ )*)(?:node (?<flags>(?:--\S+ )+)\S*/|.*?\b)(?<runner>vitest|jest|_?mocha|(?:node|tsx)(?: \S+)*? --test)(?:\.js)?(?<rest>(?: .*)?)$";
    Regex::new(call).expect("a valid pattern")
});
/// A call of another script of the same package, perhaps with variables or under a coverage wrapper.
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"^(?:cross-env )?(?<env>(?:\w+=\S+ )*)(?:(?<wrapper>nyc|c8) (?:-\S+ )*)?(?:npm|pnpm|yarn)(?: run(?:-script)?)?(?: -s| --silent)? (?<script>[\w:.-]+)(?: --)?(?<rest>(?: .*)?)$";
    Regex::new(call).expect("a valid pattern")
});

const MAX_COMMANDS: usize = 50;
const LINT_SCRIPTS: &[&str] =
    &["lint", "typecheck", "type-check", "check-types", "test:types", "check:lint", "check:type", "format:check"];

struct Package {
    folder: String,
    manifest: Value,
}

pub const LANGUAGE: Language = Language {
    markers: &["package.json"],
    settings: &["pnpm-lock.yaml", "pnpm-workspace.yaml", ".yarnrc.yml", ".npmrc"],
    locks: &["package-lock.json", "npm-shrinkwrap.json", "yarn.lock"],
    covers_subfolders: true,
    detect,
    programs: &["node", "npm", "npx", "pnpm", "yarn", "jest", "vitest", "mocha"],
    image: |images| &images.node,
    image_rank: 2,
};

fn detect(folder: &Folder) -> Vec<Project> {
    let read = |path: &str| Package {
        folder: path.into(),
        manifest: serde_json::from_str(folder.tree.text(&join(path, "package.json"))).unwrap_or_default(),
    };
    let root = read(folder.path);
    let (manager, setup) = installation(folder, &root.manifest);
    let members: Vec<_> = workspace_folders(folder, &root.manifest).iter().map(|path| read(path)).collect();

    let tested = |package: &Package| -> Vec<Project> {
        let needed = package.in_build_order(&members, false);
        let depends_on: Vec<_> = needed.iter().map(|needed| needed.folder.clone()).collect();
        let build_of = |package: &Package| {
            format!("cd {} && {manager} run build", quote(&format!("{WORKSPACE}/{}", package.folder)))
        };
        // A root that has tests of its own can import any member.
        let imported = if package.folder == root.folder { root.in_build_order(&members, true) } else { needed };
        let unbuilt: Vec<_> = imported.into_iter().filter(|needed| needed.needs_build(folder)).map(build_of).collect();
        let project = Project { folder: package.folder.clone(), depends_on, ..folder.project() };
        let suite = |(build, test)| Project {
            build: unbuilt.iter().cloned().chain::<Option<String>>(build).collect(),
            test: Some(test),
            ..project.clone()
        };
        let suites: Vec<_> = package.tests(manager, folder).into_iter().map(suite).collect();
        if suites.is_empty() { vec![project] } else { suites }
    };
    let lint = |package: &Package| -> Vec<String> {
        let scripts = LINT_SCRIPTS.iter().filter(|name| {
            package.script(name).is_some_and(|script| !script.contains("--fix") && !script.contains("--write"))
        });
        scripts.map(|name| format!("{manager} run {name}")).collect()
    };
    let mut projects = tested(&root);
    // A root that calls a runner itself tests the whole workspace; any other root script only calls the members'.
    if !projects[0].test.as_ref().is_some_and(|test| test.contains("AGENT_FIX_REPORT")) {
        for member in &members {
            let mut own = tested(member);
            own[0].lint = if lint(&root).is_empty() { lint(member) } else { vec![] };
            if own[0].test.is_some() {
                (projects[0].test, projects[0].build) = (None, vec![]);
            }
            projects.extend(own);
        }
    }
    (projects[0].setup, projects[0].lint) = (setup, lint(&root));
    if root.manifest["devDependencies"]["prettier"].is_string() {
        projects[0].format.push("prettier --write --ignore-unknown $AGENT_FIX_FILES".into());
    }
    projects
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
        let glob = glob.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/');
        Some(GlobBuilder::new(glob).literal_separator(true).build().ok()?.compile_matcher())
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

    /// The single commands that a script comes down to, each after the scripts and wrappers that led to it.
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
                    let wrapper = call.name("wrapper").map_or("", |wrapper| wrapper.as_str());
                    let inner = self.commands(&call["script"], &call["rest"], depth + 1).into_iter();
                    inner
                        .map(|(scripts, command)| {
                            (format!("{wrapper} {} {scripts}", &call["script"]), format!("{}{command}", &call["env"]))
                        })
                        .collect()
                }
                None => vec![(String::new(), part.to_owned())],
            };
        parts.flat_map(expand).take(MAX_COMMANDS).collect()
    }

    /// For each call of a runner in the test script: the build steps before it, and a call that writes a report.
    fn tests(&self, manager: &str, folder: &Folder) -> Vec<(Option<String>, String)> {
        let name = ["test", "test:unit"]
            .into_iter()
            .find(|name| self.script(name).is_some_and(|script| !script.contains("no test specified")));
        let Some(name) = name else { return vec![] };
        let commands = self.commands(name, "", 0);
        let builds = |(scripts, command): &&(String, String)| {
            let says = |words: &[&str]| words.iter().any(|word| scripts.contains(word) || command.contains(word));
            (says(&["build", "compile", "generate"]) || command.starts_with("tsc"))
                && !says(&["lint", "check", "noEmit"])
        };
        let settings = folder.tree.under(&join(&self.folder, "jest.config.")).map(|path| folder.tree.text(path));
        let sets_workers = settings
            .chain([&self.manifest.to_string()[..]])
            .any(|text| ["maxWorkers", "runInBand", " -i", " -w"].iter().any(|sign| text.contains(sign)));
        let suite = |(place, (scripts, command)): (usize, &(String, String))| {
            let under_nyc = scripts.split(' ').chain(command.split(' ')).any(|word| word == "nyc");
            let build: Vec<_> = commands[..place].iter().filter(builds).map(|(_, command)| &command[..]).collect();
            Some((
                (!build.is_empty()).then(|| build.join(" && ")),
                Self::reporting(&RUNNER.captures(command)?, under_nyc, sets_workers),
            ))
        };
        let suites: Vec<_> = commands.iter().enumerate().filter_map(suite).collect();
        if suites.is_empty() { vec![(None, format!("{manager} run {name}"))] } else { suites }
    }

    /// The runner is called directly, so that a patch's own scripts have no say.
    fn reporting(call: &regex::Captures, under_nyc: bool, sets_workers: bool) -> String {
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
        // On two cores Jest would use no workers, and tests would see its arguments as their own, unlike in CI.
        let workers = if sets_workers { "" } else { " --maxWorkers=2" };
        let test = match &call["runner"] {
            "vitest" => format!(
                "vitest run{rest} --coverage.enabled=false --reporter=dot --reporter=junit --outputFile.junit=$AGENT_FIX_REPORT"
            ),
            "jest" => format!("jest{rest}{workers} --ci --coverage=false --json --outputFile=$AGENT_FIX_REPORT"),
            "mocha" | "_mocha" => format!("mocha{rest} --reporter=xunit --reporter-option=output=$AGENT_FIX_REPORT"),
            node => format!("{node} --test-reporter=junit --test-reporter-destination=$AGENT_FIX_REPORT{rest}"),
        };
        let options = call
            .name("flags")
            .map(|flags| format!("NODE_OPTIONS={} ", quote(flags.as_str().trim())))
            .unwrap_or_default();
        // Unlike other coverage tools, nyc changes how modules load, and suites come to depend on that.
        let nyc = if under_nyc { "nyc --silent --check-coverage=false " } else { "" };
        format!("{}{options}{nyc}{test} $AGENT_FIX_TESTS", &call["env"])
    }

    /// Whether others import something that its build makes.
    fn needs_build(&self, folder: &Folder) -> bool {
        let entry = self.manifest["main"]
            .as_str()
            .or(self.manifest["exports"].as_str())
            .map(|entry| entry.trim_start_matches("./"));
        self.script("build").is_some() && !entry.is_some_and(|entry| folder.tree.has(&join(&self.folder, entry)))
    }

    /// The workspace's packages that this one needs, directly or not, or `all` of them: each after those that it needs itself.
    fn in_build_order<'a>(&self, members: &'a [Self], all: bool) -> Vec<&'a Self> {
        fn visit<'a>(
            package: &Package,
            members: &'a [Package],
            all: bool,
            seen: &mut Vec<&'a str>,
            order: &mut Vec<&'a Package>,
        ) {
            for member in members {
                let name = member.manifest["name"].as_str().unwrap_or_default();
                let is_needed = ["dependencies", "devDependencies", "peerDependencies"]
                    .iter()
                    .any(|kind| !package.manifest[kind][name].is_null());
                if (all || is_needed) && !seen.contains(&name) {
                    seen.push(name);
                    visit(member, members, false, seen, order);
                    order.push(member);
                }
            }
        }
        let mut order = vec![];
        visit(self, members, all, &mut vec![], &mut order);
        order
    }
}
