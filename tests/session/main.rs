//! The library against real processes. Every test runs twice: embedded, and through a socket.

/// Makes two tests of each `async fn(&Rig)`, which may name a function that changes the settings.
///
/// Attributes go to both. One that ignores a test for `wine` leaves it to run on Windows.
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
                CASE.run(false);
            }

            #[test]
            $(#[$mark])*
            fn socket() {
                CASE.run(true);
            }
        }
    )*};
}

mod anywhere;
mod caps;
mod ending;
mod events;
mod filtering;
mod idle;
mod input;
mod lines;
mod ordering;
mod owning;
mod persisting;
mod policy;
mod reading;
mod restarting;
mod rig;
mod starting;
#[path = "../shared/state.rs"]
mod state;
mod waiting;
#[cfg(windows)]
mod windows_shells;
