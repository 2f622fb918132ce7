//! Each statement of `docs/dialects.md`, through the library and through `jobwarden mcp`.

mod anthropic;
mod bash;
mod bash_paging;
mod budget;
mod channels;
mod host;
#[cfg(feature = "cli")]
mod mcp;
mod openai;
mod process;
#[path = "../shared/scratch.rs"]
mod scratch;
mod shells;
#[path = "../shared/state.rs"]
mod state;
