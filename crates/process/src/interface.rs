//! What a back end gives the actors. It names no descriptor, handle or readiness event.
//!
//! Reads and writes are stated as completions: the back end owns the buffers and hands over what
//! has finished. A job's processes are one object that is counted and signalled as a whole. So a
//! scan of the process table and a Windows job object can both stand behind it.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use jobwarden_core::activity::Activity;
use jobwarden_core::os_text::OsText;
use jobwarden_core::recipe::{Confinement, Wrapper};
use jobwarden_core::terminal::Size;
use jobwarden_core::{
    Command, Containment, DEFAULT_GRACE, Exit, Process, Result, Signal, Stream, Usage,
};
use serde::{Deserialize, Serialize};
use serde_with::As;

use crate::HostId;

/// Starts the processes of one job system, and sees to it that they end if its host dies.
pub trait Platform: Debug + Send + Sync {
    /// The strongest containment that it can give a job.
    fn containment(&self) -> Containment;

    /// This process as a host of this home. A [`Fingerprint`] is trusted only in the place where it
    /// was taken: a copy of a home has free locks, and jobs that the original still runs.
    fn host(&self, home: &Path) -> HostId;

    /// The start that the tags of all its jobs share.
    fn tag_prefix(&self) -> u64;

    /// Whether a host in the same place as this one is known to be gone. This blocks.
    fn has_died(&self, host: HostId) -> bool;

    /// Whether the jobs with this prefix have a watchdog that will end them. This blocks.
    fn has_watchdog(&self, _tag_prefix: u64) -> bool {
        false
    }

    /// Starts a program. This blocks, and must be called on a pool thread of the runtime.
    fn start(&self, program: Program) -> Result<Started>;

    /// Fails for a signal that this system lacks.
    fn check_signal(&self, _signal: Signal) -> Result<()> {
        Ok(())
    }

    /// Makes a pipe that a shell can open for writing at `path`, until the result is dropped. This
    /// blocks.
    fn named_pipe(&self, path: &Path) -> Result<Box<dyn Output>>;

    /// The login shell of this process's user.
    fn login_shell(&self) -> OsString;

    /// Ends what is left of a job whose host has died: gently, and by force after `grace`. Says
    /// whether all of it is gone.
    fn end_orphans(&self, job: Fingerprint, grace: Duration) -> BoxFuture<'static, bool>;

    /// The same for whatever carries any tag of a dead host, whether a record names it or not, or
    /// the marker of a job with one of the `unrecorded` ids. A system without a scan has none.
    fn end_all_orphans(
        &self,
        _host: HostId,
        _tag_prefix: u64,
        _unrecorded: Vec<u64>,
        _grace: Duration,
    ) -> BoxFuture<'static, bool> {
        Box::pin(async { true })
    }

    /// Begins to end the adopted orphans that could be any of several jobs'. Call it when no job is left.
    fn end_adopted(&self) {}

    /// Tells on which TCP ports anything at all listens now, by IPv4 or IPv6. This blocks, as does
    /// its result.
    fn taken_ports(&self) -> Box<dyn Fn(u16) -> bool>;

    /// The ports that the system gives to outgoing connections. This blocks.
    fn ephemeral_ports(&self) -> RangeInclusive<u16> {
        49_152..=u16::MAX
    }

    /// Who listens on this TCP port. `jobs` may be those of other hosts in the same place.
    fn listener(&self, port: u16, jobs: Vec<Fingerprint>) -> BoxFuture<'static, Listener>;

    /// Stops guarding against the host's death, unless a job may still have a process.
    fn shut_down(&self) {}

    /// Resolves when no [`Tree`] has a process left, dropped ones included.
    fn all_gone(&self) -> BoxFuture<'_, ()>;
}

/// Who listens on a port, as far as this process may see.
#[derive(Debug, Default)]
pub struct Listener {
    /// The process.
    pub process: Option<Process>,
    /// The place of its job among those that were asked about.
    pub job: Option<usize>,
}

