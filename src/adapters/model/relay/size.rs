//! The most tokens that a request can hold, when all that is known of its history is what it shares with earlier ones.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{NESTS, history};
use crate::{
    adapters::model::{
        client::{FRAMING_TOKENS, IMAGE_TOKENS},
        items, string,
    },
    base::digest,
};

/// What comes before the messages in a prompt.
const HEAD: [&str; 4] = ["tools", "functions", "system", "instructions"];
/// The provider writes the description of a tool whose form it sets.
const BUILT_IN_TOOL_TOKENS: u64 = 2000;

/// The tokens that the provider counted in each prompt so far, by its digest.
#[derive(Default)]
pub struct Sizes(HashMap<String, u64>);

pub(super) struct Size {
    digest: String,
    pub most_tokens: u64,
}

impl Sizes {
    /// A token is never shorter than a byte, so what follows the longest counted start is bounded by its length.
    pub(super) fn measure(&self, body: &Value) -> Size {
        let (mut chain, mut tokens) = (String::new(), 0u64);
        let head = HEAD.iter().map(|field| body[field].clone());
        for mut piece in head.chain(history(body).iter().cloned()) {
            let images = make_plain(&mut piece);
            let piece = piece.to_string();
            chain = digest([&chain, &piece]);
            let bound = || tokens.saturating_add(piece.len() as u64 + images * IMAGE_TOKENS);
            tokens = self.0.get(&chain).copied().unwrap_or_else(bound);
        }
        let is_measured = |name: &str, value: &Value| {
            HEAD.contains(&name) || (matches!(name, "messages" | "input") && value.is_array())
        };
        let rest = body.as_object().into_iter().flatten().filter(|(name, value)| !is_measured(name, value));
        let rest: usize = rest.map(|(_, value)| value.to_string().len()).sum();
        let is_built_in = |tool: &&Value| !matches!(string(&tool["type"]), "" | "function" | "custom" | "namespace");
        let built_in = items(&body["tools"]).iter().filter(is_built_in).count() as u64 * BUILT_IN_TOOL_TOKENS;
        Size { digest: chain, most_tokens: tokens.saturating_add(rest as u64 + built_in + FRAMING_TOKENS) }
    }

    pub(super) fn learn(&mut self, size: Size, tokens: u64) {
        self.0.insert(size.digest, tokens);
    }
}

/// Takes out what changes between requests while the prompt does not, and the bytes of images. Returns how many of those.
fn make_plain(part: &mut Value) -> u64 {
    if matches!(string(&part["type"]), "base64" | "image_url" | "input_image") {
        *part = digest([part.to_string()]).into();
        return 1;
    }
    match part {
        Value::Array(parts) => parts.iter_mut().map(make_plain).sum(),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            let images = NESTS.iter().map(|name| fields.get_mut(*name).map_or(0, make_plain)).sum();
            // A text becomes a list of one part for as long as it bears the cache's mark.
            if let Some(content) = fields.get_mut("content")
                && *content == json!([{ "type": "text", "text": content[0]["text"] }])
            {
                *content = content[0]["text"].clone();
            }
            images
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_provider_has_not_counted_is_taken_at_a_token_a_byte() {
        let long = "word ".repeat(20_000);
        let marked = json!([{ "type": "text", "text": long, "cache_control": { "type": "ephemeral" } }]);
        let mut sizes = Sizes::default();
        let first = sizes.measure(&json!({ "system": "Fix.", "messages": [{ "role": "user", "content": marked }] }));
        assert!(first.most_tokens > 100_000);
        sizes.learn(first, 20_000);

        let image = json!([{ "type": "image", "source": { "type": "base64", "data": long } }]);
        let messages = json!([{ "role": "user", "content": long }, { "role": "user", "content": image }]);
        let most = |system: &str| sizes.measure(&json!({ "system": system, "messages": messages })).most_tokens;
        assert!((26_600..27_000).contains(&most("Fix.")), "{}", most("Fix."));
        assert!(most("Another prompt.") > 106_000);
    }
}
