//! From an issue to a proven and reviewed patch. Every workflow goes through this one.

pub mod agent;
pub mod attempt;
pub mod environment;
pub mod judge;
pub mod verify;
