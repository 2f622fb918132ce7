//! How jobwarden talks to the operating system: every call on processes, pipes and terminals, and
//! all `unsafe`.
//!
//! The actors see only the traits of this crate, starting from [`Platform`]. [`native`] gives the
//! one for this system. This crate is an inner part of `jobwarden` and has no stable interface.

mod buffers;
#[cfg(feature = "fake")]
pub mod fake;
#[cfg(feature = "faults")]
pub mod faults;
mod host;
mod interface;
pub mod pool;
#[allow(missing_docs)]
pub mod unix;

pub use buffers::recycle;
pub use host::HostId;
pub use interface::*;
pub use unix::{is_exhaustion, is_in_front, native, os_string, raise_open_file_limit};
