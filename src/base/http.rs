//! What every HTTP client of ours has in common.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use url::Url;

/// It goes through the proxy that the environment names, as git does, and follows no redirect, which would take a
/// key along.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than a short run, and such a server needs none.
        client = client.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) { client.no_proxy() } else { client }
}

/// How long a server asks to be left alone, up to a day.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    wait(header("retry-after-ms"), header("retry-after"), Timestamp::now())
}

fn wait(milliseconds: Option<&str>, seconds_or_date: Option<&str>, now: Timestamp) -> Option<Duration> {
    let number = |text: Option<&str>| text?.trim().parse::<f64>().ok();
    let date =
        || Some(jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(seconds_or_date?).ok()?.duration_since(now));
    let seconds =
        number(milliseconds).map(|ms| ms / 1e3).or(number(seconds_or_date)).or_else(|| Some(date()?.as_secs_f64()));
    Duration::try_from_secs_f64(seconds?.clamp(0.0, 86_400.0)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_all_three_spellings() {
        let now = "2027-01-02T10:00:00Z".parse().unwrap();
        assert_eq!(wait(Some("250"), Some("9"), now), Some(Duration::from_millis(250)));
        assert_eq!(wait(None, Some("9"), now), Some(Duration::from_secs(9)));
        assert_eq!(wait(None, Some("Sat, 02 Jan 2027 10:00:30 GMT"), now), Some(Duration::from_secs(30)));
        assert_eq!(wait(None, Some("soon"), now), None);
    }
}
