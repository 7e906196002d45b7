//! agent-fix as a library, for its own binary, tests and benchmarks. `docs/architecture.md` is the map.

pub mod agent;
pub mod attempt;
pub mod base;
pub mod bot;
pub mod cli;
pub mod config;
pub mod dataset;
pub mod demo;
pub mod doctor;
pub mod environment;
pub mod eval;
pub mod export;
pub mod git;
pub mod github;
pub mod judge;
pub mod lessons;
pub mod model;
pub mod sandbox;
pub mod signals;
pub mod starter;
pub mod store;
pub mod syntax;
pub mod verify;
pub mod web;
