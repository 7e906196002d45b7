//! Lists that come in pages. Only the `Link` header tells whether there is another, and how to ask for it: a page
//! that is not the last can be short, and some lists go by cursor.

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::Reply;
use crate::base::Trouble;

pub const MAX_PAGES: usize = 100;

impl Reply {
    /// The next page of the list at `path`. Only the link's query is taken, so no token follows it elsewhere.
    pub fn next_page(&self, path: &str) -> Option<String> {
        let links = self.headers.get("link")?.to_str().ok()?;
        let (link, _) = links.split('<').find(|link| link.contains("rel=\"next\""))?.split_once('>')?;
        Some(format!("{}?{}", path.split('?').next()?, link.split_once('?')?.1))
    }
}

/// Every item of a list, which lies under `field` in an answer that is not itself one.
pub async fn every_page<T: DeserializeOwned, Asked: Future<Output = Result<Reply>>>(
    path: &str,
    field: Option<&str>,
    ask: impl Fn(String) -> Asked,
) -> Result<Vec<T>> {
    let (mut items, mut page) = (vec![], format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' }));
    for _ in 0..MAX_PAGES {
        let reply = ask(page).await?;
        let mut answer: Value = reply.json()?;
        let more = if let Some(field) = field { answer[field].take() } else { answer };
        items.extend(serde_json::from_value::<Vec<T>>(more)?);
        match reply.next_page(path) {
            Some(next) => page = next,
            None => return Ok(items),
        }
    }
    bail!(Trouble::lasting(format!("GitHub lists more than {} items in {path}", items.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_the_one_that_the_link_names() {
        let next = |links: &str| {
            let headers = [("link".parse().unwrap(), links.parse().unwrap())].into_iter().collect();
            Reply { headers, body: vec![] }.next_page("/issues?labels=a,b")
        };
        let link = |query, relation| format!("<https://example.com/repositories/1/issues?{query}>; rel=\"{relation}\"");
        let both = format!("{}, {}", link("page=1", "prev"), link("labels=a,b&after=Y3%3D&page=3", "next"));
        assert_eq!(next(&both).as_deref(), Some("/issues?labels=a,b&after=Y3%3D&page=3"));
        assert_eq!(next(&link("page=1", "prev")), None);
    }
}
