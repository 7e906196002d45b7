//! What people did with a pull request, and the rates that follow from it.

mod metrics;
mod revert;

pub use metrics::Metrics;
pub use revert::{MergedChange, find_revert};
