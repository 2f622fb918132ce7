//! Keeps a known client's own rules and sandbox: no more gets past jobwarden than gets past that
//! client's shell. The client judges each script, and whatever goes wrong on the way is a refusal.

mod adapter;
mod codex;
mod denied_files;
mod gemini;
mod lent;
mod opencode;
mod typing;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jobwarden_actors::{Policy, Sandbox, Session};
use jobwarden_core::script::{Script, scripts};
use jobwarden_core::shell::{self, ShellKind};
use jobwarden_core::{Command, Input, JobInfo, Proposal, SessionName};
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, InputRequiredResult};
use rmcp::service::RequestContext;

use self::adapter::AdapterCall;
pub(super) use self::adapter::MARK;
pub(super) use self::codex::CAPABILITY;
use self::codex::{CodexCall, Decisions};
pub use self::gemini::check as check_gemini;
use self::typing::{TypedLines, Typing};
use super::Options;
use crate::Profile;
use crate::profile::Guarding;

/// What one server remembers between the calls that it guards.
pub(super) struct Guards {
    typed: TypedLines,
    decisions: Decisions,
    program: PathBuf,
    is_far: bool,
    foreign_shell: Option<String>,
}

/// The guard of one call.
#[derive(Clone)]
pub(super) struct Guard(Arc<Call>);

struct Call {
    judge: Judge,
    typing: Typing,
    /// The sandbox in which Codex's own shell would run now.
    sandbox: Option<Arc<dyn Sandbox>>,
    /// jobwarden's own, for a worker.
    program: PathBuf,
    /// Jobs run on another machine, and so outside any sandbox of the client.
    is_far: bool,
    /// The name of the jobs' shell, if a judge would misread its scripts as those of bash.
    foreign_shell: Option<String>,
}

/// Who decides whether a script may run.
enum Judge {
    Adapter(AdapterCall),
    Gemini,
    Codex(CodexCall),
    /// Nobody can, for this reason.
    Nobody(String),
}

impl Guards {
    /// `shell` runs the jobs' commands, if that is known.
    pub fn new(options: &Options, shell: Option<&OsStr>) -> Self {
        // To PowerShell `echo a\; rm b` is two commands, and to `cmd` so is `echo 'a & del b'`.
        let is_foreign = |shell: &&OsStr| {
            cfg!(windows) && !matches!(ShellKind::of(shell), ShellKind::Bash | ShellKind::Sh)
        };
        Self {
            foreign_shell: shell.filter(is_foreign).map(shell::title),
            typed: TypedLines::default(),
            decisions: Decisions::default(),
            program: options.program.clone().unwrap_or_else(|| "jobwarden".into()),
            is_far: options.is_far,
        }
    }

    /// The guard of a call from this client, which starts its own shell in `here`. `None` if
    /// jobwarden does not know how the client protects its user.
    pub fn of_call(
        &self,
        client: Profile,
        request: &mut RequestContext<RoleServer>,
        params: &CallToolRequestParams,
        here: Option<PathBuf>,
    ) -> Option<Guard> {
        let judge = match client.guarding? {
            Guarding::Adapter => AdapterCall::of(request, here).map(Judge::Adapter),
            Guarding::Gemini => Ok(Judge::Gemini),

            Guarding::Codex => {
                CodexCall::of(&request.meta, params, self.decisions.clone()).map(Judge::Codex)
            }
        };
        let judge = judge.unwrap_or_else(|cause| {
            Judge::Nobody(format!(
                "nothing ran, as jobwarden cannot apply this client's rules and sandbox: {cause}. \
                 Ask the user to run `jobwarden setup {}` and to restart the client",
                client.name
            ))
        });
        let sandbox = match &judge {
            Judge::Codex(call) => call.sandbox(&self.program),
            _ => None,
        };
        Some(Guard(Arc::new(Call {
            judge,
            sandbox,
            program: self.program.clone(),
            typing: self.typed.for_call(),
            is_far: self.is_far,
            foreign_shell: self.foreign_shell.clone(),
        })))
    }
}

impl Guard {
    /// The session, with the client's rules and sandbox.
    pub async fn protect(&self, session: Session) -> Session {
        let sandbox = match &self.0.judge {
            Judge::Adapter(call) => call.sandbox(&self.0.program).await,
            _ => self.0.sandbox.clone(),
        };
        match sandbox.filter(|_| !self.0.is_far) {
            Some(sandbox) => session.with_sandbox(sandbox),
            None => session,
        }
        .with_policy(self.clone())
    }

    /// What to answer the call with in place of its result, if the user has to be asked first.
    pub fn question(&self) -> Option<InputRequiredResult> {
        if let Judge::Codex(call) = &self.0.judge { call.question() } else { None }
    }

    /// The call has failed, so nothing that it was allowed to type has reached the job.
    pub fn note_failure(&self) {
        self.0.typing.take_back();
    }

    async fn judge(&self, scripts: &[Script]) -> Result<(), String> {
        match &self.0.judge {
            Judge::Adapter(call) => call.judge(scripts).await,
            Judge::Gemini => gemini::judge().await,
            Judge::Codex(call) => call.judge(scripts).await,
            Judge::Nobody(reason) => Err(reason.clone()),
        }
    }

    /// Whether the client's own shell would run in a sandbox now.
    fn has_sandbox(&self) -> bool {
        match &self.0.judge {
            Judge::Adapter(call) => call.has_sandbox(),

            _ => self.0.sandbox.is_some(),
        }
    }
}

impl Policy for Guard {
    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        let mut scripts = scripts(jobs);
        if let (Some(shell), Judge::Adapter(_) | Judge::Codex(_)) =
            (&self.0.foreign_shell, &self.0.judge)
            && scripts.iter().any(|script| matches!(script.command, Command::Shell(_)))
        {
            return Err(format!(
                "nothing ran, as this client's rules would read the script as bash, and it would \
                 run in {shell}: give argv instead, or ask the user to install Git for Windows \
                 and to set no other --shell"
            ));
        }
        for script in &mut scripts {
            script.unsandboxed = self.has_sandbox() && (script.unsandboxed || self.0.is_far);
        }
        self.judge(&scripts).await
    }

    /// The client judges the read as it would judge `cat`.
    async fn on_read(&self, _: &SessionName, path: &Path) -> Result<(), String> {
        let command = Command::Argv(vec!["cat".into(), path.into()]);
        let unsandboxed = self.has_sandbox() && self.0.is_far;
        match &self.0.judge {
            Judge::Adapter(call) => {
                let directory = call.directory().or(path.parent()).unwrap_or(path).into();
                call.judge(&[Script { command, directory, env: Vec::new(), unsandboxed }]).await
            }
            Judge::Codex(call) => call.judge_read(&command, unsandboxed).await,
            _ => self.judge(&[]).await,
        }
    }

    async fn on_send(&self, job: &JobInfo, input: Input) -> Result<Input, String> {
        // Codex does not judge what is typed to its own shell either.
        if matches!(self.0.judge, Judge::Codex(_)) {
            return Ok(input);
        }
        let judge = async |lines| {
            let script = Script {
                command: Command::Shell(lines),
                directory: job.cwd.clone(),
                env: Vec::new(),
                unsandboxed: self.has_sandbox() && !job.sandboxed,
            };
            self.judge(&[script]).await
        };
        self.0.typing.add(job, &input, judge).await.map(|()| input)
    }
}
