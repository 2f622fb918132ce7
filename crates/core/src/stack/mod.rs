//! Reads the file of a stack, which is a `Procfile` or a `jobwarden.toml`, into the jobs of a batch.

mod procfile;
mod toml;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use toml::KEYS;

use crate::schedule::BatchOrder;
use crate::{ErrorKind, JobRef, JobSpec, MAX_BATCH, Result, UserFile};

/// The files to look for in a directory, the preferred one first.
pub const FILE_NAMES: [&str; 2] = ["jobwarden.toml", "Procfile"];

/// A job, and where the file describes it.
struct Entry {
    name: String,
    spec: JobSpec,
    /// The line that it begins on.
    line: usize,
    /// The line of its `after`.
    after_line: usize,
}

/// The jobs of a stack, in the order of its file. A fault is refused with its line.
pub fn parse(file: &UserFile) -> Result<Vec<JobSpec>> {
    let mut entries = if is_toml(&file.path) { toml::parse(file)? } else { procfile::parse(file)? };
    if entries.is_empty() {
        let example = if is_toml(&file.path) {
            "a table [jobs.NAME] with a command"
        } else {
            "a line NAME: COMMAND"
        };
        let path = file.path.display();
        return Err(ErrorKind::InvalidArgument.error(format!("{path} has no job: add {example}")));
    }
    if let Some(entry) = entries.get(MAX_BATCH) {
        let why = format!("a stack has at most {MAX_BATCH} jobs: split the file");
        return Err(file.error_at(entry.line, why));
    }
    for Entry { name, spec, line, .. } in &mut entries {
        spec.name = Some(name.clone());
        spec.stack = Some(file.path.clone().into());
        spec.replace = true;
        spec.cwd = Some(directory(&file.path, spec.cwd.take()).into());
        spec.validate().map_err(|error| file.error_at(*line, error.message))?;
    }
    check_names(file, &entries)?;
    let specs: Vec<&JobSpec> = entries.iter().map(|entry| &entry.spec).collect();
    BatchOrder::placing_faults(&specs)
        .map_err(|(at, error)| file.error_at(entries[at].after_line, error.message))?;
    Ok(entries.into_iter().map(|entry| entry.spec).collect())
}

/// The file of variables that each job of this stack gets if it exists: the `.env` beside a Procfile.
pub fn implied_env_file(stack: &Path) -> Option<PathBuf> {
    (!is_toml(stack)).then(|| stack.with_file_name(".env"))
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// A job's `cwd` starts from the directory of its file, unless it begins with `~`.
fn directory(file: &Path, cwd: Option<OsString>) -> PathBuf {
    let beside = file.parent().unwrap_or(file);
    match cwd.map(PathBuf::from) {
        Some(cwd) if cwd.starts_with("~") => cwd,
        Some(cwd) => beside.join(cwd),
        None => beside.into(),
    }
}

/// Each job has a name of its own, and comes only after others of the file.
fn check_names(file: &UserFile, entries: &[Entry]) -> Result<()> {
    let mut lines = HashMap::new();
    for Entry { name, line, .. } in entries {
        if let Some(first) = lines.insert(name, line) {
            let why = format!("line {first} has a job {name:?} too: give each its own name");
            return Err(file.error_at(*line, why));
        }
    }
    for entry in entries {
        for job in &entry.spec.after {
            let why = match job {
                JobRef::Name(name) if *name == entry.name => {
                    format!("after goes round in a circle, as {job} names itself: take that out")
                }
                JobRef::Name(name) if lines.contains_key(name) => continue,
                _ => format!(
                    "after names {:.130}, which is no job of this file: add that job, or correct the name",
                    job.to_string()
                ),
            };
            return Err(file.error_at(entry.after_line, why));
        }
    }
    Ok(())
}
