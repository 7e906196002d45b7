use std::{path::Path, process::Stdio};

use axum::http::Method;
use fantoccini::{Client, ClientBuilder, Locator, elements::Element, wd::WebDriverCompatibleCommand};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::{eventually, scratch};

/// Real Chromium, which resolves no name but `localhost`.
pub struct Browser {
    pub client: Client,
    driver: Child,
    _profile: TempDir,
}

/// One of ChromeDriver's own commands, with its path and body.
#[derive(Debug)]
struct Extra(&'static str, Value);

impl WebDriverCompatibleCommand for Extra {
    fn endpoint(&self, base: &url::Url, session: Option<&str>) -> Result<url::Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.0))
    }

    fn method_and_body(&self, _: &url::Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.1.to_string()))
    }
}

impl Browser {
    pub async fn start() -> Self {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut driver = command.spawn().expect("`make test` installs ChromeDriver");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) = lines.next_line().await.unwrap().unwrap().split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let profile = scratch();
        let flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync \
                     disable-component-update no-proxy-server hide-scrollbars";
        let mut flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        flags.push("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost".into());
        flags.push(format!("user-data-dir={}", profile.path().display()));
        flags.extend(rustix::process::geteuid().is_root().then(|| "no-sandbox".into()));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut builder = ClientBuilder::new(hyper_util::client::legacy::connect::HttpConnector::new());
        builder.capabilities(serde_json::from_value(wanted).unwrap());
        let client = builder.connect(&format!("http://127.0.0.1:{port}")).await.unwrap();
        let browser = Self { client, driver, _profile: profile };
        browser.show_as(1280, "light").await;
        browser
    }

    async fn devtools(&self, command: &str, params: Value) -> Value {
        self.client.issue_cmd(Extra("goog/cdp/execute", json!({ "cmd": command, "params": params }))).await.unwrap()
    }

    pub async fn show_as(&self, width: u32, theme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
        let features = json!([{ "name": "prefers-color-scheme", "value": theme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features })).await;
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    pub async fn run(&self, script: &str) -> Value {
        self.client.execute(script, vec![]).await.unwrap()
    }

    pub async fn text(&self) -> String {
        let text = self.client.execute("return document.body.innerText", vec![]).await;
        text.unwrap_or_default().as_str().unwrap_or_default().into()
    }

    pub async fn shows(&self, words: &str) {
        eventually(words, async || self.text().await.contains(words).then_some(())).await
    }

    async fn find(&self, path: &str) -> Element {
        eventually(path, async || self.client.find(Locator::XPath(path)).await.ok()).await
    }

    /// By keyboard, on the first link or button that begins with these words.
    pub async fn press(&self, words: &str) {
        let path = format!("(//a | //button | //summary)[starts-with(normalize-space(), '{words}')]");
        // A live page may replace it just then.
        eventually(words, async || self.find(&path).await.send_keys("\n").await.ok()).await
    }

    pub async fn fill(&self, name: &str, value: &str) {
        let field = self.find(&format!("//*[@name='{name}']")).await;
        if field.tag_name().await.unwrap() == "select" {
            return field.select_by_label(value).await.unwrap();
        }
        field.clear().await.unwrap();
        field.send_keys(value).await.unwrap();
    }

    /// What has been logged since the last call.
    pub async fn console(&self) -> Vec<String> {
        let entries = self.client.issue_cmd(Extra("se/log", json!({ "type": "browser" }))).await.unwrap();
        let errors = entries.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| entry["message"].as_str().unwrap().into()).collect()
    }

    /// No console error, no serious finding by axe, and nothing wider than the screen. With `SCREENSHOTS=FOLDER`, it
    /// is looked at in both widths and themes, and each is kept.
    pub async fn assert_sound(&self, name: &str) {
        let axe = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/node_modules/axe-core/axe.min.js");
        self.run(&std::fs::read_to_string(axe).expect("`make test` installs axe")).await;
        let folder = std::env::var_os("SCREENSHOTS");
        let looks = [(390, "dark"), (1280, "light"), (390, "light"), (1280, "dark")];
        for (width, theme) in looks.into_iter().take(if folder.is_some() { 4 } else { 2 }) {
            self.show_as(width, theme).await;
            let findings = self.run(FINDINGS).await;
            if let Some(folder) = &folder {
                self.screenshot(&Path::new(folder).join(format!("{name}-{width}-{theme}.png"))).await;
            }
            assert_eq!(findings, json!([]), "{name}, {width} wide, {theme}");
        }
        assert_eq!(self.console().await, [""; 0], "{name}");
    }

    async fn screenshot(&self, file: &Path) {
        use base64::prelude::*;
        let mut clip =
            self.run("return { width: innerWidth, height: Math.min(document.body.scrollHeight, 2400) }").await;
        (clip["x"], clip["y"], clip["scale"]) = (0.into(), 0.into(), 1.into());
        let shot =
            self.devtools("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true })).await;
        std::fs::write(file, BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap()).unwrap();
    }
}

const FINDINGS: &str = "
    const tooWide = document.documentElement.scrollWidth > innerWidth ? ['wider than the screen'] : [];
    return axe.run({ preload: false, resultTypes: ['violations'] }).then(({ violations }) => violations
        .filter(({ impact }) => impact === 'serious' || impact === 'critical')
        .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)
        .concat(tooWide));";

impl Drop for Browser {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_raw(self.driver.id().unwrap() as i32).unwrap();
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).ok();
    }
}
