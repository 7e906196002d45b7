//! agent-fix as a library, for its own binary, tests and benchmarks. `docs/architecture.md` is the map.

pub mod adapters;
pub mod base;
pub mod entry;
pub mod pipeline;
pub mod workflows;
