//! The published schemas, read by an independent validator.

use std::{fs, path::Path};

use agent_fix::base::config::{AgentFile, Policy, RepositoryConfig, Settings};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Ran, program, scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const KINDS: [&str; 4] = ["settings", "repository", "agent", "policy"];

#[tokio::test]
async fn they_are_current() {
    for kind in KINDS {
        let printed = Ran::of(program(scratch().path()).args(["schema", kind])).await.stdout;
        let published = fs::read_to_string(format!("{ROOT}/schemas/{kind}.json")).unwrap();
        assert!(printed == published, "run `cargo run -- schema {kind} > schemas/{kind}.json`");
    }
}

/// For each text, the kinds whose schema accepts it.
async fn by_the_schemas(texts: &[String]) -> Vec<Vec<String>> {
    const VALIDATE: &str = "const ajv = new (require('ajv'))({ allowUnionTypes: true, validateFormats: false });
        const [kinds, files] = JSON.parse(process.argv[1]);
        const accepts = (file) => (kind) => ajv.validate(require(`../../schemas/${kind}.json`), file);
        console.log(JSON.stringify(files.map((file) => kinds.filter(accepts(file)))));";
    let files: Vec<Value> = texts.iter().map(|text| toml::from_str(text).expect(text)).collect();
    let mut node = Command::new("node");
    node.current_dir(format!("{ROOT}/tests/openapi")).args(["-e", VALIDATE, &json!([KINDS, files]).to_string()]);
    serde_json::from_value(Ran::of(&mut node).await.json()).unwrap()
}

fn by_the_program(text: &str) -> Vec<&'static str> {
    let accepts = [
        toml::from_str::<Settings>(text).is_ok(),
        toml::from_str::<RepositoryConfig>(text).is_ok(),
        toml::from_str::<AgentFile>(text).is_ok(),
        toml::from_str::<Policy>(text).is_ok(),
    ];
    KINDS.into_iter().zip(accepts).filter_map(|(kind, accepts)| accepts.then_some(kind)).collect()
}

#[tokio::test]
async fn they_and_the_program_accept_the_examples_in_the_docs_and_refuse_slips() {
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension() == Some("md".as_ref())).chain([Path::new(ROOT).join("README.md")]);
    let pages: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let examples = pages.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let good: Vec<_> =
        examples.chain(["lint = 'ruff check .'\nenv.PORT = 80", "usd_per_day = 5"]).map(String::from).collect();
    let mut seen = vec![];
    for (text, kinds) in good.iter().zip(by_the_schemas(&good).await) {
        assert!(!kinds.is_empty() && kinds == by_the_program(text), "{kinds:?} accept\n{text}");
        seen.extend(kinds);
    }
    assert!(KINDS.iter().all(|kind| seen.contains(&kind.to_string())), "the docs show each kind of file");

    let slips =
        ["lisen = 'x'", "lint = 3", "repeats = 0", "[model]\napi = 'other'\nid = 'x'", "[sandboxes.limits]\ncpu = 1"];
    for (text, kinds) in slips.iter().zip(by_the_schemas(&slips.map(String::from)).await) {
        assert!(kinds.is_empty() && by_the_program(text).is_empty(), "{text}");
    }
}
