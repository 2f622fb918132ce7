//! What jobwarden decides, apart from what it does: no I/O, no clock and no runtime.

mod error;
mod id;
pub mod terminal;
pub mod text;

pub use error::{Error, ErrorKind, Result};
pub use id::{Cursor, JobId, JobRef, SessionName};
