//! The [`Platform`] of Linux and macOS: starts a job in a session of its own, with its tag.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::recipe::Confinement;
use jobwarden_core::shell::NO_TERMINAL;
use jobwarden_core::{Containment, DEFAULT_GRACE, Error, ErrorKind, Result};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::command::{Exec, assignment, c_string, find_bash};
use super::input::Writer;
use super::inspector::find_listener;
use super::named_pipe;
use super::output::Readers;
use super::scanner::Scanner;
use super::tag;
use super::tree::ScannedTree;
use super::watchdog::Watchdog;
use crate::pool::Lane;
use crate::unix::{self, Ancestor, Query, Spawn, SpawnError, Step};
use crate::{Fingerprint, HostId, Listener, Output, Platform, Program, Started, Stdio};

/// A pid that no system issues.
const NO_PID: u32 = i32::MAX as u32;
const MOST_FLOOD_THREADS: usize = 8;

#[derive(Debug)]
struct Unix {
    scanner: Scanner,
    watchdog: Arc<Watchdog>,
    containment: Containment,
    bash: Option<PathBuf>,
    /// Floods are read on half of the cores at most, which leaves room to answer calls.
    floods: Lane,
    tag_prefix: u64,
    jobs_started: AtomicU64,
}

/// The platform of this operating system, for one job system. This blocks.
pub fn native() -> Result<Arc<dyn Platform>> {
    let scanner = Scanner::start().map_err(|error| {
        let kind =
            if unix::is_exhaustion(&error) { ErrorKind::Limit } else { ErrorKind::Unsupported };
        let mut failure = kind.error(format!(
            "the process table cannot be read, so no job could be contained: {error}"
        ));
        failure.cause =
            error.downcast::<jobwarden_core::Error>().ok().and_then(|inner| inner.cause);
        failure
    })?;
    let tag_prefix = tag::random_prefix();
    let containment = unix::containment();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(Arc::new(Unix {
        scanner,
        watchdog: Watchdog::new(tag_prefix, containment),
        containment,
        bash: find_bash(),
        floods: Lane::new((cores / 2).clamp(1, MOST_FLOOD_THREADS)),
        tag_prefix,
        jobs_started: AtomicU64::new(0),
    }))
}

impl Platform for Unix {
    fn containment(&self) -> Containment {
        self.containment
    }

    fn host(&self, home: &Path) -> HostId {
        let pid = std::process::id();
        let (Some(mut place), Ok(home), Ok(Some(start))) =
            (unix::process_space(), home.metadata(), unix::start_of(pid))
        else {
            return HostId::default();
        };
        place.extend([home.dev(), home.ino()].map(u128::from));
        HostId::new(&place, pid, start)
    }

    fn tag_prefix(&self) -> u64 {
        self.tag_prefix
    }

    fn has_died(&self, host: HostId) -> bool {
        unix::start_of(host.pid()).is_ok_and(|start| !start.is_some_and(|at| host.started_at(at)))
    }

    fn has_watchdog(&self, tag_prefix: u64) -> bool {
        unix::has_watchdog(tag_prefix)
    }

