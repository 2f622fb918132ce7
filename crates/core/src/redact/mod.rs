//! Masks secrets: which values they are, where they stand in a text, and across a stream's writes.

mod colours;
mod finder;
mod forms;
mod names;
mod rule;
mod secrets;
mod shared;
mod stream;
mod words;

pub(crate) use finder::Needle;
pub(crate) use forms::needles_of;
pub(crate) use rule::{generated_assignments, gives_access};
pub use secrets::{Redaction, Secret, Secrets};
pub(crate) use shared::SharedSecrets;
pub use stream::Redactor;

/// What stands in place of a secret.
pub const MASK: &str = "[redacted]";
/// A shorter text would turn up by chance, and is not searched for.
pub const MIN_SECRET_BYTES: usize = 8;
