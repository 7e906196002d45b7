//! JSON Schemas of the files that people write, for their editors. `schemas/` holds a copy of each.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, RestrictFormats},
};
use serde_json::Value;

use super::{AgentFile, Policy, RepositoryConfig, Settings};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileKind {
    /// The server's agent-fix.toml
    Settings,
    /// A repository's .github/agent-fix.toml
    Repository,
    /// An agent version
    Agent,
    /// What the gate asks of a candidate
    Policy,
}

impl FileKind {
    pub fn schema(self) -> Value {
        match self {
            Self::Settings => {
                let mut schema = of::<Settings>();
                // Otherwise it is the home of whoever runs this.
                schema["properties"]["data"]["default"] = "~/.local/share/agent-fix".into();
                schema
            }
            Self::Repository => of::<RepositoryConfig>(),
            Self::Agent => of::<AgentFile>(),
            Self::Policy => of::<Policy>(),
        }
    }
}

/// In draft 7, which every editor reads.
fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let settings = settings.with_transform(RecursiveTransform(without_null)).with_transform(RestrictFormats::default());
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// TOML has no null: an optional key is left out.
fn without_null(schema: &mut Schema) {
    let is_null = |choice: &Value| choice.is_null() || choice == "null" || choice["type"] == "null";
    for keyword in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !is_null(choice));
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".into(), only.clone());
    }
    // A table's keys have their own defaults.
    if schema.get("default").is_some_and(|default| default.is_null() || default.is_object()) {
        schema.ensure_object().shift_remove("default");
    }
}

/// The headers of the tables in which `key` is valid. The top of the file has an empty one.
pub(super) fn tables_with<T: JsonSchema>(key: &str) -> Vec<String> {
    let root = of::<T>();
    let (mut found, mut tables) = (vec![], vec![(String::new(), String::new(), &root)]);
    while let Some((header, prefix, table)) = tables.pop() {
        found.extend(table["properties"].get(key).map(|_| header));
        for (name, inner) in table["properties"].as_object().into_iter().flatten() {
            let path = format!("{prefix}{name}");
            tables.push(match inner.get("items") {
                Some(item) => (format!("[[{path}]]"), path + ".", item),
                None => (format!("[{path}]"), path + ".", inner),
            });
        }
    }
    found
}
