//! Nothing is left behind, no stranger is touched, and a fault stays in its job: shown on real
//! processes, with hosts that are really killed.
#![cfg(target_os = "linux")]

mod host;
#[path = "../shared/needs.rs"]
mod needs;
mod processes;

mod damage;
mod disguises;
mod endings;
mod exhaustion;
mod fixture;
mod host_death;
mod host_state;
mod nesting;
mod ownership;
mod panics;
mod recovery;
mod stalls;
mod strangers;
