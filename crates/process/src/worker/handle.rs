//! The host's handle on a worker: greets it, checks its sandbox, and starts jobs in it.

use std::future::poll_fn;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use jobwarden_core::recipe::Environment;
use jobwarden_core::text::inert;
use jobwarden_core::{Error, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::DropGuard;

use super::connection::Connection;
use super::frames::{self, GREETING, MOST_FROM_WORKER};
use super::messages::{Opening, Surroundings, ToWorker, network};
use super::proxy::{RemoteInput, RemoteJob, RemoteOutput, RemoteState, RemoteTree};
use super::streams::Streams;
use crate::pool::blocking;
use crate::{Fingerprint, Output, Platform, Program, Started, Stdio};

/// How much a sandbox may print before its worker's greeting.
const MOST_BANNER_BYTES: u64 = 64 << 10;
/// How much is repeated of what a worker or its sandbox says.
const MOST_QUOTED_CHARS: usize = 2000;
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// A worker. It is retired when neither a clone of this nor one of its jobs is left.
#[derive(Clone)]
pub struct Worker {
    connection: Arc<Connection>,
    lease: Arc<DropGuard>,
    temporary: Option<PathBuf>,
}

/// A [`Worker`] that may have been retired.
pub struct WeakWorker {
    connection: Arc<Connection>,
    lease: Weak<DropGuard>,
    temporary: Option<PathBuf>,
}

impl WeakWorker {
    /// The worker, if it still takes jobs.
    pub fn upgrade(&self) -> Option<Worker> {
        let lease = self.lease.upgrade().filter(|_| !self.connection.closed.is_cancelled())?;
        Some(Worker {
            connection: self.connection.clone(),
            lease,
            temporary: self.temporary.clone(),
        })
    }
}

impl Worker {
    /// Greets the worker, and gives it with its environment. It fails if the worker can change
    /// `home`. The caller sets the time limit.
    pub async fn connect(
        mut streams: Streams,
        home: &Path,
        platform: Arc<dyn Platform>,
    ) -> Result<(Self, Environment)> {
        let canary = home.join(format!("canary-{}", uuid::Uuid::now_v7()));
        let (mut read, mut said) = (BufReader::new(streams.read), Vec::new());
        let greeted = async {
            // If this fails, the reading tells why.
            let opening = frames::encode(&Opening { canary: canary.clone().into() });
            let _ = streams.write.write_all(&opening).await;
            let _ = streams.write.flush().await;
            (&mut read).take(MOST_BANNER_BYTES).read_until(0, &mut said).await?;
            (&mut read).take(MOST_BANNER_BYTES).read_until(b'\n', &mut said).await?;
            if !said.ends_with(GREETING.as_bytes()) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            frames::read::<Result<Surroundings>>(&mut read, MOST_FROM_WORKER).await
        };
        let greeted = greeted.await;
        let is_unprotected = matches!(&greeted, Ok(Err(error)) if error.kind == ErrorKind::Denied);
        if blocking(move || std::fs::remove_file(canary).is_ok()).await? || is_unprotected {
            return Err(ErrorKind::Denied.error(format!(
                "nothing ran, as the sandbox lets jobs change or move jobwarden's home, {}, and so \
                 forge its records. Have the sandbox deny writes there (in Claude Code, the user adds \
                 it to sandbox.filesystem.denyWrite), work in a folder that does not hold it, or \
                 move it out of reach (set JOBWARDEN_HOME and run `jobwarden setup` again)",
                home.display()
            )));
        }
        let Surroundings { env, temporary, network: its_network, tag_prefix } = match greeted {
            Ok(Ok(surroundings)) => surroundings,
            Ok(Err(error)) => return Err(quoted(error).about("nothing ran in the sandbox")),
            Err(_) => {
                said.extend(streams.launcher.iter().flat_map(|launcher| launcher.errors()));
                return Err(not_a_worker(&said));
            }
        };
        let streams = Streams { read: Box::new(read), ..streams };
        let connection = Connection::open(
            streams,
            its_network != network(),
            watchdog_done(platform, tag_prefix),
        );
        let lease = Arc::new(connection.closed.clone().drop_guard());
        Ok((Self { connection, lease, temporary: temporary.map(Into::into) }, env))
    }

    /// A handle that does not keep it from being retired.
    pub fn downgrade(&self) -> WeakWorker {
        let (connection, temporary) = (self.connection.clone(), self.temporary.clone());
        WeakWorker { connection, lease: Arc::downgrade(&self.lease), temporary }
    }

    /// A new path for a [`Program::state_pipe`], inside the sandbox.
    pub fn state_pipe(&self) -> Result<PathBuf> {
        let name = format!("jobwarden-{}.state", uuid::Uuid::now_v7());
        self.temporary.as_ref().map(|directory| directory.join(name)).ok_or_else(|| {
            ErrorKind::Unsupported.error(
                "persist needs a temporary directory, and the sandbox leaves none writable: \
                 give cwd and env instead",
            )
        })
    }

    /// Starts a program, and also gives what it writes to its state pipe. Dropping the future ends
    /// it. Its fingerprint has no tag, so nothing is ever signalled by it.
    pub async fn start(&self, program: Program) -> Result<(Started, Box<dyn Output>)> {
        let (has_input, is_split) = match program.stdio {
            Stdio::Pipes { stdin, split } => (stdin, split),
            Stdio::TerminalInput { split } => (true, split),
            Stdio::Terminal(_) => (true, false),
        };
        let number = self.connection.add_job(is_split);
        let job = RemoteJob { connection: self.connection.clone(), number };
        let tree = Box::new(RemoteTree::new(job.clone(), self.lease.clone()));
        self.connection.send(&ToWorker::Start(number, Box::new(program)));
        let lost = |why| Err(ErrorKind::SpawnFailed.error(format!("{why}: start the job again")));
        let started = poll_fn(|cx| job.poll(cx, |job| job.started.take().or(job.loss.map(lost))));
        let (pid, containment) = started.await.map_err(quoted)?;
        let started = Started {
            fingerprint: Fingerprint { containment, tag: 0, pid, born: (0, 0) },
            tree,
            output: Box::new(RemoteOutput { job: job.clone(), taken: 0 }),
            input: has_input.then(|| Box::new(RemoteInput(job.clone())) as _),
        };
        Ok((started, Box::new(RemoteState(job))))
    }
}

/// Resolves when a worker's watchdog has ended its jobs and left. The host only looks.
async fn watchdog_done(platform: Arc<dyn Platform>, tag_prefix: u64) {
    loop {
        let platform = platform.clone();
        if blocking(move || platform.has_watchdog(tag_prefix)).await != Ok(true) {
            return;
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

/// A worker's error, without what the host's own code would act on.
fn quoted(error: Error) -> Error {
    let kind = match error.kind {
        kind @ (ErrorKind::Limit | ErrorKind::Unsupported) => kind,
        _ => ErrorKind::SpawnFailed,
    };
    let mut quoted = kind.error(format!("{:.MOST_QUOTED_CHARS$}", inert(&error.message)));
    quoted.os_error = error.os_error;
    quoted
}

fn not_a_worker(said: &[u8]) -> Error {
    let said = String::from_utf8_lossy(said).replace(['\0', '\n'], " ");
    let said = match said.trim() {
        "" => String::new(),
        said => format!(", and said \"{:.MOST_QUOTED_CHARS$}\"", inert(said)),
    };
    ErrorKind::SpawnFailed.error(format!(
        "nothing ran, as the sandbox started no worker of jobwarden {}{said}: check that it can \
         read and run this program, and restart the client after an upgrade",
        env!("CARGO_PKG_VERSION")
    ))
}
