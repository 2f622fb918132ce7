//! The command with which a client starts the server.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};
use jobwarden_core::shell::ShellKind;

use super::client::{Client, user_home};
use crate::cli::exit::{Failure, Outcome};
use crate::cli::settings::Settings;

/// The switches that are on for every client, unless their variable turns them off.
const SWITCHES: [&str; 1] = ["--login"];

/// Wakes an idle Codex. The message arrives as the user's words, so it holds nothing that a job or
/// the model wrote, not even the job's name.
const WAKE_CODEX: &str = "codex queue --thread \"$JOBWARDEN_ENDED_THREAD\" \
    --message \"jobwarden: job $JOBWARDEN_ENDED_JOB has ended ($JOBWARDEN_ENDED_STATUS).\"";

/// Cursor starts a user's servers in `~`, and replaces this with the folder that is open.
pub const CURSOR_FOLDER: &str = "${workspaceFolder}";

/// The global settings that the user gave, by flag or by variable, as they were typed. They are
/// read from clap's matches, so a new setting is passed on without being listed here.
#[derive(Debug)]
pub struct Given(Vec<(String, Typed)>);

#[derive(Debug)]
enum Typed {
    Switch(bool),
    Value(OsString),
}

impl Given {
    pub fn of(matches: &ArgMatches) -> Self {
        let mut given = Vec::new();
        for setting in Settings::augment_args(Command::new("settings")).get_arguments() {
            let (id, Some(long)) = (setting.get_id().as_str(), setting.get_long()) else {
                continue;
            };
            if matches!(matches.value_source(id), None | Some(ValueSource::DefaultValue)) {
                continue;
            }
            let flag = format!("--{long}");
            if let Ok(Some(&is_on)) = matches.try_get_one::<bool>(id) {
                given.push((flag, Typed::Switch(is_on)));
            } else {
                let values = matches.get_raw(id).into_iter().flatten();
                given.extend(values.map(|value| (flag.clone(), Typed::Value(value.into()))));
            }
        }
        Self(given)
    }
}

/// The program and its arguments.
pub fn server_command(client: Client, given: &Given, settings: &Settings) -> Outcome<Vec<String>> {
    let mut words = vec![text(this_program()?)?];
    words.extend(["mcp", "--client", client.name()].map(String::from));
    let is_given = |name: &str| given.0.iter().any(|(flag, _)| flag == name);
    words.extend(SWITCHES.into_iter().filter(|switch| !is_given(switch)).map(String::from));

    let is_here = !settings.is_far();
    for (flag, typed) in &given.0 {
        match typed {
            Typed::Switch(true) => words.push(flag.clone()),
            Typed::Switch(false) if flag == "--redact" && !is_given("--no-redact") => {
                words.push("--no-redact".into());
            }
            Typed::Switch(false) => {}
            Typed::Value(_) if flag == "--home" && is_here => {}
            Typed::Value(value) => {
                let mut value = text(value)?;
                let is_relative = !value.starts_with(['~', '$']) && !Path::new(&value).has_root();
                if flag == "--confine" && client == Client::Cursor && is_here && is_relative {
                    value = format!("{CURSOR_FOLDER}/{value}");
                }
                if value.starts_with('-') {
                    words.push(format!("{flag}={value}"));
                } else {
                    words.extend([flag.clone(), value]);
                }
            }
        }
    }
    // A client may lack the variables that moved the home, and `ls` would not find its jobs.
    if is_here && home(settings)? != usual_home()? {
        words.extend(["--home".into(), text(home(settings)?)?]);
    }
    match client {
        // The script runs where the job does, and Codex is here.
        Client::Codex if is_here && !is_given("--on-end") => {
            let script =
                match jobwarden::usual_shell().map(|shell| ShellKind::of(shell.as_os_str())) {
                    Some(ShellKind::PowerShell) => WAKE_CODEX.replace('$', "$env:"),
                    _ => WAKE_CODEX.into(),
                };
            words.extend(["--on-end".into(), script])
        }
        Client::Cursor if is_here => words.extend(["--cwd", CURSOR_FOLDER].map(String::from)),
        _ => {}
    }
    Ok(words)
}

/// Where this user's `jobwarden ls` looks.
pub fn home(settings: &Settings) -> Outcome<PathBuf> {
    std::path::absolute(settings.config().home).map_err(Failure::of("the home cannot be found"))
}

/// The home of a server that gets no flag or variable for it.
pub fn usual_home() -> Outcome<PathBuf> {
    let state = if cfg!(windows) { r"AppData\Local" } else { ".local/state" };
    Ok(user_home()?.join(state).join("jobwarden"))
}

/// A full path, as a client on the desktop has a short `PATH`. A link in `PATH` is preferred to its
/// target, which a package manager moves with each version.
fn this_program() -> Outcome<PathBuf> {
    let running = std::env::current_exe().map_err(Failure::of("jobwarden cannot find itself"))?;
    Ok(find_program("jobwarden").filter(|found| is_this_program(found)).unwrap_or(running))
}

pub fn is_this_program(path: &Path) -> bool {
    let running = std::env::current_exe().and_then(std::fs::canonicalize);
    running.is_ok_and(|running| path.canonicalize().is_ok_and(|path| path == running))
}

/// The executable file that a name in `PATH`, or a full path, stands for.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&path).map(|folder| folder.join(name));
    files.filter(|file| file.is_absolute()).find_map(executable)
}

#[cfg(unix)]
fn executable(file: PathBuf) -> Option<PathBuf> {
    let may_run = rustix::fs::access(&file, rustix::fs::Access::EXEC_OK).is_ok();
    (may_run && file.is_file()).then_some(file)
}

/// npm installs a program as `NAME.cmd`, beside a `NAME` that only bash can run.
#[cfg(windows)]
fn executable(file: PathBuf) -> Option<PathBuf> {
    let extended = ["exe", "cmd"].map(|extension| file.with_added_extension(extension));
    let whole = file.extension().is_some().then_some(file);
    whole.into_iter().chain(extended).find(|file| file.is_file())
}

pub fn has_flag(command: &[String], flag: &str) -> bool {
    place_of(command, flag).is_some()
}

fn place_of(command: &[String], flag: &str) -> Option<usize> {
    command.iter().position(|word| word.split('=').next() == Some(flag))
}

/// The value of a flag that takes one.
pub fn value_of<'a>(command: &'a [String], flag: &str) -> Option<&'a str> {
    let at = place_of(command, flag)?;
    command[at].split_once('=').map(|(_, value)| value).or(command.get(at + 1).map(String::as_str))
}

/// As it would be typed in a shell.
pub fn shown(command: &[String]) -> String {
    shlex::try_join(command.iter().map(String::as_str)).unwrap_or_else(|_| command.join(" "))
}

fn text(value: impl Into<OsString>) -> Outcome<String> {
    value.into().into_string().map_err(|value| {
        Failure::usage(format!("{value:?} is not UTF-8, so a client's file cannot hold it"))
    })
}
