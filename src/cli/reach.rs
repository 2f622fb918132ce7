//! From the flags to a session.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jobwarden::{
    Config, Error, ErrorKind, JobRef, JobSystem, Link, Listener, Result, Session, SessionName,
};
use jobwarden_core::Cause;

use super::output;
use super::settings::Settings;

/// How long a listing waits for one session's server: on this machine, where the link gives up
/// first and names the server, and behind a command.
const LOOK_PATIENCE: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(60)];

/// The session of a `run` or an `mcp`.
pub struct Held {
    pub session: Session,
    place: Place,
}

/// Where its jobs run, and so what ends them.
enum Place {
    /// It has no listener in a home that cannot hold a socket.
    Here(JobSystem, Option<Listener>),
    Far,
    Lasting,
}

impl Held {
    /// Returns when somebody stops a session that is this process's own.
    pub async fn stopped(&self) {
        match &self.place {
            Place::Here(_, Some(listener)) => listener.closed().await,
            _ => std::future::pending().await,
        }
    }

    /// Ends the jobs of a session that is this process's own. A named one lives on.
    pub async fn release(&self) {
        match &self.place {
            Place::Here(system, listener) => {
                if let Some(listener) = listener {
                    listener.close().await;
                }
                system.shutdown().await;
            }
            // If this fails, the end of the link does the same.
            Place::Far => _ = self.session.close().await,
            Place::Lasting => {}
        }
    }
}

/// With `--session`, that detached session. Otherwise a new one, `PREFIX-…`, that a person can
/// reach and that ends with this process: here, or at the far end of `--host` or `--via`.
pub async fn hold(settings: &Settings, prefix: &str) -> Result<Held> {
    // An agent's client owns the terminal and gives up on a slow call, so each call is told of a
    // link that is queued or has failed, and can try again.
    let link = if prefix == "mcp" { link(settings).lazy() } else { persons_link(settings) };
    let mut config = config(settings);
    if prefix == "mcp" {
        config.client_name = None;
    }
    let (session, place) = match &settings.session {
        Some(name) => (Session::connect(name.as_str(), link, &config).await?, Place::Lasting),
        None if settings.is_far() => {
            (Session::connect_new(prefix, link, &config).await?, Place::Far)
        }
        None => {
            let system = JobSystem::open(config).await?;
            let session = system.new_session(prefix).await?;
            let listener = session.listen().await.inspect_err(|error| tracing::warn!(%error));
            (session, Place::Here(system, listener.ok()))
        }
    };
    Ok(Held { session, place })
}

/// The chosen session, whose detached server is launched if there is none.
pub async fn launching(settings: &Settings) -> Result<Session> {
    Session::connect(settings.session_name(), persons_link(settings), &config(settings)).await
}

/// The chosen session, if somebody serves it. Otherwise `NotRunning`.
pub async fn served(settings: &Settings) -> Result<Session> {
    served_or_beside(settings.session_name(), persons_link(settings), &config(settings)).await
}

/// Connects to a session's server, or reads the session from the disk if that speaks another protocol.
async fn served_or_beside(name: &str, link: Link, config: &Config) -> Result<Session> {
    match Session::connect(name, link.clone().served_only(), config).await {
        Err(error) if error.cause == Some(Cause::OtherProtocol) => {
            Session::connect(name, link.or_history(), config).await
        }
        connected => connected,
    }
}

/// The session of this name if somebody serves it, and else its history. No server is left behind.
pub async fn existing(settings: &Settings, name: &str) -> Result<Session> {
    Session::connect(name, persons_link(settings).or_history(), &config(settings)).await
}

/// The sessions that some process holds.
#[derive(Default)]
pub struct Live {
    pub reached: Vec<Session>,
    /// Those that cannot be reached, and why. Their jobs may be running.
    pub unreached: Vec<(SessionName, Error)>,
}

impl Live {
    pub fn names(&self) -> impl Iterator<Item = &SessionName> {
        self.reached.iter().map(Session::name).chain(self.unreached.iter().map(|(name, _)| name))
    }

    /// Tells the person of the sessions that a view leaves out.
    pub fn noted(self) -> Self {
        self.unreached.iter().for_each(|(name, error)| note_once(name.clone(), &error.message));
        self
    }
}

/// Every session that somebody serves. One that cannot be reached is left out, with a note.
pub async fn live(settings: &Settings) -> Result<Vec<Session>> {
    Ok(survey(settings, |_| true).await?.noted().reached)
}

