//! What is known of the MCP clients that people use: one table, since these facts age.

use std::str::FromStr;
use std::time::Duration;

use jobwarden_core::{Error, MAX_OUTPUT_BYTES, Result};

use crate::arguments::{invalid, quoted};

/// How to serve one MCP client. It parses from the client's short name, such as `claude`.
///
/// ```
/// let codex: jobwarden_tools::Profile = "codex".parse().unwrap();
/// assert!(codex.text_only && codex.max_wait.as_secs() < 300);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The short name.
    pub name: &'static str,
    /// What the client calls itself in MCP, where that is known.
    pub mcp_name: Option<&'static str>,
    /// Send no structured result, which the client would show its model as escaped JSON.
    pub text_only: bool,
    /// The longest wait. A client that gives up on a start cancels it, which ends the job.
    pub max_wait: Duration,
    /// The most output in a result, which leaves room for the fields below the client's own cut.
    pub max_output: usize,
    /// Mark each tool as always loaded, without which the client hides it behind a search.
    pub always_load: bool,
    /// How its rules and its sandbox are kept, if that is known.
    pub(crate) guarding: Option<Guarding>,
    /// It can lend its sandbox to jobs.
    pub(crate) has_sandbox: bool,
}

/// How a client's protections for its own shell come to hold for jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guarding {
    /// An adapter inside the client puts each script to it.
    Adapter,
    /// Each call names the sandbox, and the client's program checks a command against the rules.
    Codex,
    /// The client cannot judge for a server, so jobs run only while it has no rule and no sandbox.
    Gemini,
}

const PROFILES: [Profile; 5] = [
    // Claude Code 2.1 waits at least 700 s, and cuts at 25,000 tokens. When it is interactive, it
    // moves a call to the background after 120 s, and wakes the model with the result.
    Profile {
        name: "claude",
        mcp_name: Some("claude-code"),
        text_only: true,
        max_wait: Duration::from_secs(690),
        max_output: 40_000,
        always_load: true,
        guarding: Some(Guarding::Adapter),
        has_sandbox: true,
    },
    // Codex 0.177 gives up at 300 s, and cuts at 48 KB. The margin is narrow so that a start's
    // default wait and two more cover ten minutes. Only its own settings show the tools up front.
    Profile {
        name: "codex",
        mcp_name: Some("codex-mcp-client"),
        text_only: true,
        max_wait: Duration::from_secs(297),
        max_output: 40_000,
        always_load: false,
        guarding: Some(Guarding::Codex),
        has_sandbox: true,
    },
    // Gemini CLI 0.72 gives up at 600 s, and cuts at 40 KB.
    Profile {
        name: "gemini",
        mcp_name: Some("gemini-cli-mcp-client"),
        text_only: false,
        max_wait: Duration::from_secs(590),
        max_output: 36_000,
        always_load: false,
        guarding: Some(Guarding::Gemini),
        has_sandbox: false,
    },
    // Cursor has not been measured, so it gets what any client gets.
    Profile {
        name: "cursor",
        mcp_name: None,
        text_only: false,
        max_wait: Profile::USUAL_WAIT,
        max_output: MAX_OUTPUT_BYTES,
        always_load: false,
        guarding: None,
        has_sandbox: false,
    },
    // opencode 1.19 waits at least 700 s while it hears of progress, and cuts at 36 KB.
    Profile {
        name: "opencode",
        mcp_name: Some("opencode"),
        text_only: false,
        max_wait: Duration::from_secs(690),
        max_output: 32_000,
        always_load: false,
        guarding: Some(Guarding::Adapter),
        has_sandbox: false,
    },
];

impl Profile {
    /// The SDKs of MCP give up on a call at 60 s.
    pub(crate) const USUAL_WAIT: Duration = Duration::from_secs(55);

    /// The names that parse.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PROFILES.iter().map(|profile| profile.name)
    }

    /// The profile of the client that calls itself `mcp_name`.
    pub fn of_mcp_name(mcp_name: &str) -> Option<Self> {
        PROFILES.into_iter().find(|profile| profile.mcp_name == Some(mcp_name))
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        PROFILES.into_iter().find(|profile| profile.name == name).ok_or_else(|| {
            let names: Vec<_> = Self::names().collect();
            invalid(format!("{} is not a known client: use {}", quoted(name), names.join(", ")))
        })
    }
}
