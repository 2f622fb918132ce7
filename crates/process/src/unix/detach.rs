//! Starts a server that outlives its starter.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use jobwarden_core::Containment;
use tokio::net::unix::pipe::Receiver;

use super::{Spawn, SpawnError, tag};
use crate::link::Said;

/// Starts a program, and gives its stdout and stderr. This blocks, on a pool thread of the runtime.
///
/// The shell is the middle of a double fork: the server is nobody's child, leads no session, and
/// has no job's tag, so neither a terminal nor an outer jobwarden can reach it.
pub fn detach(argv: &[OsString], env: Vec<(OsString, OsString)>) -> io::Result<Said> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).map_err(io::Error::from);
    let env = env.into_iter().map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))));
    let shell = ["sh", "-c", "\"$@\" &", "sh"].map(OsString::from);
    let ((ours, theirs), null) = (super::pipe()?, File::open("/dev/null")?);
    let spawn = Spawn {
        programs: vec![c"/bin/sh".into()],
        argv: shell.iter().chain(argv).map(|word| c_string(word)).collect::<io::Result<_>>()?,
        env: env.collect::<io::Result<_>>()?,
        cwd: Some(c"/".into()),
        stdio: [null.as_fd(), theirs.as_fd(), theirs.as_fd()],
        terminal: false,
        tag: (super::containment() == Containment::Tag).then_some(tag::LET_GO),
        umask: Some(0o077),
        rules: &[],
    };
    super::without_adopting(|| super::spawn(&spawn).map(|middle| middle.block_until_exit()))
        .map_err(
            |(SpawnError::Process(e) | SpawnError::Directory(e) | SpawnError::Program(e))| e,
        )?;
    Ok(Box::new(Receiver::from_owned_fd(ours)?))
}
