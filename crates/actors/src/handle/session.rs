//! A session: the jobs of one agent, in this process or another.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::hint::cut_wait_note;
use jobwarden_core::protocol::{Jobs, Lease, Reply, Request, Start};
use jobwarden_core::recipe::{ClientSettings, Environment, SandboxRef, Starter};
use jobwarden_core::redact::{Redaction, Secrets};
use jobwarden_core::{
    Input, JobId, JobInfo, JobRef, JobSpec, Kill, List, Listing, Read, Report, Result, SessionName,
    Wait,
};
use jobwarden_process::pool::locked;
use tracing::{Instrument, Span};

use super::Job;

use super::transport::{Transport, unexpected};
use crate::policy::{AnyPolicy, Policy};
use crate::{Config, Sandbox, workers};

/// Owns jobs, and reaches no other session's. Get one from [`JobSystem::session`](super::JobSystem::session),
/// or from [`Session::connect`] for a session in another process.
///
/// # Order
///
/// A call sees all that calls which returned before it did. Calls that run at once have no order
/// among them, but no two are given the same new output. When a call reports that a command has
/// ended, all that it wrote can be read, and its name is free.
///
/// # Drops
///
/// It is cheap to clone, and dropping it leaves the session open and its jobs running. They end at
/// [`close`](Self::close), or with their system.
///
/// # Cancelling
///
/// Dropping the future of any call cancels it. A cancelled call consumes no output and leaves the
/// job running, except that a cancelled start ends its job, whose id nobody has. A kill or a close
/// that has begun goes on, and input that the job has taken stays taken.
///
/// # Errors
///
/// A command that fails is a normal result. Beside what each method names, any call can give these:
///
/// | [`ErrorKind`](jobwarden_core::ErrorKind) | When |
/// |---|---|
/// | `NotFound`, `WrongSession` | There is no such job, or it is another session's. |
/// | `NotRunning` | The session is closed, or the link to it broke. The message says what may have happened. |
/// | `Storage` | A record or a log cannot be read. |
/// | `Unsupported` | The session's server is of another release, and does not understand the call. Nothing was done. |
///
/// ```
/// # use jobwarden_actors::{Config, JobSystem};
/// # use jobwarden_core::Wait;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
/// # let home = tempfile::tempdir().unwrap();
/// let system = JobSystem::open(Config::at(home.path())).await?;
/// let session = system.session("agent").await?;
/// let report = session.run("echo 1 failed; exit 3", Wait::secs(60)).await?;
/// assert_eq!((report.output(), report.job.exit_code()), ("1 failed\n", Some(3)));
/// session.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    shared: Arc<Shared>,
    scope: Arc<Scope>,
}

/// What one handle of a session adds to every job that it starts.
#[derive(Clone, Default)]
struct Scope {
    cwd: Option<PathBuf>,
    /// `None` removes the variable.
    env: BTreeMap<OsString, Option<OsString>>,
    labels: BTreeMap<String, String>,
    policies: Vec<Arc<dyn AnyPolicy>>,
    sandbox: Option<SandboxRef>,
    is_aside: bool,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("name", self.name()).finish_non_exhaustive()
    }
}

struct Shared {
    name: SessionName,
    transport: Transport,
    config: Config,
    client: Mutex<ClientSettings>,
    /// The secrets of the last error or labels, after the variables that they were found in.
    secrets: Mutex<Option<(Environment, Secrets)>>,
}

impl Session {
    pub(crate) fn new(name: SessionName, transport: Transport, config: &Config) -> Self {
        let client = Mutex::new(config.client_settings());
        let shared = Arc::new(Shared {
            name,
            transport,
            config: config.clone(),
            client,
            secrets: Mutex::default(),
        });
        Self { shared, scope: Arc::default() }
    }

    /// Its name.
    pub fn name(&self) -> &SessionName {
        &self.shared.name
    }

    /// Changes [`Config::cwd`] for the later starts of this handle and its clones.
    pub fn set_cwd(&self, cwd: impl Into<PathBuf>) {
        locked(&self.shared.client).cwd = Some(cwd.into().into());
    }

