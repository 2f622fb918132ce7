//! Starts a job's command. All of this blocks, and runs on a pool thread.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
use jobwarden_core::protocol::Origin;
use jobwarden_core::{
    Command, Containment, Error, ErrorKind, JobInfo, JobSpec, Result, SessionName, Status,
    job_environment,
};
use jobwarden_store::{LogWriter, Record, SessionStore, Trace};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::command::{assignment, c_string, programs_and_argv};
use super::output::{Hold, Output};
use super::saver::Saver;
use super::state::Job;
use super::stdin::Stdin;
use crate::engine::Engine;
use crate::os::Tree;
use crate::os::{self, Query, Spawn, SpawnError};

/// How much of its command line a job's record keeps.
const COMMAND_KEPT: usize = 4096;

/// A start that has been checked and allowed.
#[derive(Clone)]
pub(crate) struct Launch {
    pub spec: JobSpec,
    pub origin: Option<Origin>,
    /// The place of a waiter that must see the output from its first byte.
    pub hold: Option<Arc<Hold>>,
    pub piped: bool,
}

/// A start that went wrong, with the record of it if it got as far as an id.
pub(crate) struct Unlaunched(pub Error, pub Option<Box<Record>>);

/// The host's ends of a job's stdio.
struct Ends {
    outputs: Vec<Arc<AsyncFd<OwnedFd>>>,
    stdin: Option<Stdin>,
}

impl Launch {
    pub fn run(
        mut self,
        engine: &Arc<Engine>,
        session: SessionName,
        index: Arc<SessionStore>,
    ) -> Result<Box<Job>, Unlaunched> {
        engine
            .watchdog
            .ensure()
            .map_err(|error| Unlaunched(machine_fault("the watchdog", &error), None))?;
        let uuid = uuid::Uuid::now_v7();
        let id = index
            .enroll(uuid, self.spec.name.as_deref())
            .map_err(|error| Unlaunched(error, None))?;
        let files = engine.store.files(id);
        let mut info = JobInfo::new(id, uuid, session, Utc::now());
        self.describe(&mut info, engine.containment);
        info.log_path = files.log();

        let (tree, ends, started) = match self.spawn(engine, &mut info) {
            Ok(spawned) => spawned,
            Err(mut error) => {
                (info.status, info.ended_at) = (Status::Failed, Some(info.started_at));
                (info.detail, error.job) = (Some(error.message.clone()), Some(id));
                let record = Record { info, trace: None, screen: None };
                let _ = record.append(&files);
                index.update(id, |slot| {
                    (slot.live, slot.progress.shown, slot.progress.mentioned) = (false, true, true)
                });
                return Err(Unlaunched(error, Some(Box::new(record))));
            }
        };
        // The files come after the spawn, while the command is still loading. A job runs even if
        // they cannot be written: it may be the one that frees the disk.
        let trace = Trace { boot: engine.boot, tag: tree.query().tag, born: tree.query().born };
        let record = Record { info, trace: Some(trace), screen: None };
        let _ = record.append(&files);
        let writer = LogWriter::create(
            engine.store.clone(),
            files,
            record.info.started_at.timestamp_millis(),
        );
        let output = Output::new(ends.outputs, &writer, &self.spec, self.hold, self.piped);
        let saver = Saver::new(engine.clone(), index, writer);
        Ok(Box::new(Job::new(record, &self.spec, started.into(), tree, output, ends.stdin, saver)))
    }

    fn describe(&self, info: &mut JobInfo, containment: Containment) {
        let spec = &self.spec;
        info.command = spec.command.line();
        if let Some((cut, _)) = info.command.char_indices().find(|(at, _)| *at >= COMMAND_KEPT) {
            info.command = format!("{}…", &info.command[..cut]);
        }
        (info.name, info.labels) = (spec.name.clone(), spec.labels.clone());
        (info.split, info.pty) = (spec.split, spec.pty.is_some());
        info.interactive = spec.stdin || info.pty;
        info.containment = if spec.release { Containment::Group } else { containment };
    }

    fn directory(&self) -> Result<PathBuf> {
        let named = Path::new(self.spec.cwd.as_deref().unwrap_or_default());
        let base = match &self.origin {
            _ if named.is_absolute() => Ok(PathBuf::new()),
            Some(origin) => origin.cwd.clone().map(PathBuf::from),
            None => std::env::current_dir().map_err(|error| error.to_string()),
        };
        base.map(|base| base.join(named).components().collect()).map_err(|cause| {
            ErrorKind::SpawnFailed.error(format!(
                "the caller's own directory cannot be used, and may have been deleted: {cause}; give an absolute cwd"
            ))
        })
    }

