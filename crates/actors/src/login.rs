//! Runs the user's login shell, to learn the environment that their own terminal would have.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jobwarden_core::Command;
use jobwarden_core::recipe::{Environment, Origin};
use jobwarden_core::redact::Secrets;
use jobwarden_core::shell::{OF_PROCESS, Profile, login_commands};
use jobwarden_process::pool::locked;
use jobwarden_process::{Program, Stdio};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::Engine;
use crate::unlisted::{self, Leftovers};

/// How long after a login shell began a start still waits for it.
const PATIENCE: Duration = Duration::from_secs(5);
/// When a login shell is given up.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// An interactive shell ignores TERM.
const GRACE: Duration = Duration::from_millis(200);
/// How many launch environments of one client are remembered.
const MOST_LAUNCHES: usize = 16;
/// The files in the home directory where a profile is usually mended.
const STARTUP_FILES: &str = ".profile .bash_profile .bash_login .bashrc .zshenv .zprofile .zshrc \
    .zlogin .config/fish/config.fish";

/// Is given what a profile leaves running, such as ssh-agent, which serves the session's jobs.
pub(crate) type Adopt = Box<dyn FnOnce(Leftovers) + Send>;

/// The logins of one client, the most recent first. There is one for each environment that it was
/// launched with, since all commands of the command line are one client, from whichever terminal.
#[derive(Default)]
pub(crate) struct Logins(Mutex<VecDeque<(Environment, Arc<Launch>)>>);

#[derive(Default)]
struct Launch {
    attempt: tokio::sync::Mutex<Option<Attempt>>,
    /// The note that a result last gave.
    last_note: Mutex<Option<String>>,
}

/// One run of the login shell. Dropping it ends a shell that has not finished.
struct Attempt {
    outcome: Shared<BoxFuture<'static, Outcome>>,
    began: Instant,
    /// When each of the startup files had last been written.
    written: Vec<Option<SystemTime>>,
    earlier_attempts: u32,
}

#[derive(Clone, Default)]
struct Outcome {
    profile: Option<Arc<Profile>>,
    /// Why some or all of the profile is missing.
    note: Option<String>,
    took: Duration,
}

/// What one start has of the login shell.
pub(crate) struct Login {
    pub profile: Option<Arc<Profile>>,
    note: Option<String>,
    launch: Arc<Launch>,
}

impl Login {
    /// Why some or all of the profile is missing, unless a result has already said so.
    pub fn take_note(self) -> Option<String> {
        let last = std::mem::replace(&mut *locked(&self.launch.last_note), self.note.clone());
        self.note.filter(|note| last.as_ref() != Some(note))
    }
}

impl Logins {
    /// The login for the environment of `origin`. The first call runs the shell, and with
    /// `may_retry` a later one runs it again if that went badly.
    pub async fn get(
        &self,
        engine: &Arc<Engine>,
        origin: &Arc<Origin>,
        may_retry: bool,
        adopt: Adopt,
    ) -> Login {
        let launch = self.launch(&origin.env);
        let mut slot = launch.attempt.lock().await;
        let attempt = match &mut *slot {
            Some(last) => {
                if may_retry && last.is_worth_repeating(origin).await {
                    *last = Attempt::begin(engine, origin, last.earlier_attempts + 1, adopt).await;
                }
                last
            }
            None => slot.insert(Attempt::begin(engine, origin, 0, adopt).await),
        };
        let outcome = timeout_at(attempt.began + PATIENCE, attempt.outcome.clone());
        drop(slot);
        let Outcome { profile, note, .. } = outcome.await.unwrap_or_else(|_| {
            let note = format!(
                "jobs lack the environment of the login shell, as its profile did not finish in \
                 {} s: those that start after it has finished will have it",
                PATIENCE.as_secs()
            );
            Outcome { note: Some(note), ..Outcome::default() }
        });
        Login { profile, note, launch }
    }

