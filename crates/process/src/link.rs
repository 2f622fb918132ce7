//! What a link to a session in another process needs of the system.
//!
//! A [`Socket`] is a Unix socket, or on Windows a named pipe. A [`Carrier`] is a command, such as
//! ssh, whose stdio leads to a server. [`detach`] starts a server that outlives its starter.

use std::ffi::OsString;
use std::time::Duration;

use jobwarden_core::Exit;
use tokio::io::AsyncRead;

pub use crate::system::carrier::{Carrier, TerminalLoan};
pub use crate::system::detach::detach;
pub use crate::system::socket::{
    ReadHalf, Socket, SocketFile, SocketListener, WriteHalf, connect, how_to_end, how_to_wake,
    lock_holder, peer_pid, shut_down, stranger, terminate,
};

/// The file in a session's directory that is its socket, or on Windows names its pipe.
pub const SOCKET_FILE: &str = "socket";
/// How long a carrier has to end by itself once its stdin is closed. It is longer than the usual
/// grace of the jobs that it may be ending.
pub(crate) const CARRIER_GRACE: Duration = Duration::from_secs(5);

/// What a program says outside the protocol.
pub type Said = Box<dyn AsyncRead + Send + Unpin>;

/// The carrier to start.
pub struct CarrierSpec {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// It is ssh, whose children may carry the user's other connections.
    pub is_ssh: bool,
    /// It may use this process's terminal to log in.
    pub may_prompt: bool,
}

/// This process's ends of a carrier's stdio.
pub struct CarrierStreams {
    /// Its stdin.
    pub input: WriteHalf,
    /// Its stdout.
    pub output: ReadHalf,
    /// Its stderr.
    pub errors: Said,
}

/// Whether a carrier has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CarrierState {
    /// It runs.
    Running,
    /// It has.
    Ended(Exit),
    /// It is stopped, or the host has reaped it.
    Unknown,
}

/// How a carrier's login is going.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Login {
    /// No person is involved.
    Unattended,
    /// A person may be typing, so it can take any time.
    HasTerminal,
    /// It has asked for the terminal, and cannot have it.
    NeedsTerminal,
}
