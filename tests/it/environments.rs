//! Detection, warm set-ups, services, private registries and monorepos.

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use serde_json::json;

use crate::support::{CURE, Checkout, NEW_TEST, PROOF, Ran, VERIFY};

const TEST: &str = "test = 'python3 run_tests.py $AGENT_FIX_REPORT'";

#[tokio::test]
async fn init_writes_what_is_detected_and_doctor_tries_it() {
    let checkout = Checkout::sample();
    checkout.shell("git rm -qr .github run_tests.py; git commit -qm bare");
    let fix = format!("{CURE}; {NEW_TEST}");
    assert_eq!(checkout.verify(&fix).await["fail_to_pass"], json!([PROOF]));

    let in_repo = async |line| Ran::of(checkout.command(line).current_dir(checkout.path("repo"))).await;
    assert_eq!(in_repo("init").await.code, 0);
    in_repo("init").await.complains_of(&["exists"]);
    let doctor = in_repo("doctor").await;
    assert!(doctor.code == 0 && doctor.stdout.contains("ok   tests: 3 pass, 0 fail"), "{}", doctor.stdout);
    checkout.shell("git add -A; git commit -qm configure");
    assert_eq!(checkout.verify(&fix).await["fail_to_pass"], json!([PROOF]));

    checkout.write("repo/.github/agent-fix.toml", "test = 'missing-runner'");
    let doctor = in_repo("doctor").await;
    assert!(
        doctor.code == 1 && doctor.stdout.contains("FAIL checks: `missing-runner` cannot be run"),
        "{}",
        doctor.stdout
    );
}

#[tokio::test]
async fn a_set_up_serves_later_commits_with_its_manifests_and_no_others() {
    let config = "setup = 'cp requirements.txt ~/installed'\ntest = 'cmp requirements.txt ~/installed && python3 run_tests.py $AGENT_FIX_REPORT'";
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", config), ("requirements.txt", "one\n")]);
    let verify = async |script: &str, more: &str| {
        checkout.patch(&format!("{CURE}; {NEW_TEST}; {script}"));
        let ran = checkout.run(&format!("{VERIFY}{more}")).await;
        assert_eq!(ran.json()["verdict"], "verified", "{}", ran.stdout);
        (
            ran.stderr.matches("set-up:").count(),
            ran.stderr.contains("testing the base\n"),
            ran.stdout.contains("fresh set-up"),
        )
    };
    checkout.shell("echo a > a.md; git add -A; git commit -qm second");
    assert_eq!(verify("", "").await, (1, true, false));
    assert_eq!(verify("", "").await, (0, false, false));
    checkout.shell("git rm -q a.md; git commit -qm third");
    assert_eq!(verify("", "").await, (0, true, false));
    for _ in 0..2 {
        assert_eq!(verify("echo two >> requirements.txt", "").await, (1, false, true));
    }
    assert_eq!(verify("", " --base HEAD~2").await, (1, true, false), "a later commit's set-up could hold the answer");
    assert_eq!(checkout.verify("rm requirements.txt").await["verdict"], "rejected");
}

#[tokio::test]
async fn old_set_ups_are_evicted_past_the_disk_budget() {
    let checkout = Checkout::sample();
    checkout.write("agent-fix.toml", "[sandboxes]\ncache_megabytes = 5");
    checkout.patch(CURE);
    let mut set_up = vec![];
    for name in ["a", "b", "a", "c", "a", "b"] {
        checkout.write("config.toml", format!("setup = 'head -c 2M /dev/urandom > ~/{name}'\n{TEST}"));
        set_up.push(checkout.run(&format!("{VERIFY} --config config.toml")).await.stderr.contains("set-up:"));
    }
    assert_eq!(set_up, [true, true, false, true, false, true]);
}

#[tokio::test]
async fn builds_follow_the_patch_and_services_start_empty_for_each_run() {
    let config = r#"
        build = "cp durations.py built.py"
        test = """[ "$(redis-cli incr runs)$MODE" = 1fixed ] && psql "$DATABASE_URL" -c 'create table t ()' && python3 run_tests.py $AGENT_FIX_REPORT"""
        services = ["postgres", "redis"]
        env = { MODE = "fixed", POSTGRES_DB = "app" }"#;
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", config)]);
    checkout.shell("sed -i 's/from durations/from built/' test_durations.py; git commit -qam built");
    assert_eq!(checkout.verify(&format!("{CURE}; {NEW_TEST}")).await["fail_to_pass"], json!([PROOF]));
}

