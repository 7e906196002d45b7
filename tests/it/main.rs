//! Every integration test, in one binary. They run real git, sandboxes and databases, and the real program.

mod agent;
mod bot;
mod cli;
mod crashes;
mod dishonest;
mod environments;
mod github_contract;
mod intake;
mod limits;
mod sandbox;
mod store;
mod support;
mod verify;
