//! The same handles for a host without an async runtime.
//!
//! A [`JobSystem`], and a [`Session`] that [connects](Session::connect), each run a runtime on a
//! thread of their own. So timeouts fire and output is read between calls too.
//!
//! ```
//! # use jobwarden_actors::{Config, blocking};
//! # use jobwarden_core::{JobSpec, Wait};
//! # fn main() -> jobwarden_core::Result<()> {
//! # let home = tempfile::tempdir().unwrap();
//! let system = blocking::JobSystem::open(Config::at(home.path()))?;
//! let session = system.session("agent")?;
//! let report = session.run(JobSpec::shell("sort").input("b\na\n"), Wait::secs(60))?;
//! assert!(report.success());
//! assert_eq!(report.output(), "a\nb\n");
//! # Ok(()) }
//! ```
//!
//! Each method is the async one of the same name, with the same order and errors. Any number of
//! threads may call at once. [`Session::block_on`] runs all else that is async: a tool's call, or a
//! call that a token can cancel.

/// Defines methods that block on the async handle's methods of the same names.
macro_rules! blocking_calls {
    ($handle:literal: $($(#[$doc:meta])+ fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        $(#[$doc])+
        #[doc = concat!("\nIt blocks on [`crate::", $handle, "::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $type),*) -> $output {
            self.runtime.block_on(self.inner.$name($($argument),*))
        }
    )*};
}

mod items;
mod job;
mod runtime;
mod session;
mod system;

pub use items::Items;
pub use job::Job;
pub use session::{Listener, Session};
pub use system::JobSystem;
