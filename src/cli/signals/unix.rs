//! Unix signals.

use std::io;

use jobwarden::Signal;
use tokio::signal::unix::{self, SignalKind};

pub type Listener = unix::Signal;

pub fn listen(signal: Signal) -> io::Result<Option<Listener>> {
    if signal == Signal::Hup && is_ignored(signal) == Some(true) {
        return Ok(None);
    }
    unix::signal(SignalKind::from_raw(signal.number().into())).map(Some)
}

/// A parent that ignores SIGCHLD hands that down, and the kernel then throws away the exit status
/// of every child. Any handler undoes it.
pub fn prepare_for_children() -> io::Result<()> {
    if is_ignored(Signal::Chld) != Some(false) {
        listen(Signal::Chld)?;
    }
    Ok(())
}

/// `None` where there is no `/proc` to ask.
fn is_ignored(signal: Signal) -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? >> (signal.number() - 1) & 1 == 1)
}
