//! The smallest real call, which shows that the address, the key, the model's name and its credit are all good.

use std::time::Duration;

use anyhow::Result;

use super::{Counted, Failure, Message, Model, Request};

/// The least that OpenAI accepts. A reply that is cut off there proves as much as a whole one.
const OUTPUT_TOKENS: u32 = 16;
const DEADLINE: Duration = Duration::from_secs(60);

impl Model {
    /// Asks for one word, once. That costs a fraction of a cent, which no budget counts.
    ///
    /// An error carries a `Trouble` that says what to do, and that quotes neither the key nor the provider.
    pub async fn probe(&self) -> Result<()> {
        let messages = [Message::User("Say ok.".into())];
        let request =
            Request { system: "Answer in one word.", tools: &[], messages: &messages, counted: Counted::default() };
        // `extra` can hold a budget for thinking, and a request whose limit is below that is refused.
        let limit = if self.config.extra.is_empty() { OUTPUT_TOKENS } else { self.config.max_output_tokens.get() };
        let silence = || Err(Failure::Unreachable(format!("no answer in {} seconds", DEADLINE.as_secs())));
        let answer = tokio::time::timeout(DEADLINE, self.send(&request, limit)).await.unwrap_or_else(|_| silence());
        answer.map(drop).map_err(|failure| self.explain(failure, Duration::ZERO))
    }
}
