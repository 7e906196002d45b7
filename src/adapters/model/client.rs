//! One model call: reserve its worst-case cost, stream the reply, retry what is worth retrying.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use reqwest::header::{HeaderMap, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use super::{
    Dialect, Echo, Failure, Message, Request, Turn, Usage, anthropic::Anthropic, chat::Chat, responses::Responses,
};
use crate::{
    adapters::store::{Cap, Reservation, Store},
    base::{
        Trouble, Usd,
        config::{Api, ModelConfig, Price, Settings},
        http,
    },
};

pub const TRIES: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(400);
/// A longer `Retry-After` is left to the job queue.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REPLY_BYTES: usize = 64 << 20;
/// A call that cannot afford this much output is not worth making.
const LEAST_OUTPUT_TOKENS: u32 = 1024;
/// For what a provider adds to a prompt: role markers, and its own instructions on tools.
pub(super) const FRAMING_TOKENS: u64 = 600;
/// Providers scale an image down before they count it.
pub(super) const IMAGE_TOKENS: u64 = 6000;

pub struct Model {
    pub(super) config: ModelConfig,
    price: Price,
    pub(super) dialect: &'static dyn Dialect,
    url: Url,
    http: reqwest::Client,
}

pub enum Answer {
    Given(Paid),
    OverBudget(Cap),
    ContextFull,
}

/// The caller settles the reservation in the transaction that saves the turn.
pub struct Paid {
    pub turn: Turn,
    pub cost: Usd,
    pub reservation: Reservation,
}

fn dialect(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Anthropic => &Anthropic,
        Api::OpenaiResponses => &Responses,
        Api::OpenaiChat => &Chat,
    }
}

/// What a reply's events come to, without a server. For fuzzing.
pub fn assemble(api: Api, events: Vec<Value>) -> Option<Turn> {
    dialect(api).assemble(events).ok()
}

/// Whether the model is reached at the address of whoever made its API.
pub fn is_at_its_maker(config: &ModelConfig) -> bool {
    let own = Url::parse(dialect(config.api).default_url()).expect("a valid URL");
    config.base_url.as_ref().is_none_or(|url| url.origin() == own.origin())
}

