//! What surrounds every page: its frame, its assets, and the headers that keep it to itself.

use askama::Template;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use std::sync::{Arc, LazyLock};

use super::{
    access::Viewer,
    show::link,
    site::{Answer, Mode, Refusal, Site},
};
use crate::base::digest;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/app.css", "text/css", include_str!("assets/app.css")),
    ("/assets/app.js", "text/javascript", include_str!("assets/app.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];
/// In each asset's address, so that a browser may keep it for good.
static EDITION: LazyLock<String> = LazyLock::new(|| digest(ASSETS.map(|(.., content)| content)));

const SECTIONS: [(&str, &str); 6] = [
    ("/", "Overview"),
    ("/fixes", "Fixes"),
    ("/lessons", "Lessons"),
    ("/datasets", "Datasets"),
    ("/experiments", "Experiments"),
    ("/releases", "Releases"),
];

#[derive(Template)]
#[template(path = "web/shell.html")]
pub struct Shell<'a> {
    pub mode: Mode,
    pub viewer: Option<&'a Viewer>,
    pub title: &'a str,
    /// The path of the section that the page belongs to.
    pub section: &'a str,
}

#[derive(Template)]
#[template(path = "web/refusal.html")]
struct RefusalPage<'a> {
    refusal: &'a Refusal,
}

impl Shell<'_> {
    pub fn around(&self, page: &impl Template) -> Answer<Html<String>> {
        let render = || anyhow::Ok(format!("{}\n{}\n</main>\n</body>\n</html>\n", self.render()?, page.render()?));
        Ok(Html(render()?))
    }

    fn sections(&self) -> &'static [(&'static str, &'static str)] {
        match self.viewer.filter(|_| self.mode != Mode::SettingUp) {
            Some(viewer) if viewer.is_operator => &SECTIONS,
            Some(_) => &SECTIONS[..5],
            None => &[],
        }
    }
}

pub fn assets<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [("content-type", kind), ("cache-control", "public, max-age=31536000, immutable")];
        router.route(path, get(async move || (headers, content)))
    })
}

/// Nothing inline, nothing from elsewhere, and forms go to `form_target` alone.
pub fn policy(form_target: &str) -> String {
    format!(
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; frame-ancestors 'none'; form-action {form_target}"
    )
}

/// Shows a browser a refusal as a page, and adds the headers that a handler has not set itself.
pub async fn present(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let is_json = request.uri().path().split('/').nth(1) == Some("api");
    let wanted = if request.method() == Method::GET { request.uri().to_string() } else { "/".into() };
    let mut response = next.run(request).await;
    if let Some(refusal) = response.extensions_mut().remove::<Refusal>().filter(|_| !is_json) {
        let shell =
            Shell { mode: site.mode, viewer: response.extensions().get(), title: refusal.heading(), section: "" };
        response = match refusal.status {
            StatusCode::UNAUTHORIZED => Redirect::to(&link("/login", [("next", &wanted)])).into_response(),
            status => (status, shell.around(&RefusalPage { refusal: &refusal })).into_response(),
        };
    }
    for (name, value) in [
        ("content-security-policy", &policy("'self'")[..]),
        ("cache-control", "no-store"),
        ("cross-origin-opener-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_str(value).expect("plain text"));
    }
    response
}

impl Refusal {
    fn heading(&self) -> &'static str {
        match self.status.as_u16() {
            403 => "Not allowed",
            404 => "Not found",
            500.. => "Something went wrong",
            _ => "That did not work",
        }
    }
}
