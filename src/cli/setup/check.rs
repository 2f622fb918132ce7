//! What `doctor` says of each client's registration.

use clap::ValueEnum;
use jobwarden::tools::mcp;

use super::adapter::Adapter;
use super::arguments::{self, find_program, has_flag, is_this_program};
use super::claude_settings::ClaudeSettings;
use super::client::Client;
use super::entry::Entry;
use super::file::ConfigFile;
use super::{server, version};
use crate::cli::exit::{Failure, Outcome};
use crate::cli::settings::Settings;

const UNGUARDED: &str = "JOBWARDEN_UNGUARDED";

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
            let command = server::command_in_effect(entry);
            let fault = match &adapter {
                Some(Adapter { kind, .. }) if installed.is_some() => {
                    Some(format!("there is an entry beside the {kind}"))
                }
                Some(Adapter { kind, .. }) if !has_flag(&command, "--unguarded") => Some(format!(
                    "the entry is from before the {kind} that guards jobs, so its starts are refused"
                )),
                _ if entry.is_approved() && has_flag(&command, "--unguarded") => Some(
                    "the tools are approved and unguarded, so every command runs without a question"
                        .into(),
                ),
                _ if !has_flag(&command, "--client")
                    || client.updated(entry, &entry.command()) != *entry =>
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
    let found = match server_settings(&command) {
        Ok(its) => other_home(&its, settings)?.or(own_fault).or_else(|| server::lack(&its)),
        Err(fault) => Some(fault),
    };
    if let Some(fault) = found {
        let (own, _) = file.entry.as_ref().map(Entry::variables).unwrap_or_default();
        let first = match own.join(", ") {
            names if names.is_empty() => names,
            names => format!("look at {names} in the entry, or "),
        };
        return Ok(Some(Err(format!("in {path}, {fault}: {first}{mend}"))));
    }
    let is_guarded = client != Client::Cursor && !has_flag(&command, "--unguarded");
    if is_guarded {
        let version = || version::too_old(client).or_else(|| version::untried(client));
        if let Some(obstacle) = hindrance(client)?.or_else(version) {
            return Ok(Some(Err(obstacle)));
        }
        // Codex withholds the variable, and an adapter's calls are judged in any case.
        if client == Client::Gemini && inherits_unguarded(file) {
            return Ok(Some(Err(format!(
                "{UNGUARDED} is set here, so Gemini CLI passes it on and jobs are not guarded: unset it"
            ))));
        }
    }
    let mut state = vec![if is_guarded { "guarded" } else { "not guarded" }];
    state.extend(["--confine", "--wrap"].into_iter().filter(|flag| has_flag(&command, flag)));
    Ok(Some(Ok(format!("registered in {path} ({})", state.join(", ")))))
}

fn inherits_unguarded(file: &ConfigFile) -> bool {
    let is_its_own = file.entry.as_ref().is_some_and(|entry| entry.variable(UNGUARDED).is_some());
    !is_its_own && std::env::var(UNGUARDED).is_ok_and(|value| server::is_true(&value))
}

/// What in the client's settings keeps a sound, guarded registration from running jobs.
pub fn hindrance(client: Client) -> Outcome<Option<String>> {
    Ok(match client {
        Client::Claude => ClaudeSettings::read()?.mod_is_off(),
        Client::Gemini => mcp::check_gemini().err().map(|cause| {
            format!(
                "starts are refused in this folder, as Gemini CLI cannot apply the limits of its \
                 own shell to a job ({cause}): to give them up, run `jobwarden setup gemini --unguarded`"
            )
        }),
        Client::Opencode if std::env::var("OPENCODE_PURE").is_ok_and(|it| it == "1" || it == "true") => {
            Some("OPENCODE_PURE is set, so the plugin is not loaded and there are no tools: unset it".into())
        }
        _ => None,
    })
}

/// The command is only read. Its program may be anything, so it is not run.
fn server_settings(command: &[String]) -> Result<Settings, String> {
    let program = command.first().ok_or("there is no command")?;
    let found = find_program(program).ok_or(format!("the program {program} is not there"))?;
    if !is_this_program(&found) {
        return Err(format!("the program is {}, not this one", found.display()));
    }
    server::settings_of(command)
}

fn other_home(server: &Settings, own: &Settings) -> Outcome<Option<String>> {
    let home = server.home.clone().map_or_else(arguments::usual_home, Ok)?;
    let differs = !server.is_far() && !own.is_far() && home != arguments::home(own)?;
    Ok(differs.then(|| format!("the home is {}, where your `ls` does not look", home.display())))
}
