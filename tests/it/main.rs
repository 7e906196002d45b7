//! Every integration test, in one binary. They run real git, sandboxes and databases, and the real program.

mod agent;
mod bot;
mod cli;
mod crashes;
mod dashboard;
mod datasets;
mod dishonest;
mod doctor;
mod environments;
mod export;
mod fleet;
mod gate;
mod github_contract;
mod intake;
mod limits;
mod operations;
mod parsers;
mod reports;
mod sandbox;
mod schemas;
mod signals;
mod sizes;
mod starter;
mod store;
mod support;
mod verify;
