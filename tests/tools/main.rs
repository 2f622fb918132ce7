//! The tools as a model meets them: called by a host, and over MCP.
#![cfg(feature = "cli")]

mod agent;
mod anywhere;
mod arguments;
mod client;
mod definitions;
mod directory;
mod earlier;
mod folding;
mod guard;
mod hints;
mod host;
mod host_methods;
#[path = "../shared/needs.rs"]
mod needs;
mod news;
mod one_call;
mod profiles;
mod programs;
mod protocol;
mod results;
#[path = "../shared/scratch.rs"]
mod scratch;
mod server;
mod several;
#[path = "../shared/snapshot.rs"]
mod snapshot;
mod snapshots;
mod stack_files;
mod stacks;
#[path = "../shared/state.rs"]
mod state;
mod text_form;
mod verdicts;
