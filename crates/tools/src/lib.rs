//! What a model sees of jobwarden: tools with their schemas, arguments and results, and the MCP server.
//!
//! Depend on the `jobwarden` crate, which re-exports this one as `jobwarden::tools`.
//!
//! ```
//! # use jobwarden_actors::{Config, JobSystem};
//! # use jobwarden_tools::{Api, Context, ToolSet};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
//! # let home = tempfile::tempdir().unwrap();
//! let system = JobSystem::open(Config::at(home.path())).await?;
//! let context = Context::new(system.session("agent").await?).budget(20_000);
//! let tools = ToolSet::jobs();
//! let for_the_model = tools.definitions(Api::Anthropic);
//! assert_eq!(for_the_model[0]["name"], "job_start");
//!
//! let result = tools.call("job_start", json!({"command": "echo hi"}), &context).await;
//! assert_eq!(result.expect("nobody cancelled it").structured["output"], "hi\n");
//! # system.shutdown().await; Ok(()) }
//! ```

mod api;
mod arguments;
mod dialects;
pub mod fields;
mod jobs;
mod lenient;
#[cfg(feature = "mcp")]
pub mod mcp;
mod output;
mod plain;
mod profile;
mod raw;
mod results;
#[doc(hidden)]
pub mod schema;
mod screen;
mod set;
mod tool;

pub use api::Api;
#[doc(hidden)]
pub use jobs::{piped_arguments, spec_arguments};
pub use profile::Profile;
pub use set::ToolSet;
pub use tool::{Context, Risk, Tool, ToolResult};
