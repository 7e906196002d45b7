//! Settings, and the plain types that every layer shares.

pub mod config;
pub mod http;
mod image;
pub mod markdown;
mod money;
mod names;
pub mod secrets;
pub mod sheet;
pub mod syntax;
pub mod text;
mod trouble;

pub use image::Image;
pub use money::Usd;
pub(crate) use names::{display_as_serialized, named};
pub use trouble::{Trouble, sentence};

use sha2::{Digest, Sha256};

/// A short name for some content. Each part is length-prefixed, so no two lists collide by concatenation.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..12])
}

/// Unlike an id, it cannot be guessed.
pub fn random_secret() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    hex::encode(bytes)
}

pub fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}
