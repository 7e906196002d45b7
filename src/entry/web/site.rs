//! What the dashboard's handlers share, and how they say no.

use anyhow::Result;
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{
    adapters::{
        github::{App, SignIn, web_root},
        store::Store,
    },
    base::{Trouble, config::Settings, sentence},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Serving,
    SettingUp,
    /// Every page says that its data is a sample.
    Demo,
}

pub struct Site {
    pub settings: Settings,
    pub store: Store,
    pub mode: Mode,
    /// Absent during set-up.
    pub app: Option<App>,
    pub sign_in: Option<SignIn>,
}

impl Site {
    pub fn new(settings: Settings, store: Store, mode: Mode) -> Result<Self> {
        let app = (mode != Mode::SettingUp)
            .then(|| App::new(&settings))
            .transpose()?
            .map(|app| app.remembering(store.clone()));
        Ok(Self { app, sign_in: SignIn::new(&settings)?, settings, store, mode })
    }

    /// The address of a path of this server, where the settings know it.
    pub fn public_url(&self, path: &str) -> Option<String> {
        self.settings.public_url.as_ref().map(|url| url.origin().ascii_serialization() + path)
    }

    /// The demo's stand-in has no page for an issue.
    pub fn issue_url(&self, repository: &str, number: i64) -> Option<String> {
        (self.mode != Mode::Demo)
            .then(|| format!("{}/{repository}/issues/{number}", web_root(&self.settings.github_url)))
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

pub type Answer<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// Also for what is there and not theirs to see, so that its existence is no leak.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing here that you can see.")
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }
}

/// Only a `Trouble` is fit to show. The rest goes to the log.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        tracing::warn!("a request failed: {}", sentence(&error));
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{}.", Trouble::of(&error)))
    }
}

/// As JSON. For a browser, `shell::present` makes a page of it.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([("www-authenticate", "Bearer")]);
        let body = Json(json!({ "error": self.message }));
        (self.status, challenge, axum::Extension(self), body).into_response()
    }
}
