//! How values look on a page.

use std::fmt::{self, Display};

use askama::{Template, filters::HtmlSafe};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    base::text,
    pipeline::{
        judge::ReviewStatus,
        verify::{Demand, Grade},
    },
    workflows::{
        bot::{Ci, Stage},
        dataset::{Resolution, State},
        eval::Decision,
        lessons,
        signals::metrics::Rate,
    },
};

/// A path with a query, of which blank fields are left out.
pub fn link<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, impl ToString)>) -> String {
    let fields =
        fields.into_iter().map(|(name, value)| (name, value.to_string())).filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A name from JSON, such as `follow_up`, as words.
pub fn words(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().replace('_', " ")
}

pub fn percent(fraction: impl std::borrow::Borrow<f64>) -> String {
    let percent = fraction.borrow() * 100.0;
    format!("{percent:.decimals$}%", decimals = usize::from(percent > 0.0 && percent < 9.95))
}

/// With commas between the thousands.
pub fn number(count: impl Display) -> String {
    let digits: Vec<_> = count.to_string().chars().collect();
    digits.rchunks(3).rev().map(String::from_iter).collect::<Vec<_>>().join(",")
}

impl Rate {
    pub(super) fn shown(&self) -> String {
        self.rate.map_or("–".into(), percent)
    }

    pub(super) fn detail(&self) -> String {
        match self.lower.zip(self.upper) {
            Some((lower, upper)) => {
                format!("{} of {} · {} to {}", number(self.count), number(self.of), percent(lower), percent(upper))
            }
            None => "Nothing to count yet".into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Moment(#[schemars(with = "String", extend("format" = "date-time"))] pub Timestamp);

impl Moment {
    pub fn day(&self) -> String {
        self.0.strftime("%-d %b").to_string()
    }
}

impl HtmlSafe for Moment {}

impl Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let age = Timestamp::now().duration_since(self.0);
        let shown = match (age.as_mins(), age.as_hours()) {
            (..1, _) => "just now".into(),
            (minutes, 0) => format!("{minutes} min ago"),
            (_, hours @ ..24) => format!("{hours} h ago"),
            (_, hours @ ..168) => format!("{} ago", text::count(hours as usize / 24, "day")),
            _ => self.0.strftime("%-d %b %Y").to_string(),
        };
        write!(out, r#"<time datetime="{:.0}" title="{}">{shown}</time>"#, self.0, self.0.strftime("%F %T UTC"))
    }
}

/// Text in which what stands between two backticks on a line is set as code. No other markup counts.
#[derive(Template)]
#[template(
    source = "{% for (is_code, piece) in self.pieces() %}{% if is_code %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}{% endfor %}",
    ext = "html"
)]
pub struct Prose<'a>(&'a str);

impl HtmlSafe for Prose<'_> {}

impl Prose<'_> {
    fn pieces(&self) -> Vec<(bool, &str)> {
        let lines = self.0.trim().split_inclusive('\n').flat_map(|line| {
            let is_paired = line.matches('`').count() % 2 == 0 && !line.contains("``");
            [false, true].into_iter().cycle().zip(line.splitn(if is_paired { usize::MAX } else { 1 }, '`'))
        });
        lines.collect()
    }
}

pub fn prose(text: &str) -> Prose<'_> {
    Prose(text)
}

/// A state in a word or two. Its colour only repeats what the words say.
#[derive(Template)]
#[template(source = r#"<span class="badge {{ tone }}">{{ label }}</span>"#, ext = "html")]
pub struct Badge {
    pub tone: &'static str,
    pub label: String,
}

impl HtmlSafe for Badge {}

pub trait Badged {
    fn badge(&self) -> Badge;
}

macro_rules! badges {
    ($($kind:ty { $($value:pat => $tone:literal $label:literal,)* })*) => {
        $(impl Badged for $kind {
            fn badge(&self) -> Badge {
                let (tone, label) = match self { $($value => ($tone, $label),)* };
                Badge { tone, label: label.into() }
            }
        })*
    };
}

badges! {
    Stage {
        Stage::Attempting => "busy" "Agent at work",
        Stage::Asking => "warn" "Needs an answer",
        Stage::Judging => "busy" "Model review",
        Stage::Held => "warn" "Needs approval",
        Stage::Publishing => "busy" "Pushing",
        Stage::AwaitingCi => "busy" "Waiting for CI",
        Stage::Readying => "busy" "Leaving draft",
        Stage::Concluding => "busy" "Posting the review",
        Stage::Open => "info" "Pull request open",
        Stage::Ended => "plain" "No pull request",
        Stage::Merged => "good" "Merged",
        Stage::Closed => "plain" "Closed",
        Stage::Reverted => "bad" "Reverted",
    }
    lessons::State {
        lessons::State::Proposed => "warn" "Proposed",
        lessons::State::Accepted => "good" "Accepted",
        lessons::State::Refused => "plain" "Refused",
        lessons::State::Withdrawn => "plain" "Withdrawn",
        lessons::State::Lapsed => "plain" "Lapsed",
    }
    Grade {
        Grade::Verified => "good" "Verified",
        Grade::Unproven => "plain" "Unproven",
        Grade::Flagged => "warn" "Flagged",
        Grade::Rejected => "bad" "Rejected",
        Grade::Error => "bad" "Error",
    }
    Demand {
        Demand::Tested => "good" "Proven",
        Demand::NeededToLoad => "good" "Needed",
        Demand::Uncovered => "warn" "Not proven",
        Demand::Untried => "plain" "Not tried",
    }
    ReviewStatus {
        ReviewStatus::Pass => "good" "Pass",
        ReviewStatus::Fail => "bad" "Fail",
        ReviewStatus::Unscored => "plain" "Unscored",
    }
    Ci {
        Ci::Green => "good" "Passed",
        Ci::Red { .. } => "bad" "Failed",
        Ci::NeedsApproval(_) => "warn" "Needs approval",
        Ci::Cancelled(_) => "warn" "Cancelled",
        Ci::Missing(_) => "warn" "A required check is missing",
        Ci::TimedOut(_) => "warn" "Timed out",
        Ci::AllSkipped => "warn" "All skipped",
        Ci::NeverRan => "warn" "Never ran",
        Ci::Conflicted => "warn" "Conflicts",
    }
    State {
        State::Waiting => "busy" "Waiting",
        State::Admitted => "good" "Admitted",
        State::Refused => "bad" "Refused",
        State::Quarantined => "warn" "Quarantined",
        State::Retired => "plain" "Retired",
    }
    Resolution {
        Resolution::Resolved => "good" "Resolved",
        Resolution::Unresolved => "bad" "Unresolved",
        Resolution::NotApplied => "bad" "Not applied",
        Resolution::NoPatch => "plain" "No patch",
        Resolution::InfraError => "warn" "Not graded",
    }
    Decision {
        Decision::Ship => "good" "Ship",
        Decision::Block => "bad" "Block",
        Decision::Inconclusive => "warn" "Inconclusive",
    }
}
