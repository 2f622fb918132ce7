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
mod shells;
#[path = "../shared/state.rs"]
mod state;
