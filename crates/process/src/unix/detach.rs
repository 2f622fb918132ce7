//! Starts a process that outlives its starter: a server, or the watchdog.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use jobwarden_core::Containment;
use tokio::net::unix::pipe::Receiver;

use super::{Child, Spawn, SpawnError, tag};
use crate::link::Said;

/// Starts a program, and gives its stdout and stderr. This blocks, on a pool thread of the runtime.
///
/// The shell is the middle of a double fork: the server is nobody's child, leads no session, and
/// has no job's tag, so neither a terminal nor an outer jobwarden can reach it.
pub fn detach(argv: &[OsString], env: Vec<(OsString, OsString)>) -> io::Result<Said> {
    check_for_shell()?;
    let env = env.into_iter().map(|(name, value)| [name, value].join(OsStr::new("=")));
    let argv = [&["sh", "-c", "\"$@\" &", "sh"].map(OsString::from), argv].concat();
    let ((ours, theirs), null) = (super::pipe()?, File::open("/dev/null")?);
    let stdio = [null.as_fd(), theirs.as_fd(), theirs.as_fd()];
    let mark = (super::containment() == Containment::Tag).then_some(tag::LET_GO);
    double_fork(&argv, &env.collect::<Vec<_>>(), stdio, mark, Some(0o077))?;
    Ok(Box::new(Receiver::from_owned_fd(ours)?))
}

/// Names what [`double_fork`] needs and a container's image may lack. The shell's own failure
/// would not tell.
pub(super) fn check_for_shell() -> io::Result<()> {
    let needs = [("/bin/sh", "add a shell, such as dash"), ("/dev/null", "mount a /dev")];
    match needs.iter().find(|(path, _)| matches!(std::fs::exists(path), Ok(false))) {
        Some((path, cure)) => Err(io::Error::other(format!("this system has no {path}: {cure}"))),
        None => Ok(()),
    }
}

/// Runs `/bin/sh` with a script that forks and exits, and gives that shell once it has. This blocks.
pub(super) fn double_fork(
    argv: &[impl AsRef<OsStr>],
    env: &[impl AsRef<OsStr>],
    stdio: [BorrowedFd<'_>; 3],
    tag: Option<u64>,
    umask: Option<u32>,
) -> io::Result<Child> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let spawn = Spawn {
        programs: vec![c"/bin/sh".into()],
        argv: argv.iter().map(|word| c_string(word.as_ref())).collect::<Result<_, _>>()?,
        env: env.iter().map(|pair| c_string(pair.as_ref())).collect::<Result<_, _>>()?,
        cwd: Some(c"/".into()),
        stdio,
        terminal: false,
        tag,
        umask,
        rules: &[],
    };
    super::without_adopting(|| super::spawn(&spawn).inspect(Child::block_until_exit))
        .map_err(|SpawnError(_, error)| error)
}
