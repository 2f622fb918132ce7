//! One run of a recipe: its place among the session's jobs, and the calls that wait for it.

use std::ffi::OsStr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use jobwarden_core::hint::Circumstances;
use jobwarden_core::recipe::Recipe;
use jobwarden_core::schedule::{Dependency, Plan};
use jobwarden_core::{JobId, Reason};
use jobwarden_process::pool::locked;
use jobwarden_store::PortLease;
use uuid::Uuid;

use super::exact::Exact;
use super::stop::Ender;
use crate::clients::Client;

/// How many clients a job remembers having reported its readiness to. An earlier one is told again.
const MOST_TOLD_CLIENTS: usize = 32;

/// Counts those who wait for something.
#[derive(Default)]
pub(crate) struct Waiters(Arc<()>);

/// Counts as one of some [`Waiters`] until it is dropped.
pub(crate) type Waiting = Arc<()>;

impl Waiters {
    pub fn join(&self) -> Waiting {
        self.0.clone()
    }

    pub fn has_any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// Why a job counts as ready.
#[derive(Debug, Clone)]
pub(crate) struct Verdict {
    pub reason: Reason,
    /// The line that its pattern matched.
    pub matched: Option<String>,
}

/// What the job's actor has found out about its condition. Only that actor writes its findings.
#[derive(Default)]
pub(crate) struct Readiness {
    /// It is taken back when the port or the probe that gave it fails a check.
    pub verdict: Mutex<Option<Verdict>>,
    /// The clients to which a result has reported this verdict, by name.
    pub reported_to: Mutex<Vec<String>>,
    /// Its `until_ok` passed before it had started, and has not failed since.
    pub passed_before: AtomicBool,
    /// How its `until_ok` last failed.
    pub last_probe: Mutex<Option<String>>,
    /// Calls and queued jobs. Its port and its `until_ok` are polled only while there is one.
    pub waiters: Waiters,
}

impl Readiness {
    pub fn verdict(&self) -> Option<Verdict> {
        locked(&self.verdict).clone()
    }

    pub fn is_reported_to(&self, client: &str) -> bool {
        locked(&self.reported_to).iter().any(|name| name == client)
    }

    /// Notes that the client is told the verdict. False if it knew already.
    pub fn report_to(&self, client: &str) -> bool {
        let mut told = locked(&self.reported_to);
        if told.iter().any(|name| name == client) {
            return false;
        }
        if told.len() == MOST_TOLD_CLIENTS {
            told.remove(0);
        }
        told.push(client.to_owned());
        true
    }
}

/// A job that has been checked and allowed. Calls keep it after the job has left memory.
pub(crate) struct Run {
    pub recipe: Arc<Recipe>,
    /// The client whose state it persists.
    pub client: Arc<Client>,
    /// The name of the client that asked for this run, which may have restarted another's job.
    pub caller: String,
    pub circumstances: Circumstances,
    /// How the state that it starts from differs from what its caller may expect.
    pub state_note: Option<String>,
    /// The earlier jobs that it comes after.
    pub after: Vec<Dependency>,
    /// The jobs of its own batch that it comes after, by their places there.
    pub after_siblings: Vec<usize>,
    /// Its port, until it has no process left. It shares that with the run that takes its place.
    pub port_lease: Mutex<Option<Arc<PortLease>>>,
    /// The earlier run of the same job.
    pub previous: Option<JobId>,
    /// How many automatic restarts have led to it.
    pub restarts: u32,
    /// How many of those have not been given back by a refill.
    pub used_restarts: u32,
    /// If it is heavy, its name in the line for places, which it hands down to its processes.
    pub ticket: Option<Uuid>,
    /// Whether it holds one of those places. Only the supervisor writes this.
    pub holds_place: AtomicBool,
    /// Whether input has been given to it, at its start or by a send.
    pub has_had_input: AtomicBool,
    /// The starter reads every byte, and the job waits for it.
    pub piped: bool,
    /// What that starter reads, if it is not the log.
    pub exact: Option<Arc<Exact>>,
    /// The calls that would report its end.
    pub waiters: Waiters,
    pub readiness: Readiness,
    /// The first kill or replacement that was asked for.
    pub ender: OnceLock<Ender>,
    /// What the next wait on it has to say about the end of the jobs that it has replaced.
    pub replacement_notes: Arc<Mutex<Vec<String>>>,
}

/// How a sentence names a job, such as `j3` or `j3 (db)`.
pub(crate) fn label(id: JobId, run: Option<&Run>) -> String {
    let name = run.and_then(|run| run.recipe.spec.name.as_ref());
    name.map_or_else(|| id.to_string(), |name| format!("{id} ({name})"))
}

impl Run {
    /// A first run, which waits for no other job.
    pub fn new(recipe: Arc<Recipe>, client: Arc<Client>, caller: String) -> Self {
        Self {
            ticket: recipe.is_heavy.then(Uuid::now_v7),
            holds_place: AtomicBool::new(false),
            has_had_input: AtomicBool::new(recipe.spec.input.is_some()),
            recipe,
            client,
            caller,
            circumstances: Circumstances::default(),
            state_note: None,
            after: Vec::new(),
            after_siblings: Vec::new(),
            port_lease: Mutex::default(),
            previous: None,
            restarts: 0,
            used_restarts: 0,
            piped: false,
            exact: None,
            waiters: Waiters::default(),
            readiness: Readiness::default(),
            ender: OnceLock::new(),
            replacement_notes: Arc::default(),
        }
    }

