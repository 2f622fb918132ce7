//! The program, as a person and a script use it: real processes, on real pseudo-terminals.
#![cfg(all(unix, feature = "cli"))]

mod agent;
mod attach;
mod background;
mod damage;
mod heavy;
mod help;
mod home;
mod housekeeping;
mod limits;
mod login;
mod logs;
mod mcp;
#[path = "../shared/needs.rs"]
mod needs;
mod news;
mod picture;
mod run;
#[path = "../shared/scratch.rs"]
mod scratch;
mod settings;
mod setup;
#[path = "../shared/snapshot.rs"]
mod snapshot;
mod stacks;
#[path = "../shared/state.rs"]
mod state;
mod terminal;
mod top;
mod up;
mod views;
