//! Masks secrets: which values they are, where they stand in a text, and across a stream's writes.

mod colours;
mod finder;
mod secrets;
mod stream;

pub use secrets::{Secret, Secrets};
pub use stream::Redactor;

/// What stands in place of a secret.
pub const MASK: &str = "[redacted]";
/// A shorter value would turn up by chance, and is not masked.
pub const MIN_SECRET_BYTES: usize = 8;
