//! Finds the jobs and sessions that a command is about.

use std::time::Duration;

use futures_util::future::join_all;
use jobwarden::{ErrorKind, Job, JobRef, JobSystem, List, Listing, Result, Session, SessionName};

use super::settings::Settings;
use super::{output, reach};

/// How long one session may hold up a view of all of them. Its process may be stopped.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long other sessions may hold up a command whose job is already found.
const GLANCE: Duration = Duration::from_secs(2);

pub async fn job(settings: &Settings, job: &str) -> Result<Job> {
    let job = JobRef::from(job);
    let chosen = async { reach::owner_of(settings, &job).await?.job(job.clone()).await }.await;
    match chosen {
        _ if settings.session.is_some() || !matches!(job, JobRef::Name(_)) => chosen,
        Err(error) if error.kind == ErrorKind::NotFound => {
            in_any_live_session(settings, &job).await?.ok_or(error)
        }
        Ok(chosen) if !settings.is_far() => {
            let _ = tokio::time::timeout(GLANCE, note_newer(settings, &job, &chosen)).await;
            Ok(chosen)
        }
        chosen => chosen,
    }
}

/// Warns if the default session's job has ended, and an agent has used its name since.
async fn note_newer(settings: &Settings, name: &JobRef, chosen: &Job) -> Result<()> {
    if chosen.status().await?.is_alive() {
        return Ok(());
    }
    let others = reach::survey(settings, |it| it != chosen.session().name()).await?.reached;
    for newer in named(&others, name).await.iter().filter(|job| job.id() > chosen.id()) {
        let (ended, newer) = (place(chosen), place(newer));
        output::note(format!("{name} is {ended}, which has ended; {newer} is newer: give its id"));
    }
    Ok(())
}

/// The job of this name in each of the sessions that has one.
async fn named(sessions: &[Session], name: &JobRef) -> Vec<Job> {
    let look = async |session: &Session| {
        tokio::time::timeout(PATIENCE, session.job(name.clone())).await.ok()?.ok()
    };
    join_all(sessions.iter().map(look)).await.into_iter().flatten().collect()
}

fn place(job: &Job) -> String {
    format!("{} in {}", job.id(), job.session().name())
}

/// The job of this name in the one live session that has it.
async fn in_any_live_session(settings: &Settings, name: &JobRef) -> Result<Option<Job>> {
    let mut found = named(&reach::live(settings).await?, name).await;
    if found.len() > 1 {
        return Err(ErrorKind::InvalidArgument.error(format!(
            "several sessions have a job {name}: {}; give its id, or --session",
            found.iter().map(place).collect::<Vec<_>>().join(", ")
        )));
    }
    Ok(found.pop())
}

/// The session that `--session` names. Without it, every live one and the default one.
pub async fn in_view(settings: &Settings) -> Result<Vec<Session>> {
    let name = settings.session_name();
    if settings.session.is_some() {
        return Ok(vec![reach::existing(settings, name).await?]);
    }
    let live = reach::survey(settings, |_| true).await?.noted();
    let is_live = live.names().any(|live| live.as_str() == name);
    let mut sessions = live.reached;
    if !is_live {
        match reach::existing(settings, name).await {
            Ok(session) => sessions.push(session),
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::NotFound | ErrorKind::NotRunning | ErrorKind::NameInUse
                ) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(sessions)
}

/// The names of this home's sessions, but for these and those that were noted as out of reach.
pub async fn others(settings: &Settings, known: &[Session]) -> Result<Vec<SessionName>> {
    if settings.is_far() {
        return Ok(Vec::new());
    }
    let mut names = JobSystem::open(settings.config()).await?.session_names().await?;
    names.retain(|name| {
        known.iter().all(|session| session.name() != name) && !reach::is_left_out(name)
    });
    Ok(names)
}

/// Lists the sessions side by side, with the usage of their live jobs.
pub async fn listings(sessions: &[Session]) -> Vec<Result<Listing>> {
    let list = async |session: &Session| {
        tokio::time::timeout(PATIENCE, session.list(List::default().usage())).await.unwrap_or_else(
            |_| {
                let name = session.name();
                Err(ErrorKind::NotRunning.error(format!(
                    "the session {name} does not answer: its process may be stopped"
                )))
            },
        )
    };
    join_all(sessions.iter().map(list)).await
}
