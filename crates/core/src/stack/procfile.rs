//! A Procfile: a line `name: command` for each job.

use std::time::Duration;

use super::Entry;
use crate::{Condition, JobSpec, Result, UserFile};

/// The one job that is awaited on its port.
const WEB: &str = "web";

pub(super) fn parse(file: &UserFile) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (text, line) in file.text.lines().map(str::trim).zip(1..) {
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let parts = text.split_once(':').map(|(name, command)| (name.trim(), command.trim()));
        let Some((name, command)) = parts.filter(|(name, _)| is_name(name)) else {
            return Err(file.error_at(
                line,
                "this is not a job: write NAME: COMMAND on one line, with only letters, digits, \
                 '_', '-' and '.' in the name",
            ));
        };
        if command.is_empty() || command.starts_with('#') {
            let why = format!("the job {name:.130} has no command: write it after the colon");
            return Err(file.error_at(line, why));
        }
        let mut spec = JobSpec::shell(command);
        spec.port = name == WEB || mentions_port(command);
        if name != WEB {
            spec.ready = Condition::quiet(Duration::ZERO);
        }
        entries.push(Entry { name: name.into(), spec, line, after_line: line });
    }
    Ok(entries)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

/// Whether it has `$PORT` or `${PORT}`, and not just a longer name such as `$PORTAL`.
fn mentions_port(command: &str) -> bool {
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    command.split('$').skip(1).any(|variable| {
        let variable = variable.strip_prefix('{').unwrap_or(variable);
        variable.strip_prefix("PORT").is_some_and(|rest| !goes_on(rest))
    })
}
