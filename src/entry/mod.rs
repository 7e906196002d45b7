//! The ways in: commands, HTTP, and the stand-ins that the demo runs against.

pub mod cli;
pub mod demo;
pub mod web;
