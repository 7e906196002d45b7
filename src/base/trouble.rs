use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// A failure in words that are safe to show on a public issue: the cause and the cure, with no host detail.
///
/// Attach it to an error as context. Any other error is an internal fault: it is retried, and only the
/// operator reads its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// What the repository's own command printed, when that explains it.
    pub output: Option<String>,
    /// `None` when trying again cannot help.
    pub retry_after: Option<Duration>,
}

impl Trouble {
    pub fn lasting(message: impl Into<String>) -> Self {
        Self { message: message.into(), output: None, retry_after: None }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::wait(message, Duration::ZERO)
    }

    pub fn wait(message: impl Into<String>, delay: Duration) -> Self {
        Self { message: message.into(), output: None, retry_after: Some(delay) }
    }

    /// Only for a fault of the repository's, which it then counts as.
    pub fn showing(self, output: &str) -> Self {
        Self { output: Some(super::text::clip(output.trim(), 3000).into_owned()), ..self }
    }

    /// Whether the repository's own commands or image failed, and nothing of ours. Only those have output to show.
    pub fn is_the_repositorys(&self) -> bool {
        self.output.is_some()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let internal = || Self::passing("agent-fix met an internal fault; its operator will find the cause in the log");
        error.downcast_ref().cloned().unwrap_or_else(internal)
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Trouble {}

/// One line: the cause and the cure, then the underlying detail in brackets.
pub fn sentence(error: &anyhow::Error) -> String {
    let detail =
        error.chain().nth(1).map(|_| format!(" ({})", super::text::headline(&error.root_cause().to_string(), 400)));
    super::secrets::redact(&format!("{error}{}", detail.unwrap_or_default())).into_owned()
}
