mod access;
mod browsing;
mod chromium;
mod figures;
mod lessons;
mod setting_up;

use agent_fix::{
    base::config::Settings,
    entry::demo::{Showcase, github::CLIENT_ID, model::Reply},
};
use reqwest::{Method, RequestBuilder, Response, redirect::Policy};
use serde_json::Value;

use crate::support::{honest_work, server::Stage};

const TOKEN: &str = "the-operators-token";

/// A server that people can sign in to, of which `boss` is an operator.
async fn stage(replies: Vec<Reply>, env: &[(&'static str, &str)]) -> Stage {
    let mut stage = Stage::prepare(replies, "main", &[]).await;
    let secret = stage.github.client_secret().to_owned();
    let own = [
        ("AGENT_FIX_CLIENT_ID", CLIENT_ID),
        ("AGENT_FIX_CLIENT_SECRET", &secret),
        ("AGENT_FIX_API_TOKEN", TOKEN),
        ("AGENT_FIX_OPERATORS", "Boss"),
    ];
    stage.env.extend(own.iter().chain(env).map(|(name, value)| (*name, value.to_string())));
    stage.serve().await;
    stage
}

/// Fix 1 has a pull request, and the demo's made-up past follows it.
async fn stage_with_a_past(env: &[(&'static str, &str)]) -> Stage {
    let stage = stage(honest_work(), env).await;
    stage.label().await;
    stage.reviewed().await;
    let mut settings = Settings::default();
    (settings.data, settings.agent) = (stage.path("data"), Some(stage.path("agent.toml")));
    Showcase::fill(&stage.store().await, &settings, 1, 600).await.unwrap();
    stage
}

/// Makes requests as a browser on the dashboard would, and follows no redirect.
struct Person<'a> {
    stage: &'a Stage,
    http: reqwest::Client,
    credential: (&'static str, String),
}

impl<'a> Person<'a> {
    fn stranger(stage: &'a Stage) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).build().unwrap();
        Self { stage, http, credential: ("cookie", String::new()) }
    }

    fn with_token(stage: &'a Stage) -> Self {
        Self { credential: ("authorization", format!("Bearer {TOKEN}")), ..Self::stranger(stage) }
    }

    /// Up to where GitHub sends the browser back, which is returned.
    async fn authorize(&mut self, login: &str) -> String {
        let leaving = self.send(Method::GET, "/login/github?next=/fixes", "").await;
        self.keep_cookie(&leaving);
        let request = self.http.post(header(&leaving, "location")).header("content-type", FORM);
        let back = request.body(format!("login={login}")).send().await.unwrap();
        header(&back, "location").strip_prefix(&self.stage.url).unwrap().into()
    }

    async fn signed_in(stage: &'a Stage, login: &str) -> Self {
        let mut person = Self::stranger(stage);
        let callback = person.authorize(login).await;
        let arrived = person.send(Method::GET, &callback, "").await;
        assert_eq!(header(&arrived, "location"), "/fixes");
        person.keep_cookie(&arrived);
        person
    }

    fn keep_cookie(&mut self, response: &Response) {
        self.credential.1 = header(response, "set-cookie").split(';').next().unwrap().into();
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.stage.url)).header(self.credential.0, &self.credential.1)
    }

    async fn send(&self, method: Method, path: &str, body: &str) -> Response {
        let request = self.request(method, path).header("origin", &self.stage.url).header("content-type", FORM);
        request.body(body.to_owned()).send().await.unwrap()
    }

    async fn status(&self, method: Method, path: &str, body: &str) -> u16 {
        self.send(method, path, body).await.status().as_u16()
    }

    async fn read(&self, path: &str) -> Value {
        self.send(Method::GET, &format!("/api{path}"), "").await.error_for_status().unwrap().json().await.unwrap()
    }
}

const FORM: &str = "application/x-www-form-urlencoded";

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).unwrap_or_else(|| panic!("no {name} in {response:?}")).to_str().unwrap()
}
