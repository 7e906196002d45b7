//! `/setup`: from no App to a label in each repository. Each step is saved, so a restart goes on where it was.

mod choices;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use askama::Template;
use axum::{
    Extension, Form, Router,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;

use self::choices::{AppChoice, ModelChoice};
use super::{
    access::{self, Viewer},
    shell::{Shell, policy},
    site::{Answer, Mode, Refusal, Site},
};
use crate::{
    adapters::{
        github::{App, Registered, Registration, RepositoryId, web_root},
        model::Model,
    },
    base::{
        config::{Saved, Settings},
        digest, random_secret, sentence,
    },
    pipeline::environment::Host,
    workflows::bot::orders,
};

const LAST_ANSWERS: Duration = Duration::from_secs(2);

struct SetUp {
    site: Arc<Site>,
    finished: CancellationToken,
}

#[derive(Template)]
#[template(path = "web/setup.html")]
struct SetUpPage {
    step: Step,
    problem: Option<String>,
}

enum Step {
    App(AppChoice),
    /// Only a browser can hand GitHub a manifest.
    Leave {
        url: String,
        manifest: String,
    },
    /// With whether the settings hold a model, which then needs only its test.
    Model {
        is_configured: bool,
    },
    Install {
        url: String,
        repositories: Vec<RepositoryId>,
        label: String,
    },
    /// The App cannot be reached, perhaps since it was deleted.
    Stuck,
}

impl Step {
    fn number(&self) -> usize {
        match self {
            Self::App(_) | Self::Leave { .. } => 1,
            Self::Model { .. } => 2,
            Self::Install { .. } | Self::Stuck => 3,
        }
    }
}

#[derive(Deserialize)]
struct Return {
    code: String,
    state: String,
}

/// Returns once the set-up is done, with the settings that it led to. Its routes then exist no more.
pub async fn serve(site: Site, listener: TcpListener, probes: Router) -> Result<(Settings, TcpListener)> {
    // Nobody should register an App for a machine that cannot run it.
    Host::new(&site.settings)?.backend.start(None).await?;
    let set_up = Arc::new(SetUp { site: site.into(), finished: CancellationToken::new() });
    let (site, address) = (&set_up.site, listener.local_addr()?);
    let key = access::session::invite(&site.store).await?;
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let root = site.public_url("").unwrap_or(format!("http://{host}"));
    tracing::info!("listening on http://{address}");
    tracing::info!("to set agent-fix up, open this link, which works once: {root}/setup?key={key}");

    // The socket stays open throughout, so the browser's last redirect waits for the server proper.
    let listener = listener.into_std()?;
    let router = super::behind_sign_in(site.clone(), routes().with_state(set_up.clone())).merge(probes);
    let serving = axum::serve(TcpListener::from_std(listener.try_clone()?)?, router);
    let serving = serving.with_graceful_shutdown(set_up.finished.clone().cancelled_owned());
    tokio::select! {
        served = serving => served?,
        () = async { set_up.finished.cancelled().await; sleep(LAST_ANSWERS).await } => {}
    }
    access::session::revoke_invitation(&site.store).await?;
    Ok((set_up.settings()?, TcpListener::from_std(listener)?))
}

fn routes() -> Router<Arc<SetUp>> {
    let only_operators = async |Extension(viewer): Extension<Viewer>, request: Request, next: Next| {
        viewer.must_operate()?;
        Answer::Ok(next.run(request).await)
    };
    Router::new()
        .route("/", get(async || Redirect::to("/setup")))
        .route("/setup", get(show))
        .route("/setup/app", post(choose_app))
        .route("/setup/created", get(take_app))
        .route("/setup/model", post(take_model))
        .route("/setup/again", post(begin_again))
        .route("/setup/finish", post(finish))
        .route_layer(middleware::from_fn(only_operators))
}

impl SetUp {
    fn saved(&self) -> Result<Option<Saved>> {
        Saved::load(&self.site.settings.data)
    }

    fn must_be_saved(&self) -> Answer<Saved> {
        self.saved()?.ok_or_else(|| Refusal::conflict("Create the App first."))
    }

    /// As the server would have them, if it started now.
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.site.settings.clone();
        self.saved()?.into_iter().for_each(|saved| saved.fill(&mut settings));
        Ok(settings)
    }

    async fn repositories(&self) -> Result<Vec<RepositoryId>> {
        App::new(&self.settings()?)?.remembering(self.site.store.clone()).repositories().await
    }

    async fn step(&self) -> Result<Step> {
        let (Some(saved), settings) = (self.saved()?, self.settings()?) else {
            return Ok(Step::App(AppChoice::suggested_by(&self.site.settings)));
        };
        if !saved.is_model_tested {
            return Ok(Step::Model { is_configured: settings.load_agent().is_ok() });
        }
        let url = format!("{}/installations/new", saved.app_url.as_str().trim_end_matches('/'));
        Ok(Step::Install { url, repositories: self.repositories().await?, label: settings.label })
    }
}

fn page(step: Step, problem: Option<String>) -> Answer<Response> {
    let status = if problem.is_some() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    let shell = Shell { mode: Mode::SettingUp, viewer: None, title: "Set up", section: "" };
    Ok((status, shell.around(&SetUpPage { step, problem })?).into_response())
}