/// What to start.
#[derive(Serialize, Deserialize)]
pub struct Program {
    /// A script, or a program and its arguments.
    pub command: Command,
    /// An absolute path.
    #[serde(with = "As::<OsText>")]
    pub cwd: PathBuf,
    /// The whole environment.
    #[serde(with = "As::<Vec<(OsText, OsText)>>")]
    pub env: Vec<(OsString, OsString)>,
    /// The umask, if not the host's.
    pub umask: Option<u32>,
    /// What it reads and writes.
    pub stdio: Stdio,
    /// Let go of what outlives the command.
    pub release: bool,
    /// The time from the gentle ending to the forced one, should its [`Tree`] be dropped.
    pub grace: Duration,
    /// What runs a [`Command::Shell`], if not the system's usual shell.
    pub shell: Option<OsString>,
    /// Where `shell` is looked for.
    pub search_path: Option<OsString>,
    /// The commands that it runs under, the outermost first.
    pub wrappers: Vec<Wrapper>,
    /// It can write only where each of these allows it, or it does not start.
    pub confinements: Vec<Confinement>,
    /// The [named pipe](Platform::named_pipe) that it writes its state to, confined or not.
    #[serde(with = "As::<Option<OsText>>")]
    pub state_pipe: Option<PathBuf>,
    /// It must not start if that pipe cannot be made.
    pub needs_state_pipe: bool,
    /// The number of its job, by which a later host can end it before it has a record.
    #[serde(skip)]
    pub id: Option<u64>,
}

impl Program {
    /// A program with no input, one pipe for its output, and every other default.
    pub fn new(command: Command, cwd: PathBuf, env: Vec<(OsString, OsString)>) -> Self {
        Self {
            command,
            cwd,
            env,
            umask: None,
            stdio: Stdio::Pipes { stdin: false, split: false },
            release: false,
            grace: DEFAULT_GRACE,
            shell: None,
            search_path: None,
            wrappers: Vec::new(),
            confinements: Vec::new(),
            state_pipe: None,
            needs_state_pipe: false,
            id: None,
        }
    }
}

/// How a program's standard streams are connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stdio {
    /// To pipes.
    Pipes {
        /// It has an [`Input`]. Otherwise it reads end-of-file.
        stdin: bool,
        /// Stderr has a pipe of its own.
        split: bool,
    },
    /// Output to pipes, and input from a terminal that neither echoes nor controls the job.
    TerminalInput {
        /// Stderr has a pipe of its own.
        split: bool,
    },
    /// To a new terminal of this size.
    Terminal(Size),
}

/// A program that runs. Dropping it ends all its processes.
pub struct Started {
    /// What to record, so that a later host can end it.
    pub fingerprint: Fingerprint,
    /// Its processes.
    pub tree: Box<dyn Tree>,
    /// What it writes.
    pub output: Box<dyn Output>,
    /// Its stdin or terminal, if it has one.
    pub input: Option<Box<dyn Input>>,
}

/// Enough to find a job's processes after its host has died, and no stranger's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    /// How they are found.
    pub containment: Containment,
    /// The number that they all carry. It is zero for those of a worker, which only that can find.
    pub tag: u64,
    /// The command's process.
    pub pid: u32,
    /// The earliest and the latest start time of that process, in the system's own units.
    pub born: (u64, u64),
}

/// All the processes of one job. No method blocks.
///
/// Poll for the exit and for counts from the start. Counts come only after [`watch`](Self::watch)
/// or [`sweep`](Self::sweep), of which the later one holds. Call [`reap`](Self::reap) after a count
/// that follows the exit, and [`release`](Self::release) last. A tree that is dropped without that
/// is ended in the background, even if the runtime is gone.
pub trait Tree: Send {
    /// Ready once, with how the command ended if that can be known.
    fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>>;

    /// Like [`Self::poll_exit`], but asks the system rather than waiting for the runtime to hear.
    fn try_exit(&mut self) -> Poll<Option<Exit>>;

    /// Counts what has outlived the command, now and whenever all that were counted have ended.
    fn watch(&mut self);

    /// Signals every process, and any that appear, and counts them until none is left.
    fn sweep(&mut self, signal: Signal);

