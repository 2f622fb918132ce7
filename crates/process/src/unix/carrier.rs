//! The command, such as ssh, that carries a link: its process group, and its use of the terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use command_group::{CommandGroup, GroupChild, Signal, UnixChildExt};
use jobwarden_core::Exit;
use rustix::process::{Pid, WaitIdOptions};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;

use super::child::{exit_in, peek};
use crate::link::{CarrierSpec, CarrierState, CarrierStreams, Login};

/// How long a command has to end by itself once its stdin is closed, and then after TERM.
const GRACES: [Duration; 2] = [crate::link::CARRIER_GRACE, Duration::from_secs(2)];

/// Dropping it ends the command, and the rest of its process group unless that may be a tunnel.
///
/// With `ControlPersist`, ssh's master leaves the group, but its `ProxyJump` or `ProxyCommand` stays,
/// and carries the user's other connections. ssh itself ends a proxy that nobody else needs.
#[derive(Debug)]
pub struct Carrier {
    child: Option<GroupChild>,
    pid: u32,
    is_open: bool,
    is_ssh: bool,
    may_prompt: bool,
}

/// This process's terminal, if a command has been lent it. Dropping this takes it back.
#[derive(Debug, Default)]
pub struct TerminalLoan(Option<LentTerminal>);

impl Carrier {
    /// Starts it. This blocks, and must be called on a pool thread of the runtime.
    pub fn spawn(spec: CarrierSpec) -> io::Result<(Self, CarrierStreams)> {
        // Sockets, unlike pipes, can be written without the risk of a SIGPIPE for the host.
        let pair = || {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            io::Result::Ok((UnixStream::from_std(ours)?, Stdio::from(OwnedFd::from(theirs))))
        };
        let ((input, stdin), (output, stdout)) = (pair()?, pair()?);
        let (errors, stderr) = super::pipe()?;
        let errors = Box::new(Receiver::from_owned_fd(errors)?);
        let CarrierSpec { argv, is_ssh, may_prompt } = spec;
        let mut argv = argv.into_iter();
        let mut command = Command::new(argv.next().unwrap_or_default());
        let child = command.args(argv).stdin(stdin).stdout(stdout).stderr(stderr).group_spawn()?;
        let (input, output) = (input.into_split().1, output.into_split().0);
        let carrier =
            Self { pid: child.id(), child: Some(child), is_open: false, is_ssh, may_prompt };
        Ok((carrier, CarrierStreams { input, output, errors }))
    }

    /// From now on it may be ending a session when it is dropped, and is given time for that.
    pub fn note_open(&mut self) {
        self.is_open = true;
    }

    /// Whether it has ended.
    pub fn state(&self) -> CarrierState {
        match child_state(self.pid) {
            ChildState::Running => CarrierState::Running,
            ChildState::Ended(exit) => CarrierState::Ended(exit),
            _ => CarrierState::Unknown,
        }
    }

    /// Lends it the terminal if it has asked for that. There is no event, so call this often.
    pub fn attend_login(&self, TerminalLoan(lent): &mut TerminalLoan) -> Login {
        let state = child_state(self.pid);
        if state == ChildState::WantsTerminal && lent.is_none() {
            *lent = self.may_prompt.then(|| LentTerminal::to(self.pid)).flatten();
            if lent.is_none() {
                return Login::NeedsTerminal;
            }
        }
        let (Some(_), Some(child)) = (lent, &self.child) else { return Login::Unattended };
        if matches!(state, ChildState::WantsTerminal | ChildState::Stopped) {
            let _ = child.signal(Signal::SIGCONT);
        }
        Login::HasTerminal
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        let (pid, is_open) = (self.pid, self.is_open);
        let has_ended = matches!(child_state(pid), ChildState::Ended(_));
        let spares_group = self.is_ssh && (is_open || has_ended);
        // An unreaped leader keeps the group's id from being reused.
        let signal = move |child: &mut GroupChild, signals: &[Signal]| {
            for signal in signals {
                let _ = match child_state(pid) {
                    ChildState::Reaped => return,
                    _ if spares_group => child.inner().signal(*signal),
                    _ => child.signal(*signal),
                };
            }
        };
        let wait = move |grace| {
            let began = std::time::Instant::now();
            while child_state(pid) == ChildState::Running && began.elapsed() < grace {
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        // At once, since the host may be about to exit, and one in a queue does not read its stdin.
        if !is_open {
            signal(&mut child, &[Signal::SIGTERM, Signal::SIGCONT]);
        }
        let _ = std::thread::Builder::new().name("jobwarden-link".into()).spawn(move || {
            if is_open {
                wait(GRACES[0]);
                // A wrapper of ssh cannot be known by its name, only by its orderly end.
                if child_state(pid) == ChildState::Ended(Exit::Code(0)) {
                    return drop(child.inner().wait());
                }
                signal(&mut child, &[Signal::SIGTERM, Signal::SIGCONT]);
            }
            wait(GRACES[1]);
            signal(&mut child, &[Signal::SIGKILL]);
            let _ = child.inner().wait();
        });
    }
}

/// What a child does. Asking leaves it unreaped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ChildState {
    Running,
    /// It touched the terminal from the background, and the kernel stopped it.
    WantsTerminal,
    /// Something else stopped it.
    Stopped,
    Ended(Exit),
    /// The host reaped it, so its pid may be a stranger's.
    Reaped,
}

fn child_state(pid: u32) -> ChildState {
    match peek(pid, WaitIdOptions::STOPPED | WaitIdOptions::NOHANG) {
        Ok(Some(status)) => match status.stopping_signal() {
            Some(libc::SIGTTIN | libc::SIGTTOU) => ChildState::WantsTerminal,
            _ => exit_in(status).map_or(ChildState::Stopped, ChildState::Ended),
        },
        Ok(None) => ChildState::Running,
        Err(_) => ChildState::Reaped,
    }
}

/// This process's terminal while another process group has it, as a shell lends it to a command.
#[derive(Debug)]
struct LentTerminal {
    terminal: File,
    owner: Pid,
    modes: rustix::termios::Termios,
}

impl LentTerminal {
    /// `None` unless this process is in the terminal's foreground.
    fn to(group: u32) -> Option<Self> {
        let terminal = File::open("/dev/tty").ok()?;
        let owner = super::own_group().filter(|_| super::is_in_front(&terminal) == Some(true))?;
        let modes = rustix::termios::tcgetattr(&terminal).ok()?;
        rustix::termios::tcsetpgrp(&terminal, Pid::from_raw(group as i32)?).ok()?;
        Some(Self { terminal, owner, modes })
    }
}

impl Drop for LentTerminal {
    fn drop(&mut self) {
        // From the background, taking the terminal back raises SIGTTOU unless that is blocked.
        // SAFETY: the sets are plain data and local, and only this thread's mask changes.
        unsafe {
            let (mut stop, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
            libc::sigaddset(&mut stop, libc::SIGTTOU);
            libc::pthread_sigmask(libc::SIG_BLOCK, &stop, &mut old);
            let _ = rustix::termios::tcsetpgrp(&self.terminal, self.owner);
            libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        }
        let now = rustix::termios::OptionalActions::Now;
        let _ = rustix::termios::tcsetattr(&self.terminal, now, &self.modes);
    }
}