async fn show(State(set_up): State<Arc<SetUp>>) -> Answer<Response> {
    match set_up.step().await {
        Ok(step) => page(step, None),
        Err(error) => page(Step::Stuck, Some(format!("{}.", sentence(&error)))),
    }
}

async fn begin_again(State(set_up): State<Arc<SetUp>>) -> Answer<Redirect> {
    if set_up.saved()?.is_some_and(|saved| !saved.is_complete) {
        Saved::discard(&set_up.site.settings.data)?;
    }
    Ok(Redirect::to("/setup"))
}

async fn choose_app(
    State(set_up): State<Arc<SetUp>>,
    headers: HeaderMap,
    Form(choice): Form<AppChoice>,
) -> Answer<Response> {
    let origin = access::header(&headers, "origin").ok_or_else(|| Refusal::bad("Set-up needs a browser."))?;
    let registration = match choice.registration(origin, &set_up.site.settings.github_url) {
        _ if set_up.saved()?.is_some() => return Err(Refusal::conflict("The App has been created already.")),
        Ok(registration) => registration,
        Err(problem) => return page(Step::App(choice), Some(problem)),
    };
    if let Err(error) = registration.check_reach().await {
        return page(
            Step::App(choice),
            Some(format!(
                "This server cannot reach {}. Check the address, with its http or https, and the network. ({})",
                registration.api,
                error.root_cause()
            )),
        );
    }
    let (state, until) = (random_secret(), Timestamp::now() + SignedDuration::from_hours(24));
    set_up.site.store.open_session(&digest(["registration", &state]), &registration, until).await?;
    let step = Step::Leave { url: registration.url(&state), manifest: registration.manifest().to_string() };
    // Someone who is signed out of GitHub is sent on to wherever it signs people in.
    let policy = [("content-security-policy", policy(&format!("'self' {} https:", web_root(&registration.api))))];
    Ok((policy, page(step, None)?).into_response())
}

async fn take_app(State(set_up): State<Arc<SetUp>>, Query(Return { code, state }): Query<Return>) -> Answer<Redirect> {
    if set_up.saved()?.is_some() {
        return Ok(Redirect::to("/setup"));
    }
    let registration = set_up.site.store.session(&digest(["registration", &state])).await?;
    let registration = registration
        .ok_or_else(|| Refusal::forbidden("This App was not asked for here. Delete it on GitHub, and begin again."))?;
    // The code works once, so this goes on even if the browser leaves.
    let data = set_up.site.settings.data.clone();
    tokio::spawn(async move { keep_app(registration, &code, &data).await }).await.map_err(anyhow::Error::from)??;
    Ok(Redirect::to("/setup"))
}

async fn keep_app(registration: Registration, code: &str, data: &Path) -> Result<()> {
    let Registered { id, pem, html_url, owner, client_id, client_secret, webhook_secret } =
        registration.complete(code).await?;
    let Registration { api, origin, public_url, operator, .. } = registration;
    let saved = Saved {
        is_model_tested: false,
        is_complete: false,
        app_id: id,
        app_url: html_url,
        github_url: api,
        webhook_secret: webhook_secret.filter(|_| public_url.is_some()),
        public_url: public_url.unwrap_or(origin).parse().context("the browser named no address")?,
        client_id,
        client_secret,
        api_token: random_secret(),
        operators: (owner.kind == "User").then(|| owner.login.clone()).or(operator).into_iter().collect(),
        agent: None,
        anthropic_api_key: None,
        openai_api_key: None,
    };
    Saved::save_key(data, &pem).and_then(|()| saved.save(data))
}

/// Only a key that works is kept.
async fn take_model(State(set_up): State<Arc<SetUp>>, Form(choice): Form<ModelChoice>) -> Answer<Response> {
    let (mut saved, mut settings) = (set_up.must_be_saved()?, set_up.site.settings.clone());
    let tested = async {
        choice.apply(&mut saved, &settings)?;
        saved.clone().fill(&mut settings);
        Model::new(&settings.load_agent()?.model, &settings)?.probe().await
    };
    if let Err(error) = tested.await {
        // The cure for a key that was typed here is not to set a variable.
        let (error, was_typed) = (error.to_string(), saved.anthropic_api_key.or(saved.openai_api_key).is_some());
        let cause = error.split_once("; set ").filter(|_| was_typed).map_or(&error[..], |(cause, _)| cause);
        return page(set_up.step().await?, Some(format!("The test failed: {cause}.")));
    }
    Saved { is_model_tested: true, ..saved }.save(&settings.data)?;
    Ok(Redirect::to("/setup").into_response())
}

async fn finish(State(set_up): State<Arc<SetUp>>) -> Answer<Response> {
    let (saved, site) = (set_up.must_be_saved()?, &set_up.site);
    let repositories = match set_up.step().await? {
        Step::Install { repositories, .. } if !repositories.is_empty() => repositories,
        step => return page(step, Some("This step comes first.".into())),
    };
    for repository in repositories {
        orders::create_label(&site.store, repository).await?;
    }
    Saved { is_complete: true, ..saved }.save(&site.settings.data)?;
    set_up.finished.cancel();
    Ok(([("connection", "close")], Redirect::to("/")).into_response())
}
