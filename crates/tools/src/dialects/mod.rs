//! Other vocabularies: four for hosts whose prompts and parsers already exist, and the shell tools
//! that are built into two model APIs.
//!
//! Each only translates. Every id spells the job's own number, which no other job of the home has,
//! so a look-up needs no table and the session's own fence holds.

mod anthropic;
mod bash;
mod budget;
mod channels;
mod ending;
mod id;
mod openai;
mod process;
mod roster;
mod shells;
mod start;
mod unread;

use serde_json::Value;

use crate::{ToolResult, ToolSet};

impl ToolSet {
    /// The `bash` dialect: `bash.spawn`, `bash.status`, `bash.output`, `bash.kill` and `bash.list`.
    ///
    /// Make it once and clone it: jobs that it did not see start belong to an earlier run of the host.
    pub fn bash() -> Self {
        bash::set()
    }

    /// The `shells` dialect: `bash`, `bash_output` and `kill_bash`.
    pub fn shells() -> Self {
        shells::set()
    }

    /// The `channels` dialect, whose results are text: `bash`, `job_output`, `job_kill` and `job_list`.
    pub fn channels() -> Self {
        channels::set()
    }

    /// The `process` dialect: one tool, `process`, with an `action`.
    pub fn process() -> Self {
        process::set()
    }

    /// Anthropic's `bash` tool, whose state lasts from call to call. A structured result is a
    /// `tool_result` block without its `tool_use_id`.
    ///
    /// Make it once and clone it: `restart` ends only what this set and its clones left running.
    pub fn anthropic() -> Self {
        anthropic::set()
    }

    /// OpenAI's `shell` tool. A structured result is a `shell_call_output` item without its `call_id`.
    pub fn openai() -> Self {
        openai::set()
    }
}

/// The parsers of these hosts read JSON, so that is the text form too.
fn json_result(structured: Value) -> ToolResult {
    ToolResult { text: structured.to_string(), structured, is_error: false }
}
