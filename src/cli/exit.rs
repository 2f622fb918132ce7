//! How a command ends: its exit code, or why it failed.

use std::io;

use jobwarden::{Error, ErrorKind, Exit, JobInfo, Signal, Status};

pub const SUCCESS: i32 = 0;
/// A condition was not met or a job was killed, and no other code says why.
pub const UNMET: i32 = 1;
pub const USAGE: i32 = 2;
pub const TIMED_OUT: i32 = 124;
pub const FAILED: i32 = 125;

/// The exit code of a command that did its work.
pub type Outcome<T = i32> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Error(Error),
    /// Whoever read the output has gone, which needs no message.
    ClosedPipe,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        ErrorKind::InvalidArgument.error(message).into()
    }

    /// Words a failed system call, for `map_err`.
    pub fn of<E: Into<io::Error>>(what: &str) -> impl FnOnce(E) -> Self {
        move |error| match error.into() {
            error if error.kind() == io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            error => ErrorKind::Storage.error(format!("{what}: {error}")).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// What a shell reports for a process that this signal ended.
pub fn of_signal(signal: Signal) -> i32 {
    signal.number().saturating_add(128).into()
}

/// The exit code that stands for how a job ended.
pub fn of_job(job: &JobInfo) -> i32 {
    match (job.status, job.exit) {
        (Status::TimedOut, _) => TIMED_OUT,
        // A handler of TERM often exits with 0, although the work was cut short.
        (Status::Killed, Some(Exit::Code(SUCCESS))) => UNMET,
        (Status::Exited | Status::Killed, Some(Exit::Code(code))) => fitted(code),
        (Status::Exited | Status::Killed, Some(Exit::Signal(signal))) => of_signal(signal),
        _ => FAILED,
    }
}

/// Windows has codes that a Unix process cannot exit with, and 256 must not become a success.
fn fitted(code: i32) -> i32 {
    if cfg!(windows) || (0..=255).contains(&code) { code } else { 255 }
}