    fn start(&self, program: Program) -> Result<Started> {
        let exec = Exec::of(&program, self.bash.as_deref());
        let rules = confinement_rules(&program).map_err(unconfinable)?;
        let Program { cwd, mut env, umask, stdio, release, grace, id, .. } = program;
        let tag = self.next_tag();
        let guard = self.watchdog.guard(tag, grace);
        let mut guard = guard.map_err(|error| cannot_create("the watchdog", &error))?;
        let containment = if release { Containment::Group } else { self.containment };
        env.retain(|(name, _)| !unix::WITHHELD.iter().any(|withheld| name == withheld));

        let Streams { output, input, child, pipes } =
            self.open_streams(stdio).map_err(|error| cannot_create("the job's stdio", &error))?;
        if matches!(stdio, Stdio::Terminal(_)) {
            for (_, value) in env.iter_mut().filter(|(_, value)| value == NO_TERMINAL) {
                if let Ok(path) = rustix::termios::ttyname(&child[0], Vec::new()) {
                    *value = OsString::from_vec(path.into_bytes());
                }
            }
        }
        let (since, earliest) = (Instant::now(), *unix::start_if_born_now().start());
        if !release {
            env.push((unix::MARKER.into(), unix::marker(tag, id, earliest).into()));
        }
        guard.readers = pipes.iter().map(Arc::downgrade).collect();
        let inodes: Vec<u64> = pipes.into_iter().filter_map(unix::pipe_inode).collect();
        guard.ancestor = Ancestor::new(tag, earliest, &inodes, release);
        let leader = unix::spawn(&Spawn {
            programs: exec.paths.iter().map(c_string).collect(),
            argv: exec.argv,
            env: env.into_iter().map(assignment).collect(),
            cwd: Some(c_string(&cwd)),
            stdio: child.each_ref().map(AsFd::as_fd),
            terminal: matches!(stdio, Stdio::Terminal(_)),
            tag: (self.containment == Containment::Tag).then_some(if release {
                tag::LET_GO
            } else {
                tag
            }),
            umask,
            rules: &rules,
        })
        .map_err(|error| explain(error, &exec.name, &cwd))?;
        drop((child, rules));

        let born = (earliest, *unix::start_if_born_now().end());
        let fingerprint = Fingerprint { containment, tag, pid: leader.pid(), born };
        let query = Query { since: Some(since), ..Query::from(fingerprint) };
        guard.note_command(&fingerprint, &inodes);
        let scanner = self.scanner.clone();
        let weak_input = input.as_ref().map(Writer::downgrade);
        Ok(Started {
            fingerprint,
            tree: Box::new(ScannedTree::new(query, leader, scanner, guard, grace, weak_input)),
            output: Box::new(output),
            input: input.map(|input| Box::new(input) as _),
        })
    }

    fn named_pipe(&self, path: &Path) -> Result<Box<dyn Output>> {
        let (fd, name) = named_pipe::create(path)
            .map_err(|error| cannot_create(&format!("the pipe {}", path.display()), &error))?;
        let mut reader = Readers::new(vec![Arc::new(fd)], false, self.floods.clone());
        reader.name = Some(name);
        Ok(Box::new(reader))
    }

    fn login_shell(&self) -> OsString {
        unix::shell_of_user().unwrap_or_else(|| "/bin/sh".into())
    }

    fn end_orphans(&self, job: Fingerprint, grace: Duration) -> BoxFuture<'static, bool> {
        self.scanner.abandon(job.into(), grace, None).boxed()
    }

    fn end_all_orphans(
        &self,
        host: HostId,
        tag_prefix: u64,
        unrecorded: Vec<u64>,
        grace: Duration,
    ) -> BoxFuture<'static, bool> {
        let Some(tag) = tag::of_system(tag_prefix) else { return Box::pin(async { true }) };
        let (containment, born) = (Containment::Tag, (host.start(), host.start()));
        let system = Fingerprint { containment, tag, pid: NO_PID, born };
        self.scanner.abandon(Query { unrecorded, ..system.into() }, grace, None).boxed()
    }

    fn end_adopted(&self) {
        let tag = self.next_tag();
        let Some((ancestor, known)) = unix::give_up_orphans(self.tag_prefix, tag) else { return };
        let mut guard = self.watchdog.guard_unchecked(tag, DEFAULT_GRACE);
        guard.ancestor = Some(ancestor);
        guard.note_scan(&known, None);
        let oldest = known.iter().map(|id| id.start).min().unwrap_or_default();
        let all =
            Fingerprint { containment: self.containment, tag, pid: NO_PID, born: (oldest, oldest) };
        drop(self.scanner.abandon(Query { known, ..all.into() }, DEFAULT_GRACE, Some(guard)));
    }

    fn taken_ports(&self) -> Box<dyn Fn(u16) -> bool> {
        Box::new(unix::taken_ports())
    }

    #[cfg(target_os = "linux")]
    fn ephemeral_ports(&self) -> std::ops::RangeInclusive<u16> {
        unix::ephemeral_ports()
    }

    fn listener(&self, port: u16, jobs: Vec<Fingerprint>) -> BoxFuture<'static, Listener> {
        find_listener(self.scanner.clone(), port, jobs).map(Option::unwrap_or_default).boxed()
    }

    fn shut_down(&self) {
        self.watchdog.dismiss();
    }

    fn all_gone(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.watchdog.guards_dropped().await;
            self.end_adopted();
            self.watchdog.guards_dropped().await;
        })
    }
}

/// Both ends of a job's stdio.
struct Streams {
    output: Readers,
    input: Option<Writer>,
    /// The child's stdin, stdout and stderr.
    child: [Arc<OwnedFd>; 3],
    /// The reading ends of its output pipes.
    pipes: Vec<Arc<AsyncFd<OwnedFd>>>,
}