    /// Ready with each new count.
    fn poll_count(&mut self, cx: &mut Context<'_>) -> Poll<u32>;

    /// Delivers one signal to every process. The future need not be polled for that to happen.
    fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>>;

    /// Whether KILL has been asked for, and no count has yet shown that it does not work.
    /// It is never so where KILL is sent at once, without a scan.
    fn may_yet_die(&self) -> bool {
        false
    }

    /// The processes at the last count.
    fn pids(&self) -> Vec<u32>;

    /// The oldest of its processes that had a session of their own at the first sweep, each with its
    /// program's name.
    fn daemons(&self) -> Vec<jobwarden_core::Process> {
        Vec::new()
    }

    /// The CPU time of the processes that have been seen to end.
    fn cpu(&self) -> Duration;

    /// Lets the system reuse the command's pid, if the command has ended. A job object needs no pid
    /// kept for it, and a worker reaps by itself, so that the count which it sends has the CPU time.
    fn reap(&mut self) {}

    /// Says that nothing is left, or that nothing more can be done about it.
    fn release(&mut self);

    /// A way to look at the processes from other tasks.
    fn inspector(&self) -> Arc<dyn Inspector>;

    /// Why the command's end was not seen, if that is because its worker is gone.
    fn loss(&self) -> Option<&'static str> {
        None
    }
}

/// Asks the system about a job's processes. It changes nothing, keeps no pipe open, and gives up
/// with `None` if the system does not answer.
pub trait Inspector: Debug + Send + Sync {
    /// How many there are.
    fn count(&self) -> BoxFuture<'_, Option<u32>>;

    /// The TCP ports that they listen on, in order.
    fn ports(&self) -> BoxFuture<'_, Option<Vec<u16>>>;

    /// What they are and hold, and the job's CPU time, given the [`Tree::cpu`] of just before.
    fn usage(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<(Usage, Duration)>>;

    /// That CPU time alone, which may be cheaper to find.
    fn cpu(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<Duration>> {
        Box::pin(async move { Some(self.usage(ended_cpu).await?.1) })
    }

    /// The bytes that they hold together, if that is more than `limit`.
    fn memory_over(&self, limit: u64) -> BoxFuture<'_, Option<u64>>;

    /// Whether they wait for the job's input, having read all that was sent.
    fn blocked_on_input(&self) -> BoxFuture<'_, Option<Blocked>>;

    /// What they are doing, where the system tells.
    fn activity(&self) -> BoxFuture<'_, Option<Activity>> {
        Box::pin(async { None })
    }

    /// The mode of the job's terminal, if it has one and the system tells.
    fn line_mode(&self) -> Option<LineMode> {
        None
    }

    /// Brings the terminal's mode up to date, where only a copy of it is at hand.
    fn refresh(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Whether their ports are in another network than the host's.
    fn has_own_network(&self) -> bool {
        false
    }
}

/// What a job's processes do about its input, from the weakest sign to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Blocked {
    /// None waits for it.
    No,
    /// One sleeps, and the system will not say on what.
    Unknown,
    /// An event loop watches the input among other things.
    Watching,
    /// One waits for the input and for nothing else.
    Reading,
}

/// What a job writes, on all its streams. No method blocks.
pub trait Output: Send {
    /// Hands over finished reads, starts more while `sink` has room, and leaves `cx` to be woken.
    /// One call takes a bounded amount, so that a flood cannot hold up its caller.
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>);

    /// Hands over some of what has arrived, without waiting for the runtime to hear of it.
    fn catch_up(&mut self, sink: &mut dyn Sink);

    /// Hands over all that has been written up to this moment, room or not.
    fn drain(&mut self, sink: &mut dyn Sink);
}

/// Where [`Output`] goes.
pub trait Sink {
    /// Whether more should be read. Without room the job pauses once its pipe is full.
    fn has_room(&self) -> bool;

    /// Takes bytes, of which there is at least one. [`recycle`](crate::recycle) reuses the buffer.
    fn accept(&mut self, stream: Stream, bytes: Vec<u8>);
}

/// A job's stdin or terminal. Dropping a stdin gives the job end-of-file. No method blocks.
pub trait Input: Send {
    /// Ready with how many of `bytes` it has taken. It keeps none while it is pending.
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;

    /// The terminal's mode. `None` for a pipe.
    fn line_mode(&self) -> Option<LineMode>;

    /// Resizes the terminal.
    fn resize(&mut self, size: Size) -> io::Result<()>;
}

/// How a terminal treats its input at the moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineMode {
    /// It hands input over a line at a time.
    pub canonical: bool,
    /// It shows what is typed.
    pub echo: bool,
    /// The character that stands for end-of-file.
    pub eof: u8,
    /// That character counts only as a line of its own, with Enter after it.
    pub eof_is_line: bool,
    /// The longest line, with its newline, that it delivers whole in canonical mode.
    pub line_bytes: usize,
}
