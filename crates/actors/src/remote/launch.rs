//! Starts a session's detached server, once, however many clients want it.

use std::ffi::{OsStr, OsString};
use std::fs::TryLockError;
use std::io;
use std::path::Path;

use jobwarden_core::protocol::handshake::Hello;
use jobwarden_core::{Error, ErrorKind, Result};
use jobwarden_process::link::detach;
use jobwarden_process::pool::blocking;
use jobwarden_store::Store;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::Instant;

use super::frame::Channel;
use super::holder::{HANDOVER_PATIENCE, HANDOVER_PAUSE, unreachable};
use super::link::Link;
use super::socket::Address;
use crate::Config;
use crate::undo::Undo;

const MOST_SAID: u64 = 64 << 10;
const READY: &[u8] = b"ready";
const FAILED: &[u8] = b"failed";

/// A channel to the session's server, which this starts if there is none.
pub(super) async fn dial_or_launch(
    address: &Address,
    program: &Path,
    config: &Config,
    hello: &Hello,
) -> Result<Channel> {
    let (deadline, mut launch_lock) = (Instant::now() + HANDOVER_PATIENCE, None);
    loop {
        if let Some(channel) = address.dial(hello).await? {
            return Ok(channel);
        }
        if Instant::now() >= deadline {
            return Err(unreachable(address, config).await);
        }
        if launch_lock.is_none() {
            // Whoever had the lock before may have just started one, so dial again first.
            launch_lock = lock_launch(address).map_err(|error| address.unusable(&error))?;
            if launch_lock.is_none() {
                tokio::time::sleep(HANDOVER_PAUSE).await;
            }
            continue;
        }
        match tokio::time::timeout(HANDOVER_PATIENCE, launch(address, program, config)).await {
            Ok(Err(error)) if error.kind == ErrorKind::NameInUse => {}
            Ok(launched) => launched?,
            Err(_) => return Err(failed(address, program, "it did not get ready in time")),
        }
    }
}

/// The right to start a server. The session's own lock already allows only one to serve; this keeps
/// a crowd of clients from starting a crowd of losers, of which a late one could follow a `stop`.
fn lock_launch(address: &Address) -> io::Result<Option<Undo>> {
    let file = Store::open_private(&address.directory.join("launch"))?;
    match file.try_lock() {
        // A child between fork and exec would keep a closed file locked.
        Ok(()) => Ok(Some(Undo::new(move || _ = file.unlock()))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Link {
    /// What a detached server writes to its stdout for the client that launched it: the line
    /// `ready`, or the line `failed` and then its error.
    #[doc(hidden)]
    pub fn launch_outcome(outcome: Result<(), &Error>) -> Vec<u8> {
        match outcome {
            Ok(()) => [READY, b"\n"].concat(),
            Err(error) => {
                [FAILED, b"\n", &rmp_serde::to_vec_named(error).unwrap_or_default()].concat()
            }
        }
    }
}

/// Starts the server, and waits for its [outcome](Link::launch_outcome).
async fn launch(address: &Address, program: &Path, config: &Config) -> Result<()> {
    let argv = arguments(address, program, config);
    let fail = |error: io::Error| failed(address, program, &error.to_string());
    let output = blocking(move || detach(&argv, environment())).await?.map_err(fail)?;
    let (mut output, mut said) = (BufReader::new(output.take(MOST_SAID)), Vec::new());
    while let Ok(Some(line)) = (&mut output).split(b'\n').next_segment().await {
        if line == READY {
            return Ok(());
        }
        if line == FAILED {
            let mut rest = Vec::new();
            output.read_to_end(&mut rest).await.map_err(fail)?;
            if let Ok(error) = rmp_serde::from_slice(&rest) {
                return Err(error);
            }
        }
        said.push(String::from_utf8_lossy(&line).into_owned());
    }
    Err(failed(address, program, &format!("it ended, saying {:?}", said.join("\n"))))
}

fn failed(address: &Address, program: &Path, cause: &str) -> Error {
    ErrorKind::SpawnFailed.error(format!(
        "{program:?} could not serve the session {}: {cause:.2000}; check that it is jobwarden, \
         and try `jobwarden serve`",
        address.name
    ))
}

/// Timeouts, waits and the environment policy are each client's own, and travel with its calls.
fn arguments(address: &Address, program: &Path, config: &Config) -> Vec<OsString> {
    // The server leaves this directory. A bare name is looked up in PATH.
    let has_directory = program.to_string_lossy().contains(std::path::is_separator);
    let absolute = std::path::absolute(program).ok().filter(|_| has_directory);
    let flags = [
        format!("--session={}", address.name),
        format!("--max-jobs={}", config.max_jobs),
        format!("--max-log-bytes={}", config.max_log_bytes),
        format!("--max-store-bytes={}", config.max_store_bytes),
        format!("--keep={}ms", config.keep.as_millis().min(u64::MAX.into())),
    ];
    let mut argv: Vec<OsString> = vec![absolute.unwrap_or_else(|| program.into()).into()];
    argv.extend(["serve", "--detached", "--home"].map(OsString::from));
    argv.push(address.home.clone().into());
    argv.extend(flags.map(OsString::from));
    argv.extend(config.max_heavy.map(|places| format!("--max-heavy={places}").into()));
    argv
}

/// This process's variables, less the settings that are one client's own.
fn environment() -> Vec<(OsString, OsString)> {
    let is_kept = |name: &OsStr| {
        !name.as_encoded_bytes().starts_with(b"JOBWARDEN_")
            || name == "JOBWARDEN_LOG"
            || name == "JOBWARDEN_IDLE"
    };
    std::env::vars_os().filter(|(name, _)| is_kept(name)).collect()
}