/// An npm registry with one package, `@acme/pad`, for those who have its token.
async fn private_registry(checkout: &Checkout, token: &'static str) -> String {
    checkout.write("package/package.json", r#"{"name": "@acme/pad", "version": "1.0.0"}"#);
    checkout.write("package/index.js", "module.exports = (number) => String(number).padStart(2, '0');");
    checkout.shell("cd ..; tar czf pad.tgz package");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, archive) =
        (format!("http://{}", listener.local_addr().unwrap()), std::fs::read(checkout.path("pad.tgz")).unwrap());
    let version = json!({ "name": "@acme/pad", "version": "1.0.0", "dist": { "tarball": format!("{url}/pad.tgz") } });
    let index = json!({ "name": "@acme/pad", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": version } });
    let admit = move |headers: HeaderMap| {
        headers
            .get("authorization")
            .filter(|given| **given == format!("Bearer {token}"))
            .map(drop)
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let router = Router::new().route("/pad.tgz", get(async move |headers| admit(headers).map(|()| archive)));
    let router = router.fallback(async move |headers| admit(headers).map(|()| Json(index)));
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Installs pnpm from the npm registry, so it needs that to be reachable.
#[tokio::test]
#[ignore = "make test-registry"]
async fn a_pnpm_monorepo_with_postgres_a_private_registry_and_a_slow_package() {
    let package = |name: &str, needs| {
        json!({ "name": name, "version": "1.0.0", "scripts": { "test": "node --test" }, "dependencies": needs })
            .to_string()
    };
    let test_file = |body: &str| {
        format!(
            "const {{ test }} = require('node:test');\nconst assert = require('assert');\nconst own = require('./index');\n{body}\n"
        )
    };
    let query = "exports.label = (text) => require('@acme/pad')(require('child_process').execSync(`psql -Atc 'select ${require('core').parse(text)}'`).toString().trim() * 1 || NaN);\n";
    let checkout = Checkout::new(&[
        (
            "package.json",
            r#"{"private": true, "scripts": {"test": "pnpm -r test", "preinstall": "! (env; cat ~/.npmrc) | grep s3cre[t]"}}"#,
        ),
        ("pnpm-workspace.yaml", "packages: ['packages/*']"),
        (".github/workflows/ci.yml", "on: pull_request\njobs:\n  test:\n    services:\n      db: { image: postgres }"),
        (".github/agent-fix.toml", "unaffected_seconds = 3"),
        ("packages/core/package.json", &package("core", json!({}))),
        (
            "packages/core/index.js",
            "exports.parse = (text) => {\n  if (text <= 0) throw new Error(text);\n  return Number(text);\n};\n",
        ),
        ("packages/core/a.test.js", &test_file("test('seven', () => assert.equal(own.parse('7'), 7));")),
        ("packages/api/package.json", &package("api", json!({ "core": "workspace:*", "@acme/pad": "1.0.0" }))),
        ("packages/api/index.js", query),
        ("packages/api/a.test.js", &test_file("test('seven', () => assert.equal(own.label('7'), '07'));")),
        ("packages/slow/package.json", &package("slow", json!({}))),
        ("packages/slow/index.js", ""),
        (
            "packages/slow/a.test.js",
            &test_file("test('an hour', () => new Promise((done) => setTimeout(done, 3600e3)));"),
        ),
    ]);
    let url = private_registry(&checkout, "s3cret").await;
    checkout.write("token", "s3cret\n");
    checkout.write(
        "agent-fix.toml",
        format!(
            "[[sandboxes.registries]]\nurl = '{url}'\ntoken_file = 'token'\nvariable = 'npm_config_@acme:registry'"
        ),
    );

    let verdict = checkout.verify(
        r#"sed -i 's/<= 0/< 0/' packages/core/index.js; sed -i 's/ || NaN//' packages/api/index.js
        echo "test('zero', () => assert.strictEqual(own.label('0'), '00'));" >> packages/api/a.test.js"#,
    );
    let verdict = verdict.await;
    assert_eq!(
        (&verdict["verdict"], &verdict["fail_to_pass"]),
        (&json!("verified"), &json!(["packages/api: zero"])),
        "{verdict:#}"
    );
    assert_eq!((&verdict["still_passing"], &verdict["left_to_ci"]), (&json!(2), &json!(["packages/slow"])));
    assert_eq!((&verdict["hunks"][0]["demand"], &verdict["hunks"][1]["demand"]), (&json!("tested"), &json!("tested")));
}
