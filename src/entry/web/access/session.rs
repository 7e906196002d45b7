//! Sessions. The cookie is a secret that the database does not hold: it keeps a hash to find the session by, and a
//! person's GitHub token sealed with it.

use anyhow::{Context, Result};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use axum::http::HeaderMap;
use cookie::{Cookie, SameSite};
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Viewer, must_be_from_here, token};
use crate::{
    adapters::{github::Rights, store::Store},
    base::{digest, random_secret},
    entry::web::site::{Answer, Mode, Site},
};

const INVITATION: &str = "invitation";
/// As long as GitHub's own token lives.
const LIFE: SignedDuration = SignedDuration::from_hours(8);
const INVITATION_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// How long someone can still read a repository that they have lost. Before an action GitHub is always asked.
const RIGHTS_LIFE: SignedDuration = SignedDuration::from_mins(5);

pub type SetCookie = [(&'static str, String); 1];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Session {
    /// With a hash of the token, so that changing the token ends it. One that began with an invitation has none.
    Operator(Option<String>),
    Person {
        login: String,
        rights: Rights,
        checked_at: Timestamp,
        sealed_token: String,
    },
}

/// The secret of a link that signs one browser in as the operator, once. Any earlier link stops working.
pub async fn invite(store: &Store) -> Result<String> {
    let key = random_secret();
    revoke_invitation(store).await?;
    store.open_session(INVITATION, &digest([&key]), Timestamp::now() + INVITATION_LIFE).await.map(|()| key)
}

/// Returns whether there was one.
pub async fn revoke_invitation(store: &Store) -> Result<bool> {
    store.end_session(INVITATION).await
}

/// Returns whether the invitation still stood.
pub async fn use_up(store: &Store, key: &str) -> Result<bool> {
    Ok(store.session(INVITATION).await? == Some(digest([key])) && revoke_invitation(store).await?)
}

pub async fn open_for_operator(site: &Site, token: Option<&str>) -> Result<SetCookie> {
    open(site, |secret| Ok(Session::Operator(token.map(|token| digest([secret, token]))))).await
}

pub async fn open_for_person(site: &Site, login: String, token: &SecretString, rights: Rights) -> Result<SetCookie> {
    open(site, |secret| {
        let mut sealed = token.expose_secret().as_bytes().to_vec();
        key(secret)?.seal_in_place_append_tag(only_nonce(), Aad::empty(), &mut sealed)?;
        Ok(Session::Person { login, rights, checked_at: Timestamp::now(), sealed_token: hex::encode(sealed) })
    })
    .await
}

async fn open(site: &Site, session: impl FnOnce(&str) -> Result<Session>) -> Result<SetCookie> {
    let secret = random_secret();
    site.store.open_session(&id(&secret), &session(&secret)?, Timestamp::now() + LIFE).await?;
    Ok(set_cookie(site, cookie_name(site), &secret, LIFE))
}

pub async fn end(site: &Site, headers: &HeaderMap) -> Result<SetCookie> {
    site.store.end_session(&id(&cookie(headers, cookie_name(site)).unwrap_or_default())).await?;
    Ok(set_cookie(site, cookie_name(site), "", SignedDuration::ZERO))
}

pub(super) async fn viewer(site: &Site, headers: &HeaderMap, acts: bool) -> Answer<Option<Viewer>> {
    let Some(secret) = cookie(headers, cookie_name(site)) else { return Ok(None) };
    let Some(mut session) = site.store.session(&id(&secret)).await? else { return Ok(None) };
    if acts {
        must_be_from_here(site, headers)?;
    }
    if let Session::Person { rights, checked_at, sealed_token, .. } = &mut session
        && (acts || Timestamp::now().duration_since(*checked_at) > RIGHTS_LIFE)
    {
        let (Some(sign_in), Some(app)) = (&site.sign_in, &site.app) else { return Ok(None) };
        let Some(current) = sign_in.rights(app, &unseal(&secret, sealed_token)?).await? else {
            return Ok(site.store.end_session(&id(&secret)).await.map(|_| None)?);
        };
        (*rights, *checked_at) = (current, Timestamp::now());
        site.store.update_session(&id(&secret), &session).await?;
    }
    Ok(match session {
        Session::Operator(Some(hash)) if token(&site.settings).is_none_or(|own| digest([&secret, own]) != hash) => None,
        Session::Operator(_) => Some(Viewer::token_holder()),
        Session::Person { login, rights, .. } => Some(Viewer::person(login, rights, &site.settings)),
    })
}

/// Browsers do not tell ports apart, and a demo must not sign anyone out of a server beside it.
fn cookie_name(site: &Site) -> &'static str {
    if site.mode == Mode::Demo { "agent-fix-demo" } else { "agent-fix-session" }
}

fn id(secret: &str) -> String {
    digest(["session", secret])
}

fn unseal(secret: &str, sealed: &str) -> Result<SecretString> {
    let mut sealed = hex::decode(sealed)?;
    let token = key(secret)?.open_in_place(only_nonce(), Aad::empty(), &mut sealed).context("a session is damaged")?;
    Ok(str::from_utf8(token)?.into())
}

fn key(secret: &str) -> Result<LessSafeKey> {
    Ok(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &Sha256::digest(secret))?))
}

/// Each key seals one message.
fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

pub(super) fn is_secure(site: &Site) -> bool {
    site.settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
}

pub(super) fn set_cookie(site: &Site, name: &str, value: &str, life: SignedDuration) -> SetCookie {
    let cookie = Cookie::build((name, value)).path("/").http_only(true).secure(is_secure(site));
    let cookie = cookie.same_site(SameSite::Lax).max_age(cookie::time::Duration::seconds(life.as_secs()));
    [("set-cookie", cookie.to_string())]
}

pub(super) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all("cookie").into_iter();
    let mut cookies = lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()))).flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
}