impl Model {
    pub fn new(config: &ModelConfig, settings: &Settings) -> Result<Self> {
        let dialect = dialect(config.api);
        let base = config.base_url.as_ref().map_or(dialect.default_url(), Url::as_str).trim_end_matches('/');
        let key = settings.model_key(config.api).map(ExposeSecret::expose_secret);
        let variable = config.api.key_variable();
        if key.is_none() && base == dialect.default_url() {
            bail!(Trouble::lasting(format!("the model `{}` needs a key; set {variable}", config.id)));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in dialect.headers(key) {
            let mut value =
                HeaderValue::try_from(value).with_context(|| format!("{variable} holds no key; set it again"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let url = Url::parse(&format!("{}/{}", dialect.root(base), dialect.path()))?;
        let http = http::client_for(&url).default_headers(headers);
        let http = http.connect_timeout(Duration::from_secs(15)).read_timeout(IDLE_TIMEOUT).build()?;
        Ok(Self { config: config.clone(), price: config.price()?, dialect, url, http })
    }

    pub async fn ask(&self, request: &Request<'_>, store: &Store, caps: &[Cap]) -> Result<Answer> {
        let most = (most_input_tokens(request)?, self.config.max_output_tokens.get());
        self.pay(most, |max_tokens| self.send(request, max_tokens), || false, store, caps).await
    }

    /// Tries `send` with as much output as the caps can pay for, up to `most_output`.
    ///
    /// A reply that `has_begun` to be used is not asked for again, and stays counted however it failed.
    pub(super) async fn pay<Sending: Future<Output = Result<Turn, Failure>>>(
        &self,
        (input_tokens, most_output): (u64, u32),
        send: impl Fn(u32) -> Sending,
        has_begun: impl Fn() -> bool,
        store: &Store,
        caps: &[Cap],
    ) -> Result<Answer> {
        let mut tries = 0;
        loop {
            let wanted = self.worst_case(input_tokens, LEAST_OUTPUT_TOKENS.min(most_output))
                ..=self.worst_case(input_tokens, most_output);
            let mut transaction = store.begin().await?;
            let reservation = match transaction.reserve(caps, wanted.clone()).await? {
                Ok(reservation) => transaction.commit().await.map(|()| reservation)?,
                Err(cap) => return Ok(Answer::OverBudget(cap)),
            };
            let unaffordable = ((*wanted.end() - reservation.amount).micros as f64 / self.price.output).ceil() as u32;

            let failure = match send(most_output.saturating_sub(unaffordable)).await {
                Ok(turn) => {
                    // With no usage reported, a token for every byte errs on the side of the budget.
                    let unreported =
                        || self.worst_case(input_tokens, turn.raw.to_string().len().min(most_output as usize) as u32);
                    let cost = turn.usage.map_or_else(unreported, |usage| usage.cost(&self.price));
                    return Ok(Answer::Given(Paid { turn, cost, reservation }));
                }
                Err(failure) => failure,
            };
            if !matches!(failure, Failure::Cut | Failure::Broken(_)) && !has_begun() {
                let mut transaction = store.begin().await?;
                transaction.settle(&reservation, Usd::ZERO).await?;
                transaction.commit().await?;
            }
            if failure == Failure::ContextFull {
                return Ok(Answer::ContextFull);
            }

            let backoff = (FIRST_DELAY * 2u32.pow(tries)).mul_f64(0.75 + fastrand::f64() / 2.0);
            let delay = if let Failure::Busy(_, Some(asked)) = failure { asked } else { backoff };
            let error = self.explain(failure, delay);
            tries += 1;
            if tries == TRIES || delay > LONGEST_WAIT || Trouble::of(&error).retry_after.is_none() || has_begun() {
                return Err(error);
            }
            tracing::info!("the model call failed; trying again in {:.1} s", delay.as_secs_f64());
            tokio::time::sleep(delay).await;
        }
    }

    fn worst_case(&self, input: u64, output: u32) -> Usd {
        let usage = Usage { output: output.into(), ..Usage::default() };
        Usage { input, ..usage }.cost(&self.price).max(Usage { cache_write: input, ..usage }.cost(&self.price))
    }

    pub(super) async fn send(&self, request: &Request<'_>, max_tokens: u32) -> Result<Turn, Failure> {
        self.exchange(self.dialect.body(&self.config, request, max_tokens), HeaderMap::new(), None).await
    }

    pub(super) async fn exchange(
        &self,
        mut body: Value,
        headers: HeaderMap,
        echo: Option<&Echo>,
    ) -> Result<Turn, Failure> {
        for (name, value) in &self.config.extra {
            body[name] = value.clone();
        }
        let response =
            self.http.post(self.url.clone()).headers(headers).json(&body).send().await.map_err(|error| match error
                .is_connect()
            {
                true => Failure::Unreachable(anyhow!(error).root_cause().to_string()),
                false => Failure::Cut,
            })?;
        let (status, headers) = (response.status(), response.headers().clone());
        let is_stream =
            headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let mut room = MAX_REPLY_BYTES;
        let bytes = response.bytes_stream().take_while(move |chunk| {
            room = room.saturating_sub(chunk.as_ref().map_or(0, |bytes| bytes.len()));
            std::future::ready(room > 0)
        });
        if !(status.is_success() && is_stream) {
            let whole = bytes.filter_map(|chunk| std::future::ready(chunk.ok().map(Vec::from))).concat().await;
            let whole = String::from_utf8_lossy(&whole);
            echo.inspect(|echo| echo.keep(status, &whole));
            if !status.is_success() || body["stream"] == true {
                return Err(Failure::of_response(status, &headers, &whole));
            }
            return self.dialect.assemble(self.dialect.events(serde_json::from_str(&whole).map_err(|_| Failure::Cut)?));
        }
        let bytes = bytes.inspect(|chunk| echo.iter().zip(chunk).for_each(|(echo, chunk)| echo.pass_on(chunk)));
        let (mut stream, mut events) = (pin!(sse_stream::SseByteStream::new(bytes)), vec![]);
        // Whether a stream that broke off was whole enough is for the dialect to say.
        while let Some(Ok(event)) = stream.next().await {
            events.extend(event.data.and_then(|data| serde_json::from_str::<Value>(&data).ok()));
        }
        self.dialect.assemble(events)
    }

    /// The provider's own words and the address are for the operator: they can quote a key or a private host.
    pub(super) fn explain(&self, failure: Failure, delay: Duration) -> anyhow::Error {
        let (model, variable) = (&self.config.id, self.config.api.key_variable());
        let passing = |what: &str| Trouble::wait(format!("the model `{model}` {what}"), delay);
        let lasting = |what: &str| Trouble::lasting(format!("the model `{model}` {what}"));
        let (trouble, said) = match failure {
            Failure::Unreachable(cause) => {
                (passing("cannot be reached; check `base_url` and that its server is up"), cause)
            }
            Failure::Busy(said, _) => (passing("stayed overloaded or rate-limited; try again later"), said),
            Failure::Broken(said) => (passing("kept failing in mid-reply; try again later"), said),
            Failure::Cut => (passing("kept breaking off its reply; try again later"), "the stream ended early".into()),
            Failure::WrongKey => {
                (lasting(&format!("refused the key; set {variable} to a valid one")), "not authorized".into())
            }
            Failure::NoCredit => {
                (lasting("is out of credit; raise the limit with its provider"), "a spending limit".into())
            }
            Failure::NotFound => {
                (lasting("was not found; check `id`, `api` and `base_url`"), "no such model or path".into())
            }
            Failure::Refused(said) => (lasting("refused the request; check the [model] settings"), said),
            Failure::ContextFull => {
                (lasting("cannot read this much; choose one with a larger context"), "too long".into())
            }
        };
        anyhow!("{}{}: {said}", self.url.origin().ascii_serialization(), self.url.path()).context(trouble)
    }
}

/// A token is never shorter than a byte, so uncounted text is bounded by its length.
fn most_input_tokens(request: &Request) -> Result<u64> {
    let Request { system, tools, messages, counted } = request;
    let uncounted = match counted.messages {
        0 => serde_json::to_vec(&(system, tools, messages))?,
        known => serde_json::to_vec(&messages[known..])?,
    };
    let images = |message: &Message| if let Message::Images(images) = message { images.len() as u64 } else { 0 };
    let images: u64 = messages[counted.messages..].iter().map(images).sum();
    Ok(counted.tokens.saturating_add(uncounted.len() as u64 + images * IMAGE_TOKENS + FRAMING_TOKENS))
}
