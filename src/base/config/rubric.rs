use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;

/// One thing that the judge scores. A repository's item with the name of a built-in one adds to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RubricItem {
    pub name: String,
    /// What can be seen in a patch that earns a 2.
    pub two: String,
    /// What earns a 1.
    pub one: String,
    /// What earns a 0.
    pub zero: String,
    pub examples: Vec<String>,
    /// The least score that passes; 1 unless given.
    #[schemars(range(max = 2))]
    pub pass: Option<u8>,
}

impl RubricItem {
    /// `Test quality` means what `test_quality` does.
    pub(super) fn tidy(&mut self, source: &Source, place: usize) -> Result<()> {
        let words = self.name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        self.name = words.collect::<Vec<_>>().join("_").to_lowercase();
        let wrong = |key: &str, what: &str| source.wrong(&format!("rubric.{place}.{key}"), what);
        let is_named = (1..=40).contains(&self.name.chars().count());
        ensure!(is_named, wrong("name", "a rubric item needs a `name` of up to 40 letters"));
        ensure!(self.pass.is_none_or(|least| least <= 2), wrong("pass", "`pass` is 0, 1 or 2"));
        Ok(())
    }
}
