//! Runs the user's login shell, to learn the environment that their own terminal would have.

use std::ffi::OsString;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jobwarden_core::Command;
use jobwarden_core::recipe::Environment;
use jobwarden_core::redact::Secrets;
use jobwarden_core::shell::{EnvChanges, LOGIN_SCRIPT, login_changes};
use jobwarden_process::{Program, Stdio, Tree};
use tokio::time::Instant;

use crate::engine::Engine;
use crate::unlisted;

const PATIENCE: Duration = Duration::from_secs(5);
/// An interactive shell ignores TERM.
const GRACE: Duration = Duration::from_millis(200);

pub(crate) type PendingLogin = Shared<BoxFuture<'static, Arc<Login>>>;

/// The outcome of running the login shell.
#[derive(Default)]
pub(crate) struct Login {
    pub changes: Arc<EnvChanges>,
    /// Why there are none, until a result has said so.
    pub failure: Mutex<Option<String>>,
}

/// Runs the login shell in the environment `env`, whether it is awaited or not. `adopt` is given what
/// the profile leaves running, such as ssh-agent, which serves the session's jobs.
pub(crate) fn start(
    engine: Arc<Engine>,
    env: Environment,
    adopt: impl FnOnce(Box<dyn Tree>) + Send + 'static,
) -> PendingLogin {
    let task = tokio::spawn(log_in(engine, env, adopt));
    task.map(|login| Arc::new(login.unwrap_or_default())).boxed().shared()
}

async fn log_in(engine: Arc<Engine>, env: Environment, adopt: impl FnOnce(Box<dyn Tree>)) -> Login {
    let named = env.iter().find(|(name, value)| name == "SHELL" && !value.is_empty());
    let shell = named.map_or_else(|| engine.platform.login_shell(), |(_, shell)| shell.clone());
    let (deadline, mut cause) = (Instant::now() + PATIENCE, String::new());
    // nvm and conda set themselves up in the file of an interactive shell. That file may also
    // replace the shell with another program, and then the profile alone is the next best.
    for flags in [&["-l", "-i"][..], &["-l"]] {
        let words = flags.iter().chain(&["-c", LOGIN_SCRIPT]).map(OsString::from);
        let command = Command::Argv([shell.clone()].into_iter().chain(words).collect());
        let mut program = Program::new(command, "/".into(), env.clone());
        program.stdio = Stdio::Pipes { stdin: false, split: true };
        program.grace = GRACE;
        let ran = match unlisted::run(&engine, move || Ok(program), deadline).await {
            Ok(ran) => ran,
            Err(error) => {
                cause = error.message;
                break;
            }
        };
        if let Some(changes) = login_changes(&env, &ran.stdout) {
            if let Some(leftovers) = ran.leftovers {
                adopt(leftovers);
            }
            return Login { changes: Arc::new(changes), failure: Mutex::default() };
        }
        if Instant::now() >= deadline {
            cause = format!("its profile did not finish in {} s", PATIENCE.as_secs());
            break;
        }
        let secrets = Secrets::new(env.clone(), &[]);
        cause = format!("its profile ended it early{}", ran.last_words(&secrets));
    }
    let note = format!("jobs lack the environment of the login shell {shell:?}, as {cause}");
    Login { failure: Mutex::new(Some(note)), ..Login::default() }
}