    fn spawn(&mut self, engine: &Engine, info: &mut JobInfo) -> Result<(Tree, Ends, Instant)> {
        info.cwd = self.directory()?;
        let (spec, tag) = (&self.spec, engine.next_tag());
        let inherited = self.origin.as_mut().map(|origin| std::mem::take(&mut origin.env));
        let mut inherited = inherited.unwrap_or_else(|| std::env::vars_os().collect());
        if spec.cwd.is_some() {
            inherited.push(("PWD".into(), info.cwd.clone().into()));
        }
        let mut env = job_environment(spec, inherited);
        env.retain(|(name, _)| name != os::MARKER);
        env.extend((!spec.release).then(|| (os::MARKER.into(), tag.to_string().into())));
        let path = env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.as_os_str());
        let (programs, argv) = programs_and_argv(&spec.command, engine.bash.as_deref(), path);

        let (ends, [stdin, stdout, stderr]) =
            open_stdio(spec).map_err(|error| machine_fault("the job's stdio", &error))?;
        let (since, earliest) = (Instant::now(), os::ticks_now());
        let leader = os::spawn(&Spawn {
            programs,
            argv,
            env: env.into_iter().map(assignment).collect(),
            cwd: Some(c_string(&info.cwd)),
            stdio: [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
            terminal: info.pty,
            tag: (info.containment == Containment::Tag).then_some(tag),
            umask: self.origin.as_ref().and_then(|origin| origin.umask),
        })
        .map_err(|error| spawn_fault(&spec.command, &info.cwd, error))?;
        drop((stdin, stdout, stderr));

        info.pid = Some(leader.pid());
        let (containment, born) = (info.containment, (earliest, os::ticks_now()));
        let query = Query {
            containment,
            tag,
            pid: leader.pid(),
            born,
            leader: None,
            since: Some(since),
            known: Vec::new(),
        };
        Ok((
            Tree::new(query, leader, engine.scanner.clone(), &engine.watchdog, spec.grace),
            ends,
            since,
        ))
    }
}

fn open_stdio(spec: &JobSpec) -> io::Result<(Ends, [Arc<OwnedFd>; 3])> {
    let ours = |fd: OwnedFd, interest: Interest| {
        os::set_nonblocking(&fd)?;
        os::watch(fd, interest).map(Arc::new)
    };
    if let Some(size) = spec.pty {
        let (master, slave) = os::open_terminal(size)?;
        let (master, slave) =
            (ours(master, Interest::READABLE | Interest::WRITABLE)?, Arc::new(slave));
        let stdin = Some(Stdin::new(master.clone(), Some(slave.clone())));
        return Ok((Ends { outputs: vec![master], stdin }, [slave.clone(), slave.clone(), slave]));
    }
    let (stdin, theirs) = if spec.stdin {
        let (theirs, writer) = os::pipe()?;
        (Some(Stdin::new(ours(writer, Interest::WRITABLE)?, None)), theirs)
    } else {
        (None, std::fs::File::open("/dev/null")?.into())
    };
    let mut outputs = Vec::new();
    let mut output = || {
        let (reader, writer) = os::pipe()?;
        outputs.push(ours(reader, Interest::READABLE)?);
        io::Result::Ok(Arc::new(writer))
    };
    let stdout = output()?;
    let stderr = if spec.split { output()? } else { stdout.clone() };
    Ok((Ends { outputs, stdin }, [Arc::new(theirs), stdout, stderr]))
}

fn machine_fault(what: &str, error: &io::Error) -> Error {
    if os::is_exhaustion(error) {
        return ErrorKind::Limit.error(format!(
            "{what} cannot be created, as a limit on processes, open files or memory is reached: {error}; \
             end some jobs, or raise the limit"
        ));
    }
    ErrorKind::SpawnFailed.error(format!("{what} cannot be created: {error}"))
}

fn spawn_fault(command: &Command, cwd: &Path, error: SpawnError) -> Error {
    let program: OsString = match command {
        Command::Argv(argv) => {
            argv[0].to_string_lossy().chars().take(300).collect::<String>().into()
        }
        _ => "the shell".into(),
    };
    match error {
        SpawnError::Directory(error) => ErrorKind::SpawnFailed.error(format!(
            "the directory {:.1000} cannot be entered: {error}; give a cwd that exists and may be entered",
            cwd.display().to_string()
        )),
        SpawnError::Program(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => ErrorKind::Limit.error(
            "an argument or a variable is longer than the kernel takes, or all of them together are: pass it in a file",
        ),
        SpawnError::Program(error) if !os::is_exhaustion(&error) => ErrorKind::SpawnFailed.error(format!(
            "the program {program:?} cannot be run: {error}; check its name, PATH and permissions"
        )),
        SpawnError::Program(error) | SpawnError::Process(error) => machine_fault("the job's process", &error),
    }
}