impl Unix {
    fn next_tag(&self) -> u64 {
        tag::of_job(self.tag_prefix, self.jobs_started.fetch_add(1, Ordering::Relaxed))
    }

    fn open_streams(&self, stdio: Stdio) -> io::Result<Streams> {
        let register = |fd: OwnedFd, interest: Interest| {
            unix::set_nonblocking(&fd)?;
            unix::watch(fd, interest).map(Arc::new)
        };
        match stdio {
            Stdio::Terminal(size) => {
                let (master, slave) = unix::open_terminal(size)?;
                let master = register(master, Interest::READABLE | Interest::WRITABLE)?;
                let slave = Arc::new(slave);
                Ok(Streams {
                    input: Some(Writer::new(master.clone(), Some(slave.clone()))),
                    output: Readers::new(vec![master], true, self.floods.clone()),
                    child: [slave.clone(), slave.clone(), slave],
                    pipes: Vec::new(),
                })
            }
            Stdio::Pipes { split, .. } | Stdio::TerminalInput { split } => {
                let (input, stdin) = match stdio {
                    Stdio::Pipes { stdin: false, .. } => {
                        (None, Arc::new(std::fs::File::open("/dev/null")?.into()))
                    }
                    Stdio::Pipes { .. } => {
                        let (reader, writer) = unix::pipe()?;
                        let writer = register(writer, Interest::WRITABLE)?;
                        (Some(Writer::new(writer, None)), Arc::new(reader))
                    }
                    _ => {
                        let (master, slave) = unix::open_silent_terminal()?;
                        let (master, slave) =
                            (register(master, Interest::WRITABLE)?, Arc::new(slave));
                        (Some(Writer::new(master, Some(slave.clone()))), slave)
                    }
                };
                let mut pipes = Vec::new();
                let mut output_pipe = || {
                    let (reader, writer) = unix::pipe()?;
                    pipes.push(register(reader, Interest::READABLE)?);
                    io::Result::Ok(Arc::new(writer))
                };
                let stdout = output_pipe()?;
                let stderr = if split { output_pipe()? } else { stdout.clone() };
                let output = Readers::new(pipes.clone(), false, self.floods.clone());
                Ok(Streams { output, input, child: [stdin, stdout, stderr], pipes })
            }
        }
    }
}

fn cannot_create(what: &str, error: &io::Error) -> Error {
    if unix::is_exhaustion(error) {
        return ErrorKind::Limit.error(format!(
            "{what} cannot be created, as a limit on processes, open files or memory is reached: {error}; \
             end some jobs, or raise the limit"
        )).caused_by(error);
    }
    ErrorKind::SpawnFailed.error(format!("{what} cannot be created: {error}")).caused_by(error)
}

/// One set of rules for each confinement. The kernel allows only what all of them do.
fn confinement_rules(program: &Program) -> io::Result<Vec<OwnedFd>> {
    let rules = |Confinement { directories, temporary }: &Confinement| {
        let mut writable = directories.clone();
        writable
            .push(temporary.clone().filter(|dir| dir.is_dir()).unwrap_or_else(|| "/tmp".into()));
        writable.extend(program.state_pipe.clone());
        unix::write_rules(&writable)
    };
    program.confinements.iter().map(rules).collect()
}

fn unconfinable(error: io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::Unsupported => ErrorKind::Unsupported,
        _ => ErrorKind::SpawnFailed,
    };
    kind.error(format!("nothing ran, as the job cannot be confined: {error}")).caused_by(&error)
}

fn explain(SpawnError(step, error): SpawnError, program: &OsStr, cwd: &Path) -> Error {
    let program: String = program.to_string_lossy().chars().take(300).collect();
    match step {
        Step::Directory => ErrorKind::SpawnFailed.error(format!(
            "the directory {:.1000} cannot be entered: {error}; give a cwd that exists and may be entered",
            cwd.display().to_string()
        )).caused_by(&error),
        Step::Program if error.kind() == io::ErrorKind::ArgumentListTooLong => ErrorKind::Limit.error(
            "an argument or a variable is longer than the kernel takes, or all of them together are: pass it in a file",
        ).caused_by(&error),
        Step::Program if !unix::is_exhaustion(&error) => ErrorKind::SpawnFailed.error(format!(
            "the program {program:?} cannot be run: {error}; check its name, PATH and permissions"
        )).caused_by(&error),
        _ => cannot_create("the job's process", &error),
    }
}
