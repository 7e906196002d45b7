//! The dashboard's pages and actions. Each decides for itself what its viewer may see or do.

mod comparison;
mod datasets;
mod experiments;
mod fix;
mod fixes;
mod lessons;
mod orders;
mod overview;
mod releases;
mod sources;
mod task;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::routes::Routes;

const ROWS_A_PAGE: usize = 50;

pub fn routes() -> Routes {
    Routes::default()
        // The link that set the server up outlives its use, in a log and in a browser's history.
        .redirect("/setup", "/")
        .page::<overview::Overview>()
        .page::<fixes::Fixes>()
        .page::<fix::FixPage>()
        .action::<orders::Stop>()
        .action::<orders::Retry>()
        .action::<orders::Approve>()
        .action::<orders::RateFix>()
        .page::<lessons::Lessons>()
        .action::<lessons::AcceptLesson>()
        .action::<lessons::RefuseLesson>()
        .action::<lessons::WithdrawLesson>()
        .page::<datasets::Datasets>()
        .page::<datasets::DatasetPage>()
        .action::<datasets::Accept>()
        .action::<datasets::Refuse>()
        .page::<experiments::Experiments>()
        .page::<comparison::ComparisonPage>()
        .page::<task::TaskPage>()
        .page::<releases::ReleasesPage>()
        .action::<releases::Promote>()
        .action::<releases::RollBack>()
}

#[derive(Deserialize, JsonSchema)]
pub struct NoQuery {}

/// Where a page lies in a list.
#[derive(Serialize, JsonSchema)]
struct Paging {
    /// From 1.
    page: usize,
    pages: usize,
}

impl Paging {
    /// The last page, when there are not so many.
    fn new(rows: usize, page: Option<usize>) -> Self {
        let pages = rows.div_ceil(ROWS_A_PAGE).max(1);
        Self { page: page.unwrap_or(1).clamp(1, pages), pages }
    }

    fn places(&self) -> std::ops::Range<usize> {
        (self.page - 1) * ROWS_A_PAGE..self.page * ROWS_A_PAGE
    }

    /// Keeps one page of a list that was read whole.
    fn cut<T>(rows: &mut Vec<T>, page: Option<usize>) -> Self {
        let paging = Self::new(rows.len(), page);
        rows.truncate(paging.places().end);
        rows.drain(..paging.places().start);
        paging
    }
}