/// Tries to reach each live session that is `wanted`.
pub async fn survey(settings: &Settings, wanted: impl Fn(&SessionName) -> bool) -> Result<Live> {
    let (link, config) = (persons_link(settings), config(settings));
    let entries = link.sessions(&config).await?;
    let link = link.patience(LOOK_PATIENCE[usize::from(settings.is_far())]);
    let (mut live, mut served) = (Live::default(), Vec::new());
    for entry in entries.into_iter().filter(|entry| wanted(&entry.name)) {
        match entry.unreachable {
            Some(error) => live.unreached.push((entry.name, error)),
            None if entry.served => served.push(entry.name),
            None => {}
        }
    }
    let connect = async |name: SessionName| {
        (served_or_beside(name.as_str(), link.clone(), &config).await, name)
    };
    // Logins go one at a time, as each may ask for a password.
    let at_once = if settings.is_far() { 1 } else { 64 };
    let mut connections = stream::iter(served).map(connect).buffered(at_once);
    while let Some((connected, name)) = connections.next().await {
        match connected {
            Ok(session) => live.reached.push(session),
            // It has just ended. Behind a command, that can also be a link which failed.
            Err(error) if error.kind == ErrorKind::NotRunning && !settings.is_far() => {}
            Err(error) => live.unreached.push((name, error)),
        }
    }
    Ok(live)
}

/// The session that holds a job. A short id finds its own, unless `--session` names one.
pub async fn owner_of(settings: &Settings, job: &JobRef) -> Result<Session> {
    let found = match job {
        JobRef::Id(id) if settings.session.is_none() => {
            let unknown = || {
                ErrorKind::NotFound
                    .error(format!("there is no job {id}: `jobwarden ls` lists them"))
            };
            let found = persons_link(settings).session_of(*id, &config(settings)).await?;
            Some(found.ok_or_else(unknown)?)
        }
        _ => None,
    };
    existing(settings, found.as_ref().map_or(settings.session_name(), |name| name.as_str())).await
}

/// This program, to launch a server with. After an upgrade in place, that is the new one.
pub fn program() -> PathBuf {
    let found = std::env::current_exe().unwrap_or_else(|_| "jobwarden".into());
    let replaced = found.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    replaced.map(PathBuf::from).unwrap_or(found)
}

fn link(settings: &Settings) -> Link {
    match (&settings.host, &settings.via) {
        (Some(host), _) => Link::host(host),
        (_, Some(prefix)) => Link::via(&prefix.0),
        _ => Link::launching(program()),
    }
}

/// A person can answer a prompt, see why a link is slow, and press Ctrl+C.
fn persons_link(settings: &Settings) -> Link {
    link(settings).prompting().relay(|line| output::note(line)).patience(Duration::MAX)
}

/// `JOBWARDEN_HOME` names a directory of this machine, so only the flag goes to another.
fn config(settings: &Settings) -> Config {
    let mut config = settings.config();
    // Each command is a process of its own, so together they count as one client.
    config.client_name = Some(jobwarden_core::COMMAND_LINE_CLIENT.into());
    let is_inherited = settings.home == std::env::var_os("JOBWARDEN_HOME").map(PathBuf::from)
        && !std::env::args_os().any(is_home_flag);
    if settings.is_far() && is_inherited {
        config.home = Config::default().home;
    }
    config
}

fn is_home_flag(word: std::ffi::OsString) -> bool {
    word == "--home" || word.as_encoded_bytes().starts_with(b"--home=")
}

static LEFT_OUT: Mutex<BTreeSet<SessionName>> = Mutex::new(BTreeSet::new());

/// Whether the person has been told that this session cannot be reached.
pub fn is_left_out(session: &SessionName) -> bool {
    LEFT_OUT.lock().is_ok_and(|noted| noted.contains(session))
}

/// Whether a view lacks some session, and so cannot say that there are no jobs.
pub fn is_any_left_out() -> bool {
    LEFT_OUT.lock().is_ok_and(|noted| !noted.is_empty())
}

/// `top` asks again every moment.
fn note_once(session: SessionName, cause: &str) {
    if LEFT_OUT.lock().is_ok_and(|mut noted| noted.insert(session.clone())) {
        output::note(format!("the session {session} is left out: {cause}"));
    }
}
