//! What `--json` prints: the tools' fields, one object to a line.

use jobwarden::tools::fields;
use jobwarden::{JobInfo, Wait};
use jobwarden_core::DEFAULT_MAX_BYTES;
use serde_json::Value;

use super::exit::Outcome;
use super::output;

pub use fields::{error, record, report, started};

pub fn print(value: impl Into<Value>) -> Outcome<()> {
    let mut line = String::new();
    for c in value.into().to_string().chars() {
        // JSON lets these control characters stand, and a terminal would obey them.
        match c {
            '\u{7f}'..='\u{9f}' => line += &format!("\\u{:04x}", u32::from(c)),
            _ => line.push(c),
        }
    }
    output::print(line + "\n")
}

/// A row of `job_list`, which here may be of any session.
pub fn row(job: &JobInfo) -> Value {
    let mut row = fields::row(job);
    row.insert("session".into(), job.session.as_str().into());
    row.into()
}

/// Has a wait return as much text as a tool's would, if its fields are to be printed.
pub fn with_output(wait: Wait, json: bool) -> Wait {
    wait.max_bytes(if json { DEFAULT_MAX_BYTES } else { 0 })
}
