//! Starts a server that outlives its starter.

use std::ffi::OsString;
use std::io;

use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW};

use super::command::CommandLine;
use super::socket::ReadHalf;
use super::spawn::{Spawn, Streams};
use super::{pipe, system_dir};
use crate::link::Said;

/// The variable that tells a server that it could not leave its launcher's job object.
const TIED: &str = "JOBWARDEN_TIED_TO_LAUNCHER";

/// Starts a program, and gives its stdout and stderr. This blocks.
///
/// It gets a console of its own, so closing the starter's does not reach it. It leaves the
/// starter's job object if that allows it, and otherwise [ends with that job](is_tied_to_launcher).
pub fn detach(argv: &[OsString], env: Vec<(OsString, OsString)>) -> io::Result<Said> {
    let (command, (said, output)) = (CommandLine::of_own(argv)?, pipe::from_child()?);
    let tied_env = [&env[..], &[(TIED.into(), "1".into())]].concat();
    let mut spawn = Spawn {
        command: &command,
        env: Some(&env),
        // A directory that a process is in cannot be deleted.
        cwd: Some(&system_dir()),
        streams: Streams::Handles([pipe::no_input()?, output.try_clone()?, output]),
        job: None,
        flags: CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB,
    };
    if spawn.start().is_err() {
        (spawn.env, spawn.flags) = (Some(&tied_env[..]), CREATE_NO_WINDOW);
        spawn.start()?;
    }
    Ok(Box::new(ReadHalf::new(said)))
}

/// Whether this is a detached server that ends with its launcher's job object all the same.
pub fn is_tied_to_launcher() -> bool {
    std::env::var_os(TIED).is_some()
}