    /// The run that follows this one, which has failed as the job `id`.
    pub fn next(&self, id: JobId, used_restarts: u32) -> Self {
        let restarts = self.restarts + 1;
        let mut circumstances = self.circumstances;
        circumstances.restarts = used_restarts < self.recipe.spec.restart;
        let first = Self::new(self.recipe.clone(), self.client.clone(), self.caller.clone());
        let port_lease = locked(&self.port_lease).clone().into();
        Self { previous: Some(id), port_lease, restarts, used_restarts, circumstances, ..first }
    }

    /// What the result of its start has to say about the persisted state, its file and its session.
    pub fn take_state_notes(&self) -> impl Iterator<Item = String> {
        let loss = self.previous.is_none().then(|| self.client.persisted.take_loss()).flatten();
        let loss = loss.filter(|_| !self.recipe.spec.fresh);
        [loss, self.state_note.clone(), self.recipe.env_file_note(), self.client.take_note_on_tie()]
            .into_iter()
            .flatten()
    }

    pub fn name(&self) -> Option<&str> {
        self.recipe.spec.name.as_deref()
    }

    /// The file of its stack.
    pub fn stack(&self) -> Option<&OsStr> {
        self.recipe.spec.stack.as_deref()
    }

    /// Whether both have one name, in one stack or in none.
    pub fn is_same_job(&self, other: &Self) -> bool {
        self.name().is_some() && (self.name(), self.stack()) == (other.name(), other.stack())
    }

    /// Whether starting the other in its place would change nothing.
    pub fn runs_as(&self, other: &Self) -> bool {
        self.is_same_job(other) && self.recipe.runs_as(&other.recipe)
    }

    /// Whether callers may see it `queued`.
    pub fn may_queue(&self) -> bool {
        let spec = &self.recipe.spec;
        !spec.after.is_empty() || spec.queue.is_some() || self.recipe.is_heavy || self.restarts > 0
    }

    /// What the scheduler needs to know. `batch` has the ids of the jobs that were started with it.
    pub fn plan(&self, batch: &[JobId]) -> Plan {
        let spec = &self.recipe.spec;
        let siblings = self.after_siblings.iter().filter_map(|at| batch.get(*at));
        let siblings =
            siblings.map(|job| Dependency { job: *job, by_name: true, has_succeeded: false });
        Plan {
            name: spec.name.clone(),
            stack: spec.stack.clone(),
            replace: spec.replace && self.restarts == 0,
            previous: self.previous,
            after: self.after.iter().copied().chain(siblings).collect(),
            queue: spec.queue.clone(),
            is_heavy: self.recipe.is_heavy,
            has_condition: !spec.ready.is_empty(),
            has_probe: spec.ready.until_ok.is_some(),
            restarts: self.used_restarts,
            restarts_left: spec.restart.saturating_sub(self.used_restarts),
            has_room: !self.may_queue(),
        }
    }
}
