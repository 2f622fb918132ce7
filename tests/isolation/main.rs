//! Nothing is left behind, no stranger is touched, and a fault stays in its job: shown on real
//! processes, with hosts that are really killed.

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "the tests of Linux use the rest"))]
mod host;
#[cfg(target_os = "linux")]
#[path = "../shared/needs.rs"]
mod needs;
#[cfg(target_os = "linux")]
mod processes;
#[path = "../shared/state.rs"]
mod state;

#[cfg(target_os = "linux")]
mod adoption;
mod anywhere;
#[cfg(target_os = "linux")]
mod damage;
#[cfg(target_os = "linux")]
mod disguises;
#[cfg(target_os = "linux")]
mod endings;
#[cfg(target_os = "linux")]
mod exhaustion;
#[cfg(target_os = "linux")]
mod fixture;
#[cfg(target_os = "linux")]
mod host_death;
#[cfg(target_os = "linux")]
mod host_state;
#[cfg(target_os = "linux")]
mod nesting;
#[cfg(target_os = "linux")]
mod ownership;
mod panics;
#[cfg(target_os = "linux")]
mod ports;
mod records;
#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
mod stalls;
#[cfg(target_os = "linux")]
mod strangers;
