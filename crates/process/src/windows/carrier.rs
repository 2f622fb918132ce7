//! The command, such as ssh, that carries a link.

use std::io;
use std::sync::Arc;

use jobwarden_core::Exit;
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::command::CommandLine;
use super::interrupt::console_processes;
use super::job::{self, JobObject};
use super::process::Process;
use super::socket::{ReadHalf, Socket};
use super::spawn::{Spawn, Streams};
use super::{on_thread, pipe};
use crate::link::{CARRIER_GRACE, CarrierSpec, CarrierState, CarrierStreams, Login};

/// Dropping it ends the command, and what that has started unless it ends in good order.
///
/// The host's death only closes its stdin, so that the far end can still end a session gently.
#[derive(Debug)]
pub struct Carrier {
    job: Arc<JobObject>,
    process: Process,
    is_open: bool,
    shares_console: bool,
}

/// A console is shared from the start, so there is nothing to take back.
#[derive(Debug, Default)]
pub struct TerminalLoan(());

impl Carrier {
    /// Starts it. This blocks.
    pub fn spawn(spec: CarrierSpec) -> io::Result<(Self, CarrierStreams)> {
        let command = CommandLine::of_own(&spec.argv)?;
        let ((input, stdin), (output, stdout)) = (pipe::to_child()?, pipe::from_child()?);
        let (errors, stderr) = pipe::from_child()?;
        // A far end on this machine may start a server that outlives the link.
        let job = Arc::new(JobObject::create(None, job::LET_GO | JOB_OBJECT_LIMIT_BREAKAWAY_OK)?);
        let shares_console = spec.may_prompt && !console_processes().is_empty();
        let process = Spawn {
            command: &command,
            env: None,
            cwd: None,
            streams: Streams::Handles([stdin, stdout, stderr]),
            job: Some(&job),
            // In a group of its own it ignores Ctrl+C, which is meant for the job behind the link.
            flags: if shares_console { CREATE_NEW_PROCESS_GROUP } else { CREATE_NO_WINDOW },
        }
        .start()?;
        let (output, input) = Socket::of_pipes(output, input).into_split();
        let streams = CarrierStreams { input, output, errors: Box::new(ReadHalf::new(errors)) };
        Ok((Self { job, process, is_open: false, shares_console }, streams))
    }

    /// From now on it may be ending a session when it is dropped, and is given time for that.
    pub fn note_open(&mut self) {
        self.is_open = true;
    }

    /// Whether it has ended.
    pub fn state(&self) -> CarrierState {
        self.process.exit().map_or(CarrierState::Running, CarrierState::Ended)
    }

    /// Windows does not say whether it asks a question, only whether a person could see one.
    pub fn attend_login(&self, _: &mut TerminalLoan) -> Login {
        if self.shares_console { Login::HasTerminal } else { Login::Unattended }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        let (job, process) = (self.job.clone(), self.process.clone());
        let end_later = move || {
            process.ends_within(CARRIER_GRACE);
            if process.exit() != Some(Exit::Code(0)) {
                job.terminate();
            }
        };
        if !self.is_open || on_thread("link", end_later).is_err() {
            self.job.terminate();
        }
    }
}
