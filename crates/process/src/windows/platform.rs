//! The [`Platform`] of Windows: starts a job in a job object and a console of its own.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::{Containment, Error, ErrorKind, Result, Signal};
use tokio::sync::watch;
use winapi_util::sysinfo::{ComputerNameKind, get_computer_name};
use windows_sys::Win32::Foundation::{ERROR_DIRECTORY, ERROR_INVALID_PARAMETER};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::command::{CommandLine, plain, variable};
use super::console::Console;
use super::input::Writer;
use super::inspector::describe;
use super::job::{self, JobObject};
use super::output::Readers;
use super::process::Process;
use super::spawn::{Spawn, Streams};
use super::state_file::StateFile;
use super::tree::{self, Held, JobTree};
use super::{is_code, is_exhaustion, pipe, ports, shell, system_dir};
use crate::inspection::ask;
use crate::pool::blocking;
use crate::{Fingerprint, HostId, Listener, Output, Platform, Program, Started, Stdio};

#[derive(Debug)]
struct Windows {
    /// Random. A job's tag is this and its number, added, and names its job object.
    tag_prefix: u64,
    jobs_started: AtomicU64,
    /// Each tree that may have a process holds a receiver.
    trees: watch::Sender<()>,
}

/// The platform of this operating system, for one job system.
pub fn native() -> Result<Arc<dyn Platform>> {
    let tag_prefix = uuid::Uuid::now_v7().as_u64_pair().1.reverse_bits() >> 1 | 1;
    Ok(Arc::new(Windows {
        tag_prefix,
        jobs_started: AtomicU64::new(0),
        trees: watch::Sender::new(()),
    }))
}

impl Platform for Windows {
    fn containment(&self) -> Containment {
        Containment::Tag
    }

    /// A start time is a date, so it needs no boot beside it.
    fn host(&self, home: &Path) -> HostId {
        let pid = std::process::id();
        match (place_of(home), Process::open(pid).and_then(|host| host.born())) {
            (Ok(place), Ok(start)) => HostId::new(&place, pid, start),
            _ => HostId::default(),
        }
    }

    fn tag_prefix(&self) -> u64 {
        self.tag_prefix
    }

    fn has_died(&self, host: HostId) -> bool {
        match Process::open(host.pid()) {
            Ok(found) => found.has_ended() || found.born().is_ok_and(|at| !host.started_at(at)),
            // A service may have got the pid since. A user can look at all of their own processes.
            Err(error) => {
                is_code(&error, ERROR_INVALID_PARAMETER)
                    || error.kind() == io::ErrorKind::PermissionDenied
            }
        }
    }

    fn start(&self, mut program: Program) -> Result<Started> {
        if !program.confinements.is_empty() {
            return Err(ErrorKind::Unsupported.error(
                "nothing ran, as the job cannot be confined: Windows has no means for that",
            ));
        }
        // Without this one, a program cannot even open a socket.
        if let (None, Some(root)) = (variable(&program.env, "SystemRoot"), system_dir().parent()) {
            program.env.push(("SystemRoot".into(), root.into()));
        }
        let resolved = shell::resolve(&mut program);
        let cwd = plain(&program.cwd);
        if !cwd.is_dir() {
            let cause = cwd.metadata().err().unwrap_or(io::ErrorKind::NotADirectory.into());
            return Err(cannot_enter(cwd, &cause));
        }
        let command = resolved
            .and_then(|()| CommandLine::of(&program))
            .map_err(|error| cannot_run(&error, None, cwd))?;
        let tag = self.tag_prefix + self.jobs_started.fetch_add(1, Ordering::Relaxed);
        let job = JobObject::create(Some(tag), job::CONTAINED)
            .map_err(|error| cannot_create("the job object", &error))?;
        let Ends { output, input, streams, console } =
            Ends::open(program.stdio).map_err(|error| cannot_create("the job's stdio", &error))?;
        // A console that nobody sees: no window opens, and the job's Ctrl+C is not the host's.
        let flags = if console.is_some() { 0 } else { CREATE_NO_WINDOW };
        let env = Some(&*program.env);
        let first =
            Spawn { command: &command, env, cwd: Some(cwd), streams, job: Some(&job), flags }
                .start()
                .map_err(|error| cannot_run(&error, Some(&command.program), cwd))?;

        let containment = if program.release { Containment::Group } else { self.containment() };
        let born = first.born().unwrap_or_default();
        let fingerprint = Fingerprint { containment, tag, pid: first.pid, born: (born, born) };
        let held =
            Held { job: Arc::new(job), command: first, console, _guard: self.trees.subscribe() };
        Ok(Started {
            fingerprint,
            tree: Box::new(JobTree::new(
                held,
                tag,
                program.grace,
                program.release,
                input.is_some(),
            )),
            output: Box::new(output),
            input: input.map(|input| Box::new(input) as _),
        })
    }

    fn check_signal(&self, signal: Signal) -> Result<()> {
        tree::event_of(signal).map(drop)
    }

    fn named_pipe(&self, path: &Path) -> Result<Box<dyn Output>> {
        match StateFile::create(path) {
            Ok(file) => Ok(Box::new(file)),
            Err(error) => Err(cannot_create(&format!("the file {}", path.display()), &error)),
        }
    }

