//! One declaration gives a page, its JSON under `/api/` and its place in the OpenAPI description, so the three cannot
//! drift apart. The same goes for an action.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{RawPathParams, RawQuery, State},
    response::Redirect,
    routing::{get, post},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    access::Viewer,
    openapi::Description,
    shell::Shell,
    site::{Answer, Refusal, Site},
};

/// Who is asking which server.
pub struct Visit {
    pub site: Arc<Site>,
    pub viewer: Viewer,
}

/// Its doc comment describes it in the API too.
pub trait Page: Template + Serialize + JsonSchema + Send + Sized + 'static {
    const PATH: &str;
    /// The path of the section that it belongs to.
    const SECTION: &str;
    /// From the path and the query.
    type Query: DeserializeOwned + JsonSchema + Send;

    fn load(visit: &Visit, query: Self::Query) -> impl Future<Output = Answer<Self>> + Send;
    fn title(&self) -> String;
}

/// Its fields come from the path, and from a form or a JSON object.
pub trait Action: DeserializeOwned + JsonSchema + Send + 'static {
    const PATH: &str;

    /// Returns the page that shows the result.
    fn perform(self, visit: &Visit) -> impl Future<Output = Answer<String>> + Send;
}

#[derive(Serialize, JsonSchema)]
pub struct Performed {
    /// The page that shows the result.
    page: String,
}

#[derive(Default)]
pub struct Routes {
    pub router: Router<Arc<Site>>,
    /// They run only when the description is asked for, which few servers ever are.
    pub describers: Vec<fn(&mut Description)>,
}

impl Routes {
    pub fn page<P: Page>(mut self) -> Self {
        async fn load<P: Page>(visit: &Visit, path: RawPathParams, RawQuery(query): RawQuery) -> Answer<P> {
            P::load(visit, read(&path, form_fields(query.unwrap_or_default().as_bytes()))?).await
        }
        let html = async |State(site), Extension(viewer), path, query| {
            let visit = Visit { site, viewer };
            let page = load::<P>(&visit, path, query).await?;
            Shell { mode: visit.site.mode, viewer: Some(&visit.viewer), title: &page.title(), section: P::SECTION }
                .around(&page)
        };
        let json = async |State(site), Extension(viewer), path, query| {
            load::<P>(&Visit { site, viewer }, path, query).await.map(Json)
        };
        self.describers.push(|description| description.get::<P::Query, P>(&in_api(P::PATH)));
        Self { router: self.router.route(P::PATH, get(html)).route(&in_api(P::PATH), get(json)), ..self }
    }

    pub fn redirect(self, from: &str, to: &'static str) -> Self {
        Self { router: self.router.route(from, get(async move || Redirect::to(to))), ..self }
    }

    pub fn action<A: Action>(mut self) -> Self {
        let form = async |State(site), Extension(viewer), path, body: Bytes| {
            let page = read::<A>(&path, form_fields(&body))?.perform(&Visit { site, viewer }).await;
            page.map(|page| Redirect::to(&page))
        };
        let json = async |State(site), Extension(viewer), path, body: Bytes| {
            let page = read::<A>(&path, json_fields(&body)?)?.perform(&Visit { site, viewer }).await;
            page.map(|page| Json(Performed { page }))
        };
        self.describers.push(|description| description.post::<A, Performed>(&in_api(A::PATH), "application/json"));
        Self { router: self.router.route(A::PATH, post(form)).route(&in_api(A::PATH), post(json)), ..self }
    }
}

fn in_api(path: &str) -> String {
    format!("/api{}", if path == "/" { "/overview" } else { path })
}

type Fields = Vec<(String, String)>;

fn form_fields(form: &[u8]) -> Fields {
    url::form_urlencoded::parse(form).into_owned().collect()
}

fn json_fields(body: &[u8]) -> Answer<Fields> {
    let object: Map<_, _> = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Refusal::bad(format!("The body is not a JSON object: {error}.")))?;
    let field = |(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    Ok(object.into_iter().filter_map(field).collect())
}

/// A field that was left blank counts as absent.
fn read<T: DeserializeOwned>(path: &RawPathParams, fields: Fields) -> Answer<T> {
    let given =
        fields.iter().map(|(name, value)| (&name[..], &value[..])).filter(|(_, value)| !value.trim().is_empty());
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(path.iter().chain(given)).finish();
    if form.contains("%00") {
        return Err(Refusal::bad("A field holds a NUL character."));
    }
    serde_urlencoded::from_str(&form).map_err(|error| Refusal::bad(format!("The request cannot be read: {error}.")))
}
