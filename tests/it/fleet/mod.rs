//! Many processes on one database, with no disk in common.

mod experiments;
mod faults;
mod handover;
mod outages;
mod secrets;
mod soak;
