//! The workers of each session, one for each sandbox.
//!
//! A worker lives while it has a job. That of a session's last sandbox also waits a while for the next.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::recipe::{Inheritance, SandboxRef, SandboxVariables};
use jobwarden_core::{Command, ErrorKind, JobSpec, Result, SessionName};
use jobwarden_process::pool::{blocking, locked};
use jobwarden_process::worker::{Streams, WeakWorker, Worker};
use jobwarden_process::{Platform, Program, Stdio};
use tokio_util::task::AbortOnDropHandle;

use crate::sandbox::{Sandbox, Way, WorkerLink};

const OPEN_PATIENCE: Duration = Duration::from_secs(20);
/// How long after a start its worker waits for another. Claude Code's sandbox keeps empty files in the
/// project while it lasts, and one of them locks git's configuration.
const KEPT_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Workers(Mutex<HashMap<SessionName, OfSession>>);

struct OfSession {
    last: SandboxRef,
    /// The task that holds the worker of `last`.
    kept: Option<AbortOnDropHandle<()>>,
    /// By the sandbox's key, and by whether the worker was started for a client with a login shell.
    slots: HashMap<(Arc<str>, bool), Arc<Slot>>,
}

/// It is locked while its worker starts, so that a burst of jobs starts only one.
type Slot = tokio::sync::Mutex<Option<(WeakWorker, Arc<SandboxVariables>)>>;

/// What a [`SandboxRef`] holds.
struct Opener {
    session: SessionName,
    sandbox: Arc<dyn Sandbox>,
}

/// Where a sandboxed program starts.
pub(crate) struct Inside {
    pub worker: Worker,
    pub variables: Arc<SandboxVariables>,
}

/// How a recipe of this session names the sandbox.
pub(crate) fn refer_to(session: SessionName, sandbox: Arc<dyn Sandbox>) -> SandboxRef {
    SandboxRef { key: sandbox.key().into(), opener: Arc::new(Opener { session, sandbox }) }
}

impl Workers {
    /// Makes this the session's last sandbox.
    pub fn note(&self, session: &SessionName, sandbox: &SandboxRef) {
        let new = || OfSession { last: sandbox.clone(), kept: None, slots: HashMap::new() };
        let mut sessions = locked(&self.0);
        let session = sessions.entry(session.clone()).or_insert_with(new);
        session.kept.take_if(|_| session.last != *sandbox);
        session.last = sandbox.clone();
    }

    pub fn last_sandbox(&self, session: &SessionName) -> Option<SandboxRef> {
        locked(&self.0).get(session).map(|session| session.last.clone())
    }

    /// Lets the workers of a session that has closed end.
    pub fn close(&self, session: &SessionName) {
        locked(&self.0).remove(session);
    }

    pub fn close_all(&self) {
        locked(&self.0).clear();
    }

    /// The worker in this sandbox, which is started if there is none.
    pub async fn enter(
        &self,
        sandbox: &SandboxRef,
        inheritance: &Inheritance,
        platform: &Arc<dyn Platform>,
        home: &Path,
    ) -> Result<Inside> {
        let closed = || ErrorKind::NotRunning.error("its session has closed");
        let opener: &Opener = sandbox.opener.downcast_ref().ok_or_else(closed)?;
        let key = (sandbox.key.clone(), inheritance.login.is_some());
        let slot = locked(&self.0).get_mut(&opener.session).map(|session| {
            session.slots.retain(|_, slot| is_in_use(slot));
            session.slots.entry(key).or_default().clone()
        });
        let slot = slot.ok_or_else(closed)?;
        let entering = async {
            let mut slot = slot.lock().await;
            if let Some((worker, variables)) = &*slot
                && let Some(worker) = worker.upgrade()
            {
                return Ok(Inside { worker, variables: variables.clone() });
            }
            let inside = connect(opener.sandbox.open().await?, inheritance, platform, home).await?;
            *slot = Some((inside.worker.downgrade(), inside.variables.clone()));
            Result::Ok(inside)
        };
        let inside = tokio::time::timeout(OPEN_PATIENCE, entering).await.map_err(|_| {
            ErrorKind::SpawnFailed.error(format!(
                "nothing ran, as the sandbox started no worker in {} s: try again, or restart the client",
                OPEN_PATIENCE.as_secs()
            ))
        })??;
        if let Some(session) = locked(&self.0).get_mut(&opener.session)
            && session.last == *sandbox
        {
            let worker = inside.worker.clone();
            session.kept = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(KEPT_FOR).await;
                drop(worker);
            })));
        }
        Ok(inside)
    }
}

fn is_in_use(slot: &Arc<Slot>) -> bool {
    let has_worker = |slot: &Option<(WeakWorker, _)>| {
        slot.as_ref().is_some_and(|(worker, _)| worker.upgrade().is_some())
    };
    Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|slot| has_worker(&slot))
}

async fn connect(
    WorkerLink(way): WorkerLink,
    inheritance: &Inheritance,
    platform: &Arc<dyn Platform>,
    home: &Path,
) -> Result<Inside> {
    let (streams, covers_login) = match way {
        Way::Streams(streams) => (streams, false),
        Way::Command { argv, env } => {
            let about = |error: jobwarden_core::Error| error.about("the sandbox's command");
            JobSpec::argv(&argv).validate().map_err(about)?;
            let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
            let mut program = Program::new(Command::Argv(argv), cwd, inheritance.with_login(env));
            program.stdio = Stdio::Pipes { stdin: true, split: true };
            let platform = platform.clone();
            let started = blocking(move || platform.start(program)).await?.map_err(about)?;
            (Streams::of_command(started), true)
        }
    };
    let (worker, env) = Worker::connect(streams, home, platform.clone()).await?;
    let variables = SandboxVariables::new(&std::env::vars_os().collect(), env, covers_login);
    Ok(Inside { worker, variables: Arc::new(variables) })
}
