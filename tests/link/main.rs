//! Sessions in other processes. The ignored tests need the servers of `cargo xtask remote`, or
//! the last release, which `.ci/run upgrade` builds.
#![cfg(unix)]

mod launching;
mod listening;
mod released;
mod servers;
mod site;
#[path = "../shared/state.rs"]
mod state;
mod unreachable;
mod via;
mod wire;
