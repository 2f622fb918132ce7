//! Saves an entry with Claude Code's own command. A running Claude Code rewrites its file all the
//! time, and only its own command takes the lock on it.

use std::path::Path;
use std::process::Command;

use jobwarden::ErrorKind;
use serde_json::Value;

use super::entry::{Entry, SERVER};
use super::file::ConfigFile;
use crate::cli::exit::{Failure, Outcome};

pub fn save(program: &Path, file: &ConfigFile, entry: Option<&Entry>) -> Outcome<()> {
    // It has no command that replaces an entry.
    if file.entry.is_some() {
        run(program, "remove", None)?;
        if file.read_again()?.entry.is_some() {
            return Err(file.fault("`claude mcp remove` did not remove jobwarden's entry"));
        }
    }
    let Some(entry) = entry else { return Ok(()) };
    let added = run(program, "add-json", Some(Value::Object(entry.0.clone()).to_string()));
    if added.is_err() && file.entry.is_some() {
        file.read_again()?.save(file.entry.as_ref())?;
    }
    added
}

fn run(program: &Path, action: &str, json: Option<String>) -> Outcome<()> {
    let mut command = Command::new(program);
    command.args(["mcp", action, "--scope", "user", SERVER]).args(json);
    let ran = command.output().map_err(Failure::of(&format!("{program:?} cannot be run")))?;
    if ran.status.success() {
        return Ok(());
    }
    let said = [ran.stderr, ran.stdout].concat();
    let said = String::from_utf8_lossy(&said);
    let message = format!("`claude mcp {action}` failed ({}): {}", ran.status, said.trim());
    Err(ErrorKind::Denied.error(message).into())
}

/// The projects in which the user has turned the entry of this file off.
pub fn disabled_folders(file: &ConfigFile) -> impl Iterator<Item = &String> {
    let projects = file.content["projects"].as_object().filter(|_| file.entry.is_some());
    projects.into_iter().flatten().filter_map(|(folder, project)| {
        project["disabledMcpServers"].as_array()?.contains(&SERVER.into()).then_some(folder)
    })
}
