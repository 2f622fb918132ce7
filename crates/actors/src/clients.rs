//! What a session remembers for each of its clients. All of it is in memory only.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jobwarden_core::hint::LostState;
use jobwarden_core::protocol::Origin;
use jobwarden_core::redact::Secrets;
use jobwarden_core::shell::{EnvChanges, LOGIN_SCRIPT, ShellState, login_changes};
use jobwarden_core::{Command, JobSpec};
use jobwarden_process::pool::locked;
use jobwarden_process::{Program, Stdio};
use tokio::time::Instant;

use crate::engine::Engine;
use crate::supervisor::{SessionMsg, SessionPort};
use crate::unlisted;

/// Past this many, the client that has been idle longest is forgotten: first one without a state.
const MOST_CLIENTS: usize = 256;
const LOGIN_PATIENCE: Duration = Duration::from_secs(5);
/// An interactive shell ignores TERM.
const LOGIN_GRACE: Duration = Duration::from_millis(200);

/// The clients by name, the most recent first.
#[derive(Default)]
pub(crate) struct Clients(Mutex<VecDeque<(String, Arc<Client>)>>);

impl Clients {
    pub fn get(&self, name: &str) -> Arc<Client> {
        let mut clients = locked(&self.0);
        let known = clients.iter().position(|(other, _)| other == name);
        let entry = known.and_then(|at| clients.remove(at));
        let (name, client) = entry.unwrap_or_else(|| (name.to_owned(), Arc::default()));
        if clients.len() >= MOST_CLIENTS {
            let stateless = clients.iter().rposition(|(_, client)| client.state().is_none());
            clients.remove(stateless.unwrap_or(MOST_CLIENTS - 1));
        }
        clients.push_front((name, client.clone()));
        client
    }
}

impl std::fmt::Debug for Clients {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Clients")
    }
}

#[derive(Default)]
pub(crate) struct Client {
    /// What its last `persist` job left.
    state: Mutex<Option<Arc<ShellState>>>,
    lost_state: Mutex<LostState>,
    login: Mutex<Option<PendingLogin>>,
    last_origin: Mutex<Option<Arc<Origin>>>,
}

pub(crate) type PendingLogin = Shared<BoxFuture<'static, Arc<Login>>>;

/// The outcome of running the user's login shell.
#[derive(Default)]
pub(crate) struct Login {
    pub changes: EnvChanges,
    /// Why there are none, until a result has said so.
    pub failure: Mutex<Option<String>>,
}

impl Client {
    pub fn state(&self) -> Option<Arc<ShellState>> {
        locked(&self.state).clone()
    }

    pub fn set_state(&self, state: ShellState) {
        *locked(&self.state) = Some(Arc::new(state));
    }

    /// Jobs keep their origin, which is mostly the same from one start to the next.
    pub fn share(&self, origin: Origin) -> Arc<Origin> {
        let mut last = locked(&self.last_origin);
        last.take_if(|last| **last != origin);
        last.get_or_insert_with(|| Arc::new(origin)).clone()
    }

    /// Notes what a new job will lose, and gives what the earlier ones lost.
    pub fn note_start(&self, spec: &JobSpec) -> LostState {
        let mut lost = locked(&self.lost_state);
        let earlier = if spec.persist { LostState::Nothing } else { *lost };
        std::mem::replace(&mut *lost, LostState::of(spec).max(earlier.min(LostState::Incidental)))
    }

    /// The first call runs the login shell in the environment `env`, whether it is awaited or not.
    pub fn login(
        &self,
        engine: &Arc<Engine>,
        session: &SessionPort,
        env: impl FnOnce() -> Vec<(OsString, OsString)>,
    ) -> PendingLogin {
        let start = || {
            let task = tokio::spawn(log_in(engine.clone(), session.clone(), env()));
            task.map(|login| Arc::new(login.unwrap_or_default())).boxed().shared()
        };
        locked(&self.login).get_or_insert_with(start).clone()
    }
}

async fn log_in(
    engine: Arc<Engine>,
    session: SessionPort,
    env: Vec<(OsString, OsString)>,
) -> Login {
    let named = env.iter().find(|(name, value)| name == "SHELL" && !value.is_empty());
    let shell = named.map_or_else(|| engine.platform.login_shell(), |(_, shell)| shell.clone());
    let (deadline, mut cause) = (Instant::now() + LOGIN_PATIENCE, String::new());
    // nvm and conda set themselves up in the file of an interactive shell. That file may also
    // replace the shell with another program, and then the profile alone is the next best.
    for flags in [&["-l", "-i"][..], &["-l"]] {
        let words = flags.iter().chain(&["-c", LOGIN_SCRIPT]).map(OsString::from);
        let command = Command::Argv([shell.clone()].into_iter().chain(words).collect());
        let mut program = Program::new(command, "/".into(), env.clone());
        program.stdio = Stdio::Pipes { stdin: false, split: true };
        program.grace = LOGIN_GRACE;
        let ran = match unlisted::run(&engine, move || Ok(program), deadline).await {
            Ok(ran) => ran,
            Err(error) => {
                cause = error.message;
                break;
            }
        };
        if let Some(changes) = login_changes(&env, &ran.stdout) {
            // An agent that the profile started, such as ssh-agent, serves the session's jobs.
            if let Some(leftovers) = ran.leftovers {
                session.send(SessionMsg::Adopt(leftovers));
            }
            return Login { changes, failure: Mutex::default() };
        }
        if Instant::now() >= deadline {
            cause = format!("its profile did not finish in {} s", LOGIN_PATIENCE.as_secs());
            break;
        }
        cause = format!(
            "its profile ended it early{}",
            ran.last_words(&Secrets::new(env.clone(), &[]))
        );
    }
    let note = format!("jobs lack the environment of the login shell {shell:?}, as {cause}");
    Login { changes: EnvChanges::new(), failure: Mutex::new(Some(note)) }
}