    /// This handle, with another [`Config::cwd`](crate::Config::cwd): its jobs start there, until
    /// one has persisted its directory. Clones that were made earlier stay as they are.
    pub fn with_cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.scope).cwd = Some(cwd.into());
        self
    }

    /// This handle, with a variable for each job that it starts. A job's own wins.
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.scope).env.insert(name.into(), Some(value.into()));
        self
    }

    /// This handle, with a variable removed from each job that it starts, unless the job sets it.
    pub fn without_env(mut self, name: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.scope).env.insert(name.into(), None);
        self
    }

    /// This handle, for a host's own calls on a session that it shares with a model. Such handles get
    /// their own copy of the news, so they use up none of the model's. A job that begins and ends
    /// within one of their calls is no news to the model.
    pub fn aside(mut self) -> Self {
        Arc::make_mut(&mut self.scope).is_aside = true;
        self
    }

    /// This handle, with a label for each job that it starts. It wins over a job's own.
    pub fn with_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.scope).labels.insert(key.into(), value.into());
        self
    }

    /// This handle, with one more policy for its starts and sends. It comes after
    /// [`Config::policy`], and its reason for a denial is the error's whole message.
    pub fn with_policy(mut self, policy: impl Policy) -> Self {
        Arc::make_mut(&mut self.scope).policies.push(Arc::new(policy));
        self
    }

    /// Each policy, with the words that come before its reason for a denial.
    pub(super) fn policies(&self) -> impl Iterator<Item = (&dyn AnyPolicy, &'static str)> {
        let hosts =
            self.config().policy.iter().map(|it| (&**it, "the host's policy denies this: "));
        hosts.chain(self.scope.policies.iter().map(|it| (&**it, "")))
    }

    /// This handle, with a sandbox for each job that it starts or restarts, and for their probes.
    ///
    /// From now on, a start through the session's [socket](Self::listen) runs in it too. Earlier jobs
    /// stay in the sandbox that they have. Starts fail with `Unsupported` on Windows, and in a
    /// session of another process.
    pub fn with_sandbox(mut self, sandbox: Arc<dyn Sandbox>) -> Self {
        let sandbox = workers::refer_to(self.name().clone(), sandbox);
        if let Transport::Local(local) = self.transport() {
            local.engine.workers.note(self.name(), &sandbox);
        }
        Arc::make_mut(&mut self.scope).sandbox = Some(sandbox);
        self
    }

    /// The labels that this handle gives its jobs, masked for a span.
    #[doc(hidden)]
    pub fn span_labels(&self) -> BTreeMap<String, String> {
        self.masked(&self.scope.labels, Vec::new())
    }

    /// Runs the login shell now, if that is set, so that the first start need not wait for it.
    pub(super) fn begin_login(&self) {
        if let (Transport::Local(local), true) = (self.transport(), self.config().login) {
            let origin = crate::origin::of_this_process().into();
            let (local, starter) =
                (local.clone(), Starter { settings: self.client_settings(), origin });
            tokio::spawn(async move { local.login(&starter).await });
        }
    }

    /// Starts a job, and returns when it has its process or is queued.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` or `Limit` for a spec that does not [validate](JobSpec::validate), `Denied`
    /// by the policy, `NameInUse`, and `Limit` at [`Config::max_jobs`]: then nothing ran.
    /// `SpawnFailed` leaves a `failed` job, which the error names.
    pub async fn start(&self, spec: impl Into<JobSpec>) -> Result<Job> {
        self.launch(spec.into(), false).await
    }

    /// Starts a job and waits. A short command needs only this call. The wait's conditions also say
    /// when the job is [ready](JobInfo::ready), after the call has returned too.
    ///
    /// # Errors
    ///
    /// Those of [`start`](Self::start) and of [`wait`](Self::wait).
    pub async fn run(&self, spec: impl Into<JobSpec>, wait: Wait) -> Result<Report> {
        let start = |wait| self.start_request(spec.into(), wait, false);
        self.waiting(wait, start).await
    }

    /// The handle of a job that was started earlier.
    pub async fn job(&self, job: impl Into<JobRef>) -> Result<Job> {
        Ok(Job::new(self.clone(), self.status(job).await?.id))
    }

    /// Waits for a job, then returns its new output. Running out of time leaves the job running.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` for a pattern that does not compile.
    pub async fn wait(&self, job: impl Into<JobRef>, wait: Wait) -> Result<Report> {
        self.wait_any([job], wait).await
    }

    /// Waits for the first of these jobs to meet a condition. With none, it is [`Self::wait_next`].
    pub async fn wait_any(
        &self,
        jobs: impl IntoIterator<Item = impl Into<JobRef>>,
        mut wait: Wait,
    ) -> Result<Report> {
        let jobs: Vec<JobRef> = jobs.into_iter().map(Into::into).collect();
        wait.until_alert = jobs.is_empty() && !wait.peek;
        self.waiting(wait, |wait| Request::Wait { jobs, wait }).await
    }

    /// Waits for the next job whose own result has not shown its end yet, or for an alert. Fails with
    /// `NotRunning` at once if there is none.
    pub async fn wait_next(&self, wait: Wait) -> Result<Report> {
        self.wait_any(None::<JobId>, wait).await
    }

    /// Reads cleaned text, without waiting.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` for a bad pattern, or a stream or a screen that the job does not have.
    pub async fn read(&self, job: impl Into<JobRef>, read: Read) -> Result<Report> {
        self.report(Request::Read { job: job.into(), read }).await
    }

    /// Sends input, then waits for the answer. What the job has not taken in time is dropped, and
    /// the report has [`sent`](Report::sent) and a note. [`JobSpec::input`] needs no wait.
    ///
    /// # Errors
    ///
    /// `NoStdin` without an open stdin or a terminal, `NotRunning` once the job has ended, `Denied`
    /// by the policy, and `Limit` for input that does not [validate](Input::validate).
    pub async fn send(&self, job: impl Into<JobRef>, input: Input, wait: Wait) -> Result<Report> {
        input.validate()?;
        let rest = if input.eof { "the rest and the end-of-file were" } else { "the rest was" };
        let request = |wait| Request::Send { job: job.into(), input, wait: Some(wait) };
        let mut report = self.waiting(wait, request).await?;
        report.notes.extend(report.sent.map(|sent| {
            format!("the job took only {sent} bytes, and {rest} dropped: send that again, with a longer wait")
        }));
        Ok(report)
    }

    /// Ends a job, and returns when all its processes are gone. A job that is over stays as it is.
    pub async fn kill(&self, job: impl Into<JobRef>, kill: Kill) -> Result<Report> {
        self.report(Request::Kill { job: job.into(), kill, is_cancel: false }).await
    }

    /// Describes a job.
    pub async fn status(&self, job: impl Into<JobRef>) -> Result<JobInfo> {
        self.info(Request::Status { job: job.into(), usage: false }).await
    }

    /// Describes a job with its [`usage`](JobInfo::usage), which costs a scan of the process table.
    pub async fn inspect(&self, job: impl Into<JobRef>) -> Result<JobInfo> {
        self.info(Request::Status { job: job.into(), usage: true }).await
    }

    /// Lists jobs.
    pub async fn list(&self, list: List) -> Result<Listing> {
        match self.call(Request::List(list)).await? {
            Reply::Listing(listing) => Ok(listing),
            _ => Err(unexpected()),
        }
    }

    /// Ends the session's jobs, and returns when they are gone. Their records and logs stay.
    pub async fn close(&self) -> Result<()> {
        self.call(Request::Close).await.map(drop)
    }

    pub(super) async fn launch(&self, spec: JobSpec, piped: bool) -> Result<Job> {
        let at_once = Wait::up_to(Duration::ZERO).max_bytes(0).peek().ignore_input();
        let report = self.report(self.start_request(spec, at_once, piped)).await?;
        Ok(Job::new(self.clone(), report.job.id).with_notes(report.notes))
    }

    fn start_request(&self, spec: JobSpec, wait: Wait, piped: bool) -> Request {
        let start = Start::new(Jobs::New(vec![spec]), wait, self.client_settings());
        Request::Start(Box::new(Start { piped, ..start }))
    }

    /// What this handle sends with each start.
    pub(super) fn client_settings(&self) -> ClientSettings {
        let mut settings = locked(&self.shared.client).clone();
        let Scope { cwd, env, labels, sandbox, .. } = Scope::clone(&self.scope);
        settings.cwd = cwd.map(Into::into).or(settings.cwd);
        for (name, value) in env {
            match value {
                Some(value) => settings.env.push((name, value)),
                None => settings.env_remove.push(name),
            }
        }
        ClientSettings { labels, sandbox, ..settings }
    }

    pub(super) fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Cuts a wait to the longest that is allowed, and gives that if it did.
    pub(super) fn cut(&self, wait: &mut Wait) -> Option<Duration> {
        let cut = self.shared.config.max_wait.filter(|most| wait.limit > *most);
        wait.limit = cut.unwrap_or(wait.limit);
        cut
    }

    pub(super) async fn waiting(
        &self,
        mut wait: Wait,
        request: impl FnOnce(Wait) -> Request,
    ) -> Result<Report> {
        let cut = self.cut(&mut wait);
        let mut report = self.report(request(wait)).await?;
        report.cut_to = cut;
        report.notes.extend(cut.map(|cut| cut_wait_note(cut, report.reason)));
        Ok(report)
    }

    pub(super) async fn report(&self, request: Request) -> Result<Report> {
        match self.call(request).await? {
            Reply::Report(report) => Ok(*report),
            _ => Err(unexpected()),
        }
    }

    pub(super) async fn info(&self, request: Request) -> Result<JobInfo> {
        match self.call(request).await? {
            Reply::Info(info) => Ok(*info),
            _ => Err(unexpected()),
        }
    }

    pub(super) async fn call(&self, mut request: Request) -> Result<Reply> {
        let mut env = request.start().map(|start| start.added_env.clone()).unwrap_or_default();
        let start = request.start().map(|start| (start.specs().first(), &start.client));
        if let Some((spec, client)) = start {
            env.extend(spec.iter().flat_map(|spec| &spec.env).chain(&client.env).cloned());
        }
        // A start that is refused never has a job, and so no job's span.
        let span = start.map(|(spec, client)| {
            let labels = || {
                let mut labels = spec.map(|spec| spec.labels.clone()).unwrap_or_default();
                labels.extend(client.labels.clone());
                self.masked(&labels, env.clone())
            };
            tracing::info_span!("start", session = %self.name(), labels = ?labels())
        });
        let reply = async {
            self.transport().call_with(self.vet(request).await?, self.scope.is_aside).await
        };
        let reply = reply.instrument(span.clone().unwrap_or_else(Span::none));
        reply.await.map_err(|mut error| {
            self.secrets(env).mask(&mut error.message);
            if let Some(span) = &span {
                tracing::info!(parent: span, kind = error.kind.as_str(), %error, "the start failed");
            }
            error
        })
    }

    pub(super) fn masked(
        &self,
        labels: &BTreeMap<String, String>,
        env: Vec<(OsString, OsString)>,
    ) -> BTreeMap<String, String> {
        if labels.is_empty() {
            return BTreeMap::new();
        }
        let (mut labels, secrets) = (labels.clone(), self.secrets(env));
        for value in labels.values_mut() {
            secrets.mask(value);
        }
        labels
    }

    /// Masks a text of the host's own, as the output of its jobs is masked. The
    /// variables are those of this process.
    pub fn redact(&self, mut text: String) -> String {
        self.secrets(Vec::new()).mask(&mut text);
        text
    }

    /// `env` is a call's own variables.
    fn secrets(&self, mut env: Vec<(OsString, OsString)>) -> Secrets {
        match self.config().redaction() {
            Redaction::Off => env.clear(),
            Redaction::Usual | Redaction::Always => env.extend(std::env::vars_os()),
        }
        let mut last = locked(&self.shared.secrets);
        last.take_if(|(variables, _)| *variables != env);
        let find = || (env.clone(), Secrets::new(env, &self.config().secrets));
        last.get_or_insert_with(find).1.clone()
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.shared.transport
    }
}

/// Gives up a lease when it is dropped.
#[derive(Debug)]
pub(super) struct Leased(pub Session, pub Lease);

impl Drop for Leased {
    fn drop(&mut self) {
        self.0.transport().release(self.1);
    }
}
