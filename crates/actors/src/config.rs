//! The settings of a system.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use educe::Educe;
use jobwarden_core::recipe::ClientSettings;
use jobwarden_core::redact::Redaction;
use jobwarden_core::text::Pattern;
use jobwarden_core::{Cause, EnvPolicy, ErrorKind, Result, Secret};

use crate::policy::{AnyPolicy, Policy};

/// The smallest cap that leaves room for a log's start, its end and its record.
const LEAST_CAP: u64 = 4096;

/// Where a system keeps its files, and its limits. Start from `default` and set fields.
#[derive(Educe, Debug, Clone)]
#[educe(Default)]
#[non_exhaustive]
pub struct Config {
    /// The directory of logs and records. The default is `jobwarden` in the user's state directory.
    #[educe(Default = default_home())]
    pub home: PathBuf,
    /// The most jobs with live processes. A start past it is refused. The default is 1024.
    #[educe(Default = 1024)]
    pub max_jobs: usize,
    /// How many places the home has for [heavy](jobwarden_core::JobSpec::heavy) jobs, as this system's
    /// sessions count. The default is a quarter of the cores, and at least 1.
    pub max_heavy: Option<usize>,
    /// A pattern. Each job is heavy if a line of its command matches.
    pub heavy_if: Option<String>,
    /// The cap on one job's log, past which its start and newest output are kept. 256 MiB.
    #[educe(Default = 256 << 20)]
    pub max_log_bytes: u64,
    /// The cap on the whole home, past which the oldest logs go. 2 GiB.
    #[educe(Default = 2 << 30)]
    pub max_store_bytes: u64,
    /// How long an ended job is kept. Seven days.
    #[educe(Default = Duration::from_secs(7 * 24 * 3600))]
    pub keep: Duration,
    /// The timeout of a job that names none.
    pub default_timeout: Option<Duration>,
    /// The longest that one call waits. A longer wait is cut, and its report says so.
    pub max_wait: Option<Duration>,
    /// Which variables jobs inherit.
    pub env_policy: EnvPolicy,
    /// Where jobs start, until one has persisted its directory. The default is this process's own.
    pub cwd: Option<PathBuf>,
    /// Add what the user's login shell sets up to the jobs' environment. While its profile fails or
    /// has not finished after 5 s, jobs run without, and the first report has a note.
    pub login: bool,
    /// What runs a [`Command::Shell`](jobwarden_core::Command::Shell), given `-c` and the script.
    pub shell: Option<OsString>,
    /// A command, such as a sandbox, under which every job runs.
    pub wrap: Vec<OsString>,
    /// If there are any, jobs can write only beneath these directories, in the temporary directory
    /// and to devices. A relative one starts from where jobs do. Where the kernel cannot enforce that, a start fails. It guards against
    /// mistakes, not attackers.
    pub confine: Vec<PathBuf>,
    /// A script to run when a job ends that no call is waiting for, with the job's fields in
    /// variables named `JOBWARDEN_ENDED_…`. It is neither wrapped nor confined, and has a minute.
    pub on_end: Option<String>,
    /// Secrets among the variables are masked by default, before they reach a log, a record, a screen
    /// or a result. This also masks them in what [`pipe`](crate::Session::pipe) and
    /// [`lines`](crate::Session::lines) give their caller, and for clients that set `no_redact`.
    pub redact: bool,
    /// Mask nothing but [`secrets`](Self::secrets). It has no effect beside `redact`.
    pub no_redact: bool,
    /// Values that are masked for every reader, whatever the other settings. One under 8 bytes is not.
    pub secrets: Vec<Secret>,
    /// Clients that [`connect`](crate::Session::connect) to a session under the same name share
    /// their news and what their jobs persist. By default each has its own.
    pub client_name: Option<String>,
    pub(crate) policy: Option<Arc<dyn AnyPolicy>>,
}

impl Config {
    /// The defaults, with this home.
    pub fn at(home: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), ..Self::default() }
    }

    /// Has `policy` see every start and send.
    pub fn policy(self, policy: impl Policy) -> Self {
        Self { policy: Some(Arc::new(policy)), ..self }
    }

    /// These settings with a name for their client, and that name.
    pub(crate) fn for_new_client(&self) -> (Self, String) {
        let name = self.client_name.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        (Self { client_name: Some(name.clone()), ..self.clone() }, name)
    }

    /// What a new client sends with each start.
    pub(crate) fn client_settings(&self) -> ClientSettings {
        ClientSettings {
            name: self.client_name.clone().unwrap_or_default(),
            cwd: self.cwd.clone().map(Into::into),
            login: self.login,
            timeout: self.default_timeout,
            env_policy: self.env_policy,
            shell: self.shell.clone(),
            wrap: self.wrap.clone(),
            on_end: self.on_end.clone(),
            heavy_if: self.heavy_if.clone(),
            redaction: self.redaction(),
            secrets: self.secrets.clone(),
            confine: self.confine.iter().map(Into::into).collect(),
            ..ClientSettings::default()
        }
    }

    pub(crate) fn redaction(&self) -> Redaction {
        match (self.redact, self.no_redact) {
            (true, _) => Redaction::Always,
            (false, true) => Redaction::Off,
            (false, false) => Redaction::Usual,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.home.as_os_str().is_empty() {
            let fault = "the user has no directory to keep logs in, so choose another home: \
                         a small temporary directory will do";
            return Err(ErrorKind::InvalidArgument.error(fault).because(Cause::HomeUnwritable));
        }
        if let Some(source) = &self.heavy_if {
            Pattern::new(source).map_err(|error| error.about("heavy-if"))?;
        }
        let fault: String = if self.confine.iter().any(|dir| dir.as_os_str().is_empty()) {
            "confine has an empty path: name a directory that jobs may write to".into()
        } else if self.max_jobs == 0 {
            "max-jobs is 0, so nothing could run: use 1 or more".into()
        } else if self.max_heavy == Some(0) {
            "max-heavy is 0, so no heavy job could run: use 1 or more".into()
        } else if let least @ ..LEAST_CAP = self.max_log_bytes.min(self.max_store_bytes) {
            format!(
                "a cap of {least} bytes holds no log: max-log-bytes and max-store-bytes need 4KiB or more"
            )
        } else {
            return Ok(());
        };
        Err(ErrorKind::InvalidArgument.error(fault))
    }
}

/// `XDG_STATE_HOME` is honoured, but `XDG_RUNTIME_DIR` is never needed.
fn default_home() -> PathBuf {
    let named =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = named.or_else(jobwarden_process::state_dir);
    state.map(|state| state.join("jobwarden")).unwrap_or_default()
}
