//! The library against real processes. Every test runs embedded, through a socket, and on Linux
//! through a worker in a sandbox.

/// Makes a test for each transport of each `async fn(&Rig)`, which may name a function that changes the settings.
///
/// Attributes go to all. One that ignores a test for `wine` leaves it to run on Windows.
macro_rules! both {
    ($($(#[$mark:meta])* $name:ident $(: $settings:expr)?),* $(,)?) => {$(
        mod $name {
            #[allow(unused_imports, reason = "only the settings use it")]
            use super::*;

            const CASE: crate::rig::Case = crate::rig::Case {
                settings: |_config| { $($settings(_config))? },
                test: |rig| Box::pin(super::$name(rig)),
            };

            #[test]
            $(#[$mark])*
            fn embedded() {
                CASE.run(crate::rig::Transport::Embedded);
            }

            #[test]
            $(#[$mark])*
            fn socket() {
                CASE.run(crate::rig::Transport::Socket);
            }

            #[test]
            #[cfg(target_os = "linux")]
            $(#[$mark])*
            fn worker() {
                CASE.run(crate::rig::Transport::Worker);
            }
        }
    )*};
}

#[cfg(target_os = "linux")]
mod activity;
mod anywhere;
#[cfg(target_os = "linux")]
#[path = "../shared/bubblewrap.rs"]
mod bubblewrap;
mod caps;
mod ending;
mod env_file;
mod events;
mod filtering;
mod idle;
mod input;
mod lines;
mod ordering;
mod owning;
mod persisting;
mod piping;
mod policy;
mod ports;
mod reading;
mod restarting;
mod rig;
#[cfg(target_os = "linux")]
mod sandboxing;
#[path = "../shared/scratch.rs"]
mod scratch;
mod starting;
#[path = "../shared/state.rs"]
mod state;
mod waiting;
#[cfg(windows)]
mod windows_shells;
