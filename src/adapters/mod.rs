//! What lies outside the process: git, GitHub, models, sandboxes and the database.

pub mod git;
pub mod github;
pub mod model;
pub mod sandbox;
pub mod store;
