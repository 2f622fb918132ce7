//! Runs commands in the background for AI agents, and leaves nothing behind.
//!
//! ```
//! use jobwarden::{Config, JobSystem, Kill, Wait};
//!
//! # #[tokio::main] async fn main() -> jobwarden::Result<()> {
//! # let home = tempfile::tempdir().unwrap();
//! let system = JobSystem::open(Config::at(home.path())).await?;
//! let session = system.session("agent").await?;
//! let server = session.start("echo ready; sleep 300").await?;
//! server.wait(Wait::secs(30).until("ready")).await?;
//! let tests = session.run("echo 3 passed", Wait::secs(600)).await?;
//! assert_eq!((tests.output(), tests.job.exit_code()), ("3 passed\n", Some(0)));
//! server.kill(Kill::default()).await?;
//! system.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! A [`JobSystem`] holds [`Session`]s, and a session owns [`Job`]s. With `default-features = false`
//! a host compiles no command line, terminal UI or MCP server; the feature `mcp` adds the server,
//! and `testing` a scripted session for the host's own tests. A host without an async runtime uses
//! [`blocking`].

pub use jobwarden_actors::*;
pub use jobwarden_core::terminal::{Highlight, Key, Screen, Size};
pub use jobwarden_core::text::Text;
pub use jobwarden_core::{
    Alert, Chunk, Command, Condition, Containment, Cursor, Encoding, EnvFile, EnvPolicy, Error,
    ErrorKind, Exit, Finished, Input, JobId, JobInfo, JobRef, JobSpec, Kill, List, Listing,
    Outcome, Part, Process, Proposal, Queue, RawPage, Read, Reason, Report, Reports, Result,
    Secret, SessionName, Signal, Status, Stream, Usage, UserFile, Wait,
};
#[doc(inline)]
pub use jobwarden_tools as tools;

/// Has the tests run the code in the manual. A block that would start the reader's own tools is only compiled.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/dialects.md")]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