    fn login_shell(&self) -> OsString {
        shell::usual_shell().unwrap_or_default().into()
    }

    /// The job object has gone with its host, unless some other program had opened it.
    fn end_orphans(&self, job: Fingerprint, grace: Duration) -> BoxFuture<'static, bool> {
        let end = move || match JobObject::open(job.tag, job::QUERY | job::TERMINATE) {
            Ok(object) => tree::end(&object, job.tag, grace),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        blocking(end).map(|is_gone| is_gone == Ok(true)).boxed()
    }

    fn taken_ports(&self) -> Box<dyn Fn(u16) -> bool> {
        let listeners = ports::listeners();
        Box::new(move |port| listeners.iter().any(|(taken, _)| *taken == port))
    }

    /// Another host's job object cannot be opened, so only a job's command is known to be the job's.
    fn listener(&self, port: u16, jobs: Vec<Fingerprint>) -> BoxFuture<'static, Listener> {
        let find = move || {
            let (_, pid) = ports::listeners().into_iter().find(|(taken, _)| *taken == port)?;
            let process = describe(pid, Process::open(pid).ok().as_ref());
            Some(Listener {
                process: Some(process),
                job: jobs.iter().position(|job| job.pid == pid),
            })
        };
        ask(find).map(|found| found.flatten().unwrap_or_default()).boxed()
    }

    fn all_gone(&self) -> BoxFuture<'_, ()> {
        self.trees.closed().boxed()
    }
}

/// The numbers that tell a directory of this machine from any other.
fn place_of(home: &Path) -> io::Result<Vec<u128>> {
    let home = winapi_util::file::information(winapi_util::Handle::from_path_any(home)?)?;
    let index = home.file_index();
    let directory = [home.volume_serial_number(), index >> 32, index & u64::from(u32::MAX)];
    let machine = get_computer_name(ComputerNameKind::PhysicalDnsHostname)?;
    Ok(machine.encode_wide().map(u128::from).chain(directory.map(u128::from)).collect())
}

/// Both ends of a job's stdio.
struct Ends {
    output: Readers,
    input: Option<Writer>,
    streams: Streams,
    console: Option<Arc<Console>>,
}

impl Ends {
    fn open(stdio: Stdio) -> io::Result<Self> {
        let (has_input, split) = match stdio {
            Stdio::Terminal(size) => {
                let (console, reader, pipe) = Console::open(size)?;
                let (streams, console) = (Streams::Console(console.raw()), Some(console));
                let output = Readers::new(vec![reader], console.clone());
                let input = Some(Writer { pipe, console: console.clone() });
                return Ok(Self { output, input, streams, console });
            }
            Stdio::Pipes { stdin, split } => (stdin, split),
            // A pseudoconsole for input alone would echo into nowhere, so this is a pipe too.
            Stdio::TerminalInput { split } => (true, split),
        };
        let (input, stdin) = if has_input {
            let (pipe, stdin) = pipe::to_child()?;
            (Some(Writer { pipe, console: None }), stdin)
        } else {
            (None, pipe::no_input()?)
        };
        let mut readers = Vec::new();
        let mut output_pipe = || {
            let (reader, writer) = pipe::from_child()?;
            readers.push(reader);
            io::Result::Ok(writer)
        };
        let stdout = output_pipe()?;
        let stderr = if split { output_pipe()? } else { stdout.try_clone()? };
        let streams = Streams::Handles([stdin, stdout, stderr]);
        Ok(Self { output: Readers::new(readers, None), input, streams, console: None })
    }
}

fn cannot_create(what: &str, error: &io::Error) -> Error {
    if is_exhaustion(error) {
        return ErrorKind::Limit.error(format!(
            "{what} cannot be created, as handles or memory have run out: {error}; end some jobs"
        )).caused_by(error);
    }
    ErrorKind::SpawnFailed.error(format!("{what} cannot be created: {error}")).caused_by(error)
}

fn cannot_enter(cwd: &Path, error: &io::Error) -> Error {
    ErrorKind::SpawnFailed.error(format!(
        "the directory {:.1000} cannot be entered: {error}; give a cwd that exists and may be entered",
        cwd.display().to_string()
    )).caused_by(error)
}

fn cannot_run(error: &io::Error, file: Option<&Path>, cwd: &Path) -> Error {
    let file = file.map(|file| format!(" {}", file.display())).unwrap_or_default();
    match error.kind() {
        _ if is_exhaustion(error) => cannot_create("the job's process", error),
        _ if is_code(error, ERROR_DIRECTORY) => cannot_enter(cwd, error),
        io::ErrorKind::ArgumentListTooLong => {
            ErrorKind::Limit.error(format!("nothing ran, as {error}: pass it in a file"))
        }
        io::ErrorKind::InvalidInput if file.is_empty() => ErrorKind::InvalidArgument
            .error(format!("nothing ran, as {error}: pass it in a file or a variable")),
        _ => ErrorKind::SpawnFailed
            .error(format!(
                "the program{file} cannot be run: {error}; check its name, PATH and permissions"
            ))
            .caused_by(error),
    }
}
