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
mod settings;
mod setup;
#[path = "../shared/snapshot.rs"]
mod snapshot;
mod stacks;
mod terminal;
mod top;
mod up;
mod views;