    fn launch(&self, env: &Environment) -> Arc<Launch> {
        let lasting = || env.iter().filter(|(name, _)| !OF_PROCESS.iter().any(|own| name == own));
        let mut launches = locked(&self.0);
        let known = launches.iter().position(|(other, _)| lasting().eq(other));
        let entry = known.and_then(|at| launches.remove(at));
        let (env, launch) = entry.unwrap_or_else(|| (lasting().cloned().collect(), Arc::default()));
        launches.truncate(MOST_LAUNCHES - 1);
        launches.push_front((env, launch.clone()));
        launch
    }
}

impl Attempt {
    async fn begin(
        engine: &Arc<Engine>,
        origin: &Arc<Origin>,
        earlier_attempts: u32,
        adopt: Adopt,
    ) -> Self {
        let (written, began) = (times_of_startup_files(origin).await, Instant::now());
        let task =
            AbortOnDropHandle::new(tokio::spawn(log_in(engine.clone(), origin.clone(), adopt)));
        let outcome = task.map(Result::unwrap_or_default).boxed().shared();
        Self { outcome, began, written, earlier_attempts }
    }

    /// Whether it has gone badly, and may go better now. The cause can be outside the startup files,
    /// so time counts too, with pauses that grow until a profile that stays broken costs nothing.
    async fn is_worth_repeating(&self, origin: &Origin) -> bool {
        let is_due = match self.outcome.clone().now_or_never() {
            Some(Outcome { note: None, .. }) => return false,
            Some(Outcome { took, .. }) => {
                self.began.elapsed() >= took * 4_u32.saturating_pow(self.earlier_attempts)
            }
            None => false,
        };
        is_due || times_of_startup_files(origin).await != self.written
    }
}

async fn times_of_startup_files(origin: &Origin) -> Vec<Option<SystemTime>> {
    let home = origin.variable("HOME").unwrap_or_default().to_owned();
    let time_of = move |file| Path::new(&home).join(file).metadata().ok()?.modified().ok();
    let times = tokio::task::spawn_blocking(|| STARTUP_FILES.split(' ').map(time_of).collect());
    times.await.unwrap_or_default()
}

async fn log_in(engine: Arc<Engine>, origin: Arc<Origin>, adopt: Adopt) -> Outcome {
    let shell = origin.variable("SHELL").map_or_else(|| engine.platform.login_shell(), Into::into);
    let (began, mut profile, mut cause) = (Instant::now(), None, None);
    for argv in login_commands(&shell) {
        let mut program = Program::new(Command::Argv(argv), "/".into(), origin.env.clone());
        program.stdio = Stdio::Pipes { stdin: false, split: true };
        program.grace = GRACE;
        let ran = match unlisted::run(&engine, move || Ok(program), began + TIME_LIMIT).await {
            Ok(ran) => ran,
            Err(error) => {
                cause = Some(error.message);
                break;
            }
        };
        profile = Profile::parse(&origin.env, &ran.stdout);
        let has_timed_out = began.elapsed() >= TIME_LIMIT;
        if has_timed_out {
            cause = Some(format!("its profile did not finish in {} s", TIME_LIMIT.as_secs()));
        } else if profile.is_none() {
            let last_words = ran.last_words(&Secrets::new(origin.env.clone(), &[]));
            cause.get_or_insert(format!("its profile ended it early{last_words}"));
        } else if profile.as_ref().is_some_and(|profile| !profile.is_whole) {
            cause.get_or_insert("its profile replaced it with another program".into());
        }
        if profile.is_some() || has_timed_out {
            if let Some(leftovers) = ran.leftovers {
                adopt(leftovers);
            }
            break;
        }
    }
    let lack = if profile.is_some() { "may lack some of" } else { "lack" };
    let note = cause.map(|cause| {
        format!("jobs {lack} the environment of the login shell {shell:?}, as {cause}")
    });
    Outcome { profile: profile.map(Arc::new), note, took: began.elapsed() }
}
