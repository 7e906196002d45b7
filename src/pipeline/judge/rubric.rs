//! What the judge scores: the built-in items, and a repository's own.

use anyhow::{Result, ensure};
use askama::Template;

use crate::base::{
    Trouble,
    config::{REPOSITORY_FILE, RepositoryConfig, RubricItem},
    digest,
};

/// Displays as the judge's system prompt.
#[derive(Template)]
#[template(path = "judge/system.md", escape = "none")]
pub struct Rubric {
    pub(super) items: Vec<RubricItem>,
}

impl Rubric {
    /// An addition can make a built-in item say more or demand more, never less.
    pub fn extended_by(additions: &[RubricItem]) -> Result<Self> {
        let mut items =
            RepositoryConfig::parse(include_str!("../../../templates/judge/rubric.toml"), "rubric.toml")?.rubric;
        for addition in additions {
            if let Some(item) = items.iter_mut().find(|item| item.name == addition.name) {
                let anchors =
                    [(&mut item.two, &addition.two), (&mut item.one, &addition.one), (&mut item.zero, &addition.zero)];
                for (anchor, more) in anchors.into_iter().filter(|(_, more)| !more.is_empty()) {
                    anchor.extend([" ", more]);
                }
                item.examples.extend_from_slice(&addition.examples);
                item.pass = Some(least(item).max(least(addition)));
            } else {
                let incomplete = format!(
                    "give the rubric item `{}` in {REPOSITORY_FILE} a `two`, a `one` and a `zero`",
                    addition.name
                );
                let anchors = [&addition.two, &addition.one, &addition.zero];
                ensure!(anchors.iter().all(|anchor| !anchor.trim().is_empty()), Trouble::lasting(incomplete));
                items.push(addition.clone());
            }
        }
        Ok(Self { items })
    }

    pub fn version(&self) -> String {
        digest([self.to_string().into_bytes(), self.items.iter().map(least).collect()])[..8].into()
    }
}

/// The least score that passes.
pub(super) fn least(item: &RubricItem) -> u8 {
    item.pass.unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extended(file: &str) -> Result<Rubric> {
        Rubric::extended_by(&RepositoryConfig::parse(file, "f")?.rubric)
    }

    #[test]
    fn a_repository_adds_to_the_rubric_and_cannot_weaken_it() {
        let rubric =
            extended("[[rubric]]\nname = 'Correctness'\nzero = 'It uses floats for money.'\npass = 0").unwrap();
        assert!(rubric.items[0].zero.ends_with("other behaviour. It uses floats for money."));
        assert_eq!((rubric.items.len(), least(&rubric.items[0])), (6, 2));
        assert_ne!(rubric.version(), extended("").unwrap().version());
        assert!(extended("[[rubric]]\nname = 'logging'").err().unwrap().to_string().contains("`logging`"));
    }
}
