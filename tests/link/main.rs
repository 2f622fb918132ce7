//! Sessions in other processes. The ignored tests need the servers of `cargo xtask remote`.
#![cfg(unix)]

#[cfg(target_os = "linux")]
mod container;
mod guide;
mod launching;
mod listening;
#[cfg(target_os = "linux")]
mod manual;
#[path = "../shared/needs.rs"]
mod needs;
#[path = "../shared/scratch.rs"]
mod scratch;
mod servers;
mod site;
#[path = "../shared/state.rs"]
mod state;
mod unreachable;
mod upgrade;
mod via;
mod wire;
