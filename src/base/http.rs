//! What every HTTP client of ours has in common.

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
