//! The OpenAPI description of `/api/`, from the types that the routes read and write.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

pub struct Description {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

pub fn document(describers: &[fn(&mut Description)]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let settings = settings.with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut description = Description { schemas: settings.into_generator(), paths: Map::new() };
    describers.iter().for_each(|describe| describe(&mut description));
    description.finish()
}

impl Description {
    pub fn get<Query: JsonSchema, Page: JsonSchema>(&mut self, path: &str) {
        let about = Page::json_schema(&mut self.schemas).to_value();
        let (query, responses) = (input::<Query>(), self.responses::<Page>("application/json"));
        let operation =
            json!({ "summary": about["description"], "parameters": parameters(path, &query), "responses": responses });
        self.paths.insert(path.into(), json!({ "get": operation }));
    }

    pub fn post<Action: JsonSchema, Result: JsonSchema>(&mut self, path: &str, answered_as: &str) {
        let mut body = input::<Action>();
        let in_path: Vec<_> = parameters(path, &body).into_iter().filter(|field| field["in"] == "path").collect();
        for name in in_path.iter().map(|field| &field["name"]) {
            body["properties"].as_object_mut().into_iter().for_each(|all| all.retain(|field, _| name != field));
            body["required"].as_array_mut().into_iter().for_each(|all| all.retain(|field| name != field));
        }
        let operation = json!({
            "summary": body["description"],
            "parameters": in_path,
            "requestBody": { "content": { "application/json": { "schema": body } } },
            "responses": self.responses::<Result>(answered_as),
        });
        self.paths.insert(path.into(), json!({ "post": operation }));
    }

    fn responses<T: JsonSchema>(&mut self, kind: &str) -> Value {
        let error = json!({ "type": "object", "properties": { "error": { "type": "string" } }, "required": ["error"] });
        json!({
            "200": { "description": "Done", "content": { kind: { "schema": self.schemas.subschema_for::<T>() } } },
            "default": { "description": "Refused", "content": { "application/json": { "schema": error } } },
        })
    }

    fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "agent-fix", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}

/// With no references, since it is taken apart.
fn input<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).to_value()
}

fn parameters(path: &str, input: &Value) -> Vec<Value> {
    let parameter = |(name, schema): (&String, &Value)| {
        let place = if path.contains(&format!("{{{name}}}")) { "path" } else { "query" };
        let is_required =
            input["required"].as_array().is_some_and(|required| required.iter().any(|field| field == name));
        json!({ "name": name, "in": place, "required": is_required, "schema": schema })
    };
    input["properties"].as_object().into_iter().flatten().map(parameter).collect()
}
