//! What happens around attempts: Fixes, datasets, experiments and what is learned from them.

pub mod bot;
pub mod dataset;
pub mod doctor;
pub mod eval;
pub mod export;
pub mod lessons;
pub mod signals;
pub mod starter;
