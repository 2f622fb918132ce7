//! What `doctor` says of each client's registration.

use clap::{CommandFactory, ValueEnum};

use super::adapter::Adapter;
use super::arguments::{self, find_program, has_flag, is_this_program};
use super::claude_settings::ClaudeSettings;
use super::client::Client;
use super::file::ConfigFile;
use super::version;
use crate::cli::Cli;
use crate::cli::exit::{Failure, Outcome};
use crate::cli::settings::Settings;

/// What is well, or what is wrong and how to mend it.
type Finding = Result<String, String>;

/// The findings for each client that has a registration, or something wrong in its files.
pub fn check_registrations(settings: &Settings) -> Vec<(&'static str, Finding)> {
    let mut findings = Vec::new();
    for &client in Client::value_variants() {
        let found = match check(client, settings) {
            Ok(found) => found,
            Err(Failure::Error(error)) => vec![Err(error.message)],
            Err(Failure::ClosedPipe) => Vec::new(),
        };
        findings.extend(found.into_iter().map(|finding| (client.name(), finding)));
    }
    if findings.is_empty() {
        findings.push(("clients", Ok("none is registered: see `jobwarden setup --help`".into())));
    }
    findings
}

fn check(client: Client, settings: &Settings) -> Outcome<Vec<Finding>> {
    let mut findings = Vec::from_iter(registration(client, settings)?);
    if client == Client::Claude {
        findings.extend(ClaudeSettings::read()?.loopholes().into_iter().map(Err));
    }
    Ok(findings)
}

fn registration(client: Client, settings: &Settings) -> Outcome<Option<Finding>> {
    let files = client.read_files()?;
    let file = ConfigFile::in_force(&files);
    let adapter = Adapter::of(client)?;
    let installed = adapter.as_ref().filter(|adapter| adapter.is_installed());
    let mend = format!("run `jobwarden setup {}`", client.name());

    if let Some(place) = client.folder_registration(&files) {
        return Ok(Some(if file.entry.is_some() || installed.is_some() {
            Err(format!("in this folder, the entry in {place} overrides yours: remove it"))
        } else if adapter.is_some() {
            Err(format!(
                "the entry in {place} cannot be guarded, so its starts are refused unless it has --unguarded: remove it, and {mend}"
            ))
        } else {
            Ok(format!("registered for this folder only, in {place}"))
        }));
    }
    let (path, command, own_fault) = match (&file.entry, installed) {
        (None, None) => return Ok(None),
        (Some(entry), _) if entry.is_disabled() => {
            return Ok(Some(Err(format!("it is disabled in {}", file.path.display()))));
        }
        (Some(entry), _) => {
            let command = entry.command();
            let fault = match &adapter {
                Some(Adapter { kind, .. }) if installed.is_some() => {
                    Some(format!("there is an entry beside the {kind}"))
                }
                Some(Adapter { kind, .. }) if !has_flag(&command, "--unguarded") => Some(format!(
                    "the entry is from before the {kind} that guards jobs, so its starts are refused"
                )),
                _ if !has_flag(&command, "--client")
                    || client.updated(entry, &command) != *entry =>
                {
                    Some(format!("the settings that suit {} are missing", client.title()))
                }
                _ => None,
            };
            (&file.path, command, fault)
        }
        (None, Some(adapter)) => {
            let command = adapter.command();
            let fault = adapter.outdated(&command).first().map(|(path, _)| {
                format!("{} is missing or differs from this program's", path.display())
            });
            (&adapter.folder, command, fault)
        }
    };
    let path = path.display();
    if let Some(fault) = fault(&command, settings)?.or(own_fault) {
        return Ok(Some(Err(format!("in {path}, {fault}: {mend}"))));
    }
    let is_guarded = client != Client::Cursor && !has_flag(&command, "--unguarded");
    if is_guarded && let Some(obstacle) = obstacle(client)? {
        return Ok(Some(Err(obstacle)));
    }
    let mut state = vec![if is_guarded { "guarded" } else { "not guarded" }];
    state.extend(["--confine", "--wrap"].into_iter().filter(|flag| has_flag(&command, flag)));
    Ok(Some(Ok(format!("registered in {path} ({})", state.join(", ")))))
}

/// What in the client itself keeps a sound registration from running jobs.
fn obstacle(client: Client) -> Outcome<Option<String>> {
    let setting = match client {
        Client::Claude => ClaudeSettings::read()?.mod_is_off(),
        Client::Opencode if std::env::var("OPENCODE_PURE").is_ok_and(|it| it == "1" || it == "true") => {
            Some("OPENCODE_PURE is set, so the plugin is not loaded and there are no tools: unset it".into())
        }
        _ => None,
    };
    Ok(setting.or_else(|| version::too_old(client)).or_else(|| version::untried(client)))
}

/// The command is only read. Its program may be anything, so it is not run.
fn fault(command: &[String], settings: &Settings) -> Outcome<Option<String>> {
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
    let matches = match parser.try_get_matches_from(command) {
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
    let is_far = matches.contains_id("host") || matches.contains_id("via");
    let home = matches.get_one("home").cloned().map_or_else(arguments::usual_home, Ok)?;
    if !is_far && !settings.is_far() && home != arguments::home(settings)? {
        return Ok(Some(format!("the home is {}, where your `ls` does not look", home.display())));
    }
    Ok(None)
}
