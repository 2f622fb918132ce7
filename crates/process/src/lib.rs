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
mod inspection;
mod interface;
pub mod link;
pub mod pool;
mod regular_file;
#[cfg(unix)]
#[allow(missing_docs)]
pub mod unix;
#[cfg(windows)]
mod windows;
pub mod worker;

pub use buffers::recycle;
pub use host::HostId;
pub use interface::*;
pub use jobwarden_core::os_text::os_string;
pub use regular_file::{read_regular_file, real_directory};
pub use system::{
    adopt_orphans, is_exhaustion, is_in_front, native, raise_open_file_limit, state_dir, umask,
};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;
#[cfg(windows)]
pub use windows::{detach::is_tied_to_launcher, user_variables, usual_shell};

/// The most daemons that a [`Tree`] lists.
pub const MOST_DAEMONS: usize = 4;

/// What runs a script by default, on a system where that need not be bash or `sh`.
#[cfg(unix)]
pub fn usual_shell() -> Option<std::path::PathBuf> {
    None
}

/// The variables that the system keeps for this user. On Unix only a login shell knows them.
#[cfg(unix)]
pub fn user_variables() -> &'static [(std::ffi::OsString, std::ffi::OsString)] {
    &[]
}

/// Whether this is a detached server that ends with its launcher all the same. On Unix none does.
#[cfg(unix)]
pub fn is_tied_to_launcher() -> bool {
    false
}

/// What a program, unlike a library, may do to its own process on this system.
pub mod program {
    #[cfg(unix)]
    pub use crate::unix::start_session;
    #[cfg(windows)]
    pub use crate::windows::program::*;
}
