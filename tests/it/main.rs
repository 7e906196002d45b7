//! Every integration test, in one binary. They run real git, sandboxes and databases, and the real program.

mod agent;
mod bot;
mod cli;
mod crashes;
mod datasets;
mod dishonest;
mod environments;
mod export;
mod fleet;
mod gate;
mod github_contract;
mod intake;
mod limits;
mod reports;
mod sandbox;
mod signals;
mod starter;
mod store;
mod support;
mod verify;
