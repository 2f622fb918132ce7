//! What `doctor` says of each client's registration.

use clap::{CommandFactory, ValueEnum};

use super::arguments::{self, find_program, has_flag, is_this_program};
use super::client::Client;
use super::entry::Entry;
use super::file::ConfigFile;
use crate::cli::Cli;
use crate::cli::exit::{Failure, Outcome};
use crate::cli::settings::Settings;

/// What is well, or what is wrong and how to mend it.
type Finding = Result<String, String>;

/// A finding for each client that has a registration or a file that cannot be read.
pub fn check_registrations(settings: &Settings) -> Vec<(&'static str, Finding)> {
    let mut findings = Vec::new();
    for &client in Client::value_variants() {
        match check(client, settings) {
            Ok(Some(finding)) => findings.push((client.name(), finding)),
            Err(Failure::Error(error)) => findings.push((client.name(), Err(error.message))),
            Ok(None) | Err(Failure::ClosedPipe) => {}
        }
    }
    if findings.is_empty() {
        findings.push(("clients", Ok("none is registered: see `jobwarden setup --help`".into())));
    }
    findings
}

fn check(client: Client, settings: &Settings) -> Outcome<Option<Finding>> {
    let files = client.read_files()?;
    let file = ConfigFile::in_force(&files);
    let (path, mend) = (file.path.display(), format!("run `jobwarden setup {}`", client.name()));
    Ok(Some(match (&file.entry, client.folder_registration(&files)) {
        (None, None) => return Ok(None),
        (None, Some(place)) => Ok(format!("registered for this folder only, in {place}")),
        (Some(_), Some(place)) => {
            Err(format!("in this folder, the entry in {place} overrides yours"))
        }
        (Some(entry), None) if entry.is_disabled() => Err(format!("it is disabled in {path}")),
        (Some(entry), None) => match fault(client, entry, settings)? {
            Some(fault) => Err(format!("in {path}, {fault}: {mend}")),
            None => {
                let command = entry.command();
                let limits = ["--confine", "--wrap"].into_iter();
                let limits: Vec<_> = limits.filter(|flag| has_flag(&command, flag)).collect();
                let limits = if limits.is_empty() {
                    "no --confine or --wrap".into()
                } else {
                    limits.join(" and ")
                };
                Ok(format!("registered in {path}, with {limits}"))
            }
        },
    }))
}

/// The entry is only read. Its program may be anything, so it is not run.
fn fault(client: Client, entry: &Entry, settings: &Settings) -> Outcome<Option<String>> {
    let command = entry.command();
    let Some(program) = command.first() else { return Ok(Some("there is no command".into())) };
    match find_program(program) {
        None => return Ok(Some(format!("the program {program} is not there"))),
        Some(found) if !is_this_program(&found) => {
            return Ok(Some(format!("the program is {}, not this one", found.display())));
        }
        Some(_) => {}
    }
    // The server will not have this shell's variables.
    let parser = Cli::command().mut_args(|flag| flag.env(None));
    let matches = match parser.try_get_matches_from(&command) {
        Ok(matches) => matches,
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Ok(Some(format!("the arguments are wrong ({cause})")));
        }
    };
    if matches.subcommand_name() != Some("mcp") {
        return Ok(Some("the command is not `jobwarden mcp`".into()));
    }
    if !has_flag(&command, "--client") || entry.merged(client.entry(&command)) != *entry {
        return Ok(Some(format!("the settings that suit {} are missing", client.title())));
    }
    let is_far = matches.contains_id("host") || matches.contains_id("via");
    let home = matches.get_one("home").cloned().map_or_else(arguments::usual_home, Ok)?;
    if !is_far && !settings.is_far() && home != arguments::home(settings)? {
        return Ok(Some(format!("the home is {}, where your `ls` does not look", home.display())));
    }
    Ok(None)
}
