//! What a registered server will do, as its flags and its entry's variables tell.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap::builder::{FalseyValueParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches};

use super::arguments::{CURSOR_FOLDER, find_program, has_flag};
use super::client::user_home;
use super::entry::Entry;
use crate::cli::settings::Settings;
use crate::cli::{Cli, Command};

/// The entry's command, with a flag for each setting that only one of its variables gives.
pub fn command_in_effect(entry: &Entry) -> Vec<String> {
    let (mut command, cli) = (entry.command(), Cli::command());
    let of_mcp = cli.find_subcommand("mcp").into_iter().flat_map(clap::Command::get_arguments);
    for setting in cli.get_arguments().chain(of_mcp) {
        let name = setting.get_env().and_then(OsStr::to_str);
        let (Some(long), Some(name)) = (setting.get_long(), name) else { continue };
        // The value of a variable that Codex passes on is not known, so the worst is assumed.
        let assumed = (long == "unguarded" && entry.passes_on(name)).then_some("true");
        let flag = format!("--{long}");
        match entry.variable(name).or(assumed) {
            _ if has_flag(&command, &flag) => {}
            Some(value) if setting.get_action().takes_values() => {
                command.push(format!("{flag}={value}"));
            }
            Some(value) if is_true(value) => command.push(flag),
            _ => {}
        }
    }
    command
}

pub fn is_unguarded(entry: &Entry) -> bool {
    has_flag(&command_in_effect(entry), "--unguarded")
}

/// Whether a switch with this value may be on.
pub fn is_true(value: &str) -> bool {
    let parsed = FalseyValueParser::new().parse_ref(&clap::Command::new(""), None, value.as_ref());
    parsed.unwrap_or(true)
}

/// The settings of a server with this command, or why it would not start. Nothing is run.
pub fn settings_of(command: &[String]) -> Result<Settings, String> {
    // The server will not have this shell's variables.
    let parser = Cli::command()
        .mut_args(|flag| flag.env(None))
        .mut_subcommand("mcp", |mcp| mcp.mut_args(|flag| flag.env(None)));
    let parsed = parser.try_get_matches_from(command).and_then(|it| Cli::from_arg_matches(&it));
    let Cli { command, settings } = parsed.map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
        format!("the settings are wrong ({cause})")
    })?;
    if !matches!(command, Command::Mcp(_)) {
        return Err("the command is not `jobwarden mcp`".into());
    }
    settings.validate().map_err(|error| format!("the settings are wrong ({})", error.message))?;
    Ok(settings)
}

/// Why a server with these settings could start no job from this folder.
pub fn lack(settings: &Settings) -> Option<String> {
    let absent = |flag: &str, what: &Path| {
        format!("no job can start, as {}, which {flag} needs, is not there", what.display())
    };
    let absent_program = |flag: &str, program: &str| {
        let path = Path::new(program);
        let place = if path.components().count() > 1 { located(path)? } else { path.into() };
        find_program(place.to_str()?).is_none().then(|| absent(flag, path))
    };
    if settings.is_far() {
        return absent_program("--via", settings.via.as_ref()?.0.first()?);
    }
    if !cfg!(target_os = "linux") && !settings.confine.is_empty() {
        return Some("no job can start, as --confine needs Linux".into());
    }
    let wrapper = settings.wrap.as_ref().and_then(|words| words.0.first());
    // Windows also looks for its shells outside `PATH`.
    let shell = settings.shell.as_deref().and_then(Path::to_str).filter(|_| cfg!(unix));
    let mut folders = settings.confine.iter().filter_map(|folder| located(folder));
    let folder = folders.find(|folder| !folder.exists());
    folder
        .map(|folder| absent("--confine", &folder))
        .or_else(|| absent_program("--wrap", wrapper?))
        .or_else(|| absent_program("--shell", shell?))
}

/// The full path for a client in this folder, or `None` if the client fills in a part of it.
fn located(path: &Path) -> Option<PathBuf> {
    let path = path.strip_prefix(CURSOR_FOLDER).unwrap_or(path);
    match path.strip_prefix("~") {
        _ if path.to_string_lossy().contains('$') => None,
        Ok(rest) => Some(user_home().ok()?.join(rest)),
        Err(_) => Some(std::env::current_dir().ok()?.join(path)),
    }
}
