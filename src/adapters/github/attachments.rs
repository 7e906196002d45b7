//! The images in a text. Only GitHub's own hosts are asked, and never with a credential: the HTML that it renders
//! links to them by signed addresses.

use std::{sync::LazyLock, time::Duration};

use futures_util::TryStreamExt;
use regex::Regex;
use reqwest::redirect::Policy;
use url::Url;

use super::App;
use crate::base::Image;

const TIMEOUT: Duration = Duration::from_secs(20);

static SOURCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<img\s(?:[^>]*?\s)?src="([^"]+)""#).expect("a valid pattern"));

impl App {
    /// Each one's address, if it is an attachment.
    pub fn images_in(&self, html: &str) -> Vec<Option<Url>> {
        let urls = SOURCE.captures_iter(html).map(|source| Url::parse(&source[1].replace("&amp;", "&")).ok());
        urls.map(|url| url.filter(|url| is_attachment(url, &self.url))).collect()
    }

    /// Nothing when it is gone, too large or no image.
    pub async fn download(&self, url: &Url) -> Option<Image> {
        let api = self.url.clone();
        let redirects = Policy::custom(move |next| {
            if next.previous().len() < 5 && is_attachment(next.url(), &api) { next.follow() } else { next.stop() }
        });
        let client = reqwest::Client::builder().redirect(redirects).timeout(TIMEOUT).build().ok()?;
        let mut chunks = client.get(url.clone()).send().await.ok()?.error_for_status().ok()?.bytes_stream();
        let mut bytes = vec![];
        while let Some(chunk) = chunks.try_next().await.ok()?.filter(|_| bytes.len() <= Image::MAX_BYTES) {
            bytes.extend_from_slice(&chunk);
        }
        Image::recognize(&bytes)
    }
}

/// An attachment never changes. The owner of any other image can replace it after a writer has linked to it.
fn is_attachment(url: &Url, api: &Url) -> bool {
    let own = api.domain().unwrap_or_default().trim_start_matches("api.");
    let is_at = |host: &str| url.scheme() == "https" && url.port().is_none() && url.domain() == Some(host);
    let has_path = ["/user-attachments/", "/storage/user/"].iter().any(|start| url.path().starts_with(start));
    let hosts =
        ["user-images.githubusercontent.com", "private-user-images.githubusercontent.com", &format!("media.{own}")];
    hosts.into_iter().any(is_at) || has_path && (url.origin() == api.origin() || is_at(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_attachments_are_fetched() {
        let allowed =
            |url: &str| is_attachment(&url.parse().unwrap(), &"https://git.example.com/api/v3".parse().unwrap());
        assert!(allowed("https://private-user-images.githubusercontent.com/1/a.png?jwt=x"));
        assert!(
            allowed("https://media.git.example.com/user/1/files/a")
                && allowed("https://git.example.com/user-attachments/a")
        );
        for other in [
            "http://git.example.com/user-attachments/a",
            "https://git.example.com:8443/user-attachments/a",
            "https://git.example.com/o/r/raw/main/a.png",
            "https://camo.githubusercontent.com/a",
            "https://raw.githubusercontent.com/o/r/main/a.png",
        ] {
            assert!(!allowed(other), "{other}");
        }
    }
}
