//! What the kernel says that a job is doing, and the sentence for it.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A job that has written nothing for half of a wait is silent, within these bounds.
const SHORTEST_SILENCE: Duration = Duration::from_millis(250);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// What the most telling of a job's processes is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// The process.
    pub process: Named,
    /// What it is doing.
    pub doing: Doing,
}

/// A process, with the name of its program.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    /// Its id.
    pub pid: u32,
    /// The name.
    pub program: String,
}

/// What a process is doing, from the least telling to the most.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doing {
    /// It waits, and has this child.
    Child(Named),
    /// It waits on a socket that has no network address, and on nothing else.
    LocalSocket,
    /// It waits for a connection to this port.
    Listening(u16),
    /// All its threads wait for a lock in memory, with no time limit.
    ThreadLock,
    /// It waits on a socket with this peer.
    Socket(SocketAddr),
    /// It waits for a lock on a file.
    FileLock {
        /// The file.
        path: String,
        /// Who holds the lock, if that is known.
        holder: Option<Named>,
    },
    /// A signal such as STOP has suspended it.
    Stopped,
    /// It runs.
    Computing {
        /// For how long it is known to have run without a rest.
        nonstop: Duration,
    },
}

/// Whether a job that has written nothing for `silence` counts as silent after a wait of `limit`.
pub fn is_silent(silence: Duration, limit: Duration) -> bool {
    !limit.is_zero() && silence >= (limit / 2).clamp(SHORTEST_SILENCE, LONGEST_SILENCE)
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.40} (pid {})", self.program, self.pid)
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is ", self.process)?;
        match &self.doing {
            Doing::Child(child) => write!(f, "waiting on its child {child}"),
            Doing::LocalSocket => write!(f, "waiting on a local socket"),
            Doing::Listening(port) => write!(f, "waiting on a socket that listens on port {port}"),
            Doing::ThreadLock => write!(f, "waiting on a lock in every thread"),
            Doing::Socket(peer) => write!(f, "waiting on a socket to {peer}"),
            Doing::FileLock { path, holder } => {
                write!(f, "waiting on a lock on {path}")?;
                holder.iter().try_for_each(|holder| write!(f, ", which {holder} holds"))
            }
            Doing::Stopped => write!(f, "stopped by a signal, until it is sent CONT"),
            Doing::Computing { .. } => write!(f, "using the CPU"),
        }
    }
}
