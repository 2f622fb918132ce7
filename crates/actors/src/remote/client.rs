//! A session in another process, across as many connections as it takes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::protocol::handshake::{Hello, IfUnserved, Purpose};
use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Cause, Error, ErrorKind, Result, SessionName};
use jobwarden_process::pool::locked;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, Failure, SOCKET_HEARTBEAT};
use super::discovery::{Found, served_or_history};
use super::handshake::{hello, opening};
use super::launch::dial_or_launch;
use super::link::{Link, Route};
use super::link_command::{LastOutput, LinkCommand};
use super::socket::{Address, silent};
use crate::handle::Transport;
use crate::{Config, Session};

/// The pauses between a call's tries to get its link back. A link that lasts begins them anew.
const PAUSES_MS: [u64; 8] = [0, 100, 400, 1000, 2000, 4000, 8000, 8000];
const LASTING: Duration = Duration::from_secs(30);
/// What a try to reconnect is given even when its call's time is up.
const LAST_TRY: Duration = Duration::from_secs(4);
/// A link that took this long to come up is counted against its call's wait.
const SLOW: Duration = Duration::from_millis(500);
/// An observer's number has the number of its connection above this bit, as a new server counts
/// its observers from the start again.
const ATTEMPT_SHIFT: u32 = 40;

impl Session {
    /// Reaches the session of this name in another process. When the link breaks, the next call
    /// makes a new one. A start, a send or a kill is never sent twice.
    ///
    /// The default timeout, the longest wait, the environment policy and the
    /// [`Policy`](crate::Policy) of `config` hold for this client's calls.
    pub async fn connect(name: &str, link: Link, config: &Config) -> Result<Self> {
        let name: SessionName = name.parse()?;
        config.validate()?;
        if matches!(link.route, Route::Socket(_)) && link.if_unserved == IfUnserved::ReadHistory {
            let address = Address::new(&config.home, &name)?;
            if let Found::History(history) = served_or_history(&address, config, &hello()).await? {
                return Ok(history);
            }
        }
        let (config, client_name) = config.for_new_client();
        let hello = Hello { client_name, ..hello() };
        let remote = Remote {
            plan: Arc::new(Plan { name: name.clone(), link, config, hello }),
            attempt: Mutex::default(),
            closed: AtomicBool::new(false),
            is_restarted: AtomicBool::new(false),
        };
        if remote.plan.link.lazy {
            remote.attempt();
        } else {
            remote.connection(remote.plan.link.patience).await?;
        }
        let config = remote.plan.config.clone();
        Ok(Self::new(name, Transport::Remote(Box::new(remote)), &config))
    }

    /// Opens a session with a new name, such as `PREFIX-5f0c9a1e`, at the far end of a
    /// [`via`](Link::via) or [`host`](Link::host) link. It lives in the command that the link runs,
    /// and so in a scheduler's allocation, and its jobs end when the link does.
    pub async fn connect_new(prefix: &str, link: Link, config: &Config) -> Result<Self> {
        if matches!(link.route, Route::Socket(_)) {
            return Err(ErrorKind::InvalidArgument.error(
                "only a link through a command can hold a session of its own: use JobSystem::new_session",
            ));
        }
        let name = format!("{prefix}-{:08x}", uuid::Uuid::now_v7().as_u128() as u32);
        Self::connect(&name, Link { if_unserved: IfUnserved::ServeInLink, ..link }, config).await
    }
}

#[derive(Debug)]
pub(crate) struct Remote {
    plan: Arc<Plan>,
    attempt: Mutex<Option<Arc<Attempt>>>,
    /// This client closed the session, and must not open it again by accident.
    closed: AtomicBool,
    /// The session's server has been replaced, and no result has said so.
    is_restarted: AtomicBool,
}

#[derive(Debug)]
struct Plan {
    name: SessionName,
    link: Link,
    config: Config,
    hello: Hello,
}

/// One try to connect, which all calls share and none cancels.
#[derive(Debug)]
struct Attempt {
    number: u64,
    outcome: watch::Receiver<Option<Result<Arc<Connection>>>>,
    last_output: LastOutput,
    task: AbortOnDropHandle<()>,
}

impl Remote {
    /// Dropping the future cancels the request.
    pub async fn call(&self, mut request: Request, is_aside: bool) -> Result<Reply> {
        let link = &self.plan.link;
        if let (Some(start), Route::Socket(_)) = (request.start(), &link.route) {
            start.origin = Some(crate::origin::for_another_process());
        }
        if matches!(request, Request::Close) && self.abandon() {
            return Ok(Reply::Done);
        }
        let (began, limit) = (Instant::now(), self.limit_of(&request));
        let left = || limit.map(|limit| limit.saturating_sub(began.elapsed()));
        let (mut pauses, mut is_resuming) = (PAUSES_MS.iter(), false);
        loop {
            let tried = Instant::now();
            let most =
                left().filter(|_| is_resuming).map_or(Duration::MAX, |left| left.max(LAST_TRY));
            let connection = self.connection(link.patience.min(most)).await;
            let is_up = connection.is_ok();
            let error = match connection {
                Err(error) if is_resuming && error.kind == ErrorKind::NotRunning => error,
                Err(error) => return Err(error),
                Ok((number, connection)) => {
                    if let Some(left) = left().filter(|_| is_resuming || began.elapsed() > SLOW) {
                        shorten(&mut request, left);
                    }
                    match self.send(&connection, number, &request, is_aside).await {
                        Ok(reply) => return Ok(reply),
                        Err(Failure::Refused(error)) if self.relaunches(&request, &error) => {
                            connection.retire();
                            error
                        }
                        Err(Failure::Refused(error)) => return Err(error),
                        Err(Failure::Silent { was_sent }) => {
                            let mut error = silent(&self.plan.name, connection.pid());
                            if was_sent && !is_repeatable(&request) {
                                error.message += ". It may still act on this call when it goes on";
                            }
                            return Err(error);
                        }
                        Err(Failure::Unsent(cause)) => self.broken(&cause, "Nothing was sent"),
                        Err(Failure::Unanswered(cause)) if self.resumes(&request) => {
                            is_resuming = true;
                            self.broken(&cause, "The jobs run on")
                        }
                        Err(Failure::Unanswered(cause)) => {
                            return Err(self.broken(&cause, what_may_have_happened(&request)));
                        }
                    }
                }
            };
            if is_up && tried.elapsed() > LASTING {
                pauses = PAUSES_MS.iter();
            }
            match pauses.next().map(|pause| Duration::from_millis(*pause)) {
                Some(pause) if left().is_none_or(|left| pause <= left) => sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    /// Whether the session's jobs may run on, and be reached again, after a call has lost its link.
    pub fn may_come_back(&self) -> bool {
        self.plan.outlives_link() && !self.closed.load(Ordering::Relaxed)
    }

    /// This does not wait. A lease of an earlier connection has ended with that.
    pub fn release(&self, lease: Lease) {
        let Some(attempt) = locked(&self.attempt).clone() else { return };
        if let Some(Ok(connection)) = &*attempt.outcome.borrow() {
            connection.release(match lease {
                Lease::Observer(observer) => Lease::Observer(retag(observer, attempt.number)),
                lease => lease,
            });
        }
    }

    async fn send(
        &self,
        connection: &Connection,
        number: u64,
        request: &Request,
        is_aside: bool,
    ) -> Result<Reply, Failure> {
        if !is_repeatable(request) {
            connection.probe().await?;
        }
        let reply = match request {
            Request::Arrivals(observer) => {
                connection.call(&Request::Arrivals(retag(*observer, number))).await?
            }
            request if is_aside => connection.call(&Request::Aside(request.clone().into())).await?,
            request => connection.call(request).await?,
        };
        self.closed.fetch_or(matches!(request, Request::Close), Ordering::Relaxed);
        Ok(match reply {
            Reply::Observing(observer) => Reply::Observing(retag(observer, number)),
            Reply::Report(mut report) if self.is_restarted.swap(false, Ordering::Relaxed) => {
                let note = "the session's server had gone, with its jobs, and this is a new one";
                report.notes.push(note.into());
                Reply::Report(report)
            }
            reply => reply,
        })
    }

    async fn connection(&self, patience: Duration) -> Result<(u64, Arc<Connection>)> {
        let Some(attempt) = self.attempt() else {
            return Err(ErrorKind::NotRunning.error(format!(
                "the session {} is closed: connect again to use it",
                self.plan.name
            )));
        };
        let mut outcome = attempt.outcome.clone();
        let outcome = timeout(patience, outcome.wait_for(Option::is_some)).await;
        match outcome.ok().and_then(|outcome| outcome.ok()?.clone()) {
            Some(connection) => Ok((attempt.number, connection?)),
            None => Err(ErrorKind::Limit.error(format!(
                "{} has not come up yet{}. Nothing was sent: call again to go on waiting",
                self.plan.subject(),
                attempt.last_output.clause()
            ))),
        }
    }

    /// The attempt that is under way or has a live connection, or else a new one.
    fn attempt(&self) -> Option<Arc<Attempt>> {
        let mut current = locked(&self.attempt);
        if let Some(attempt) = &*current {
            match &*attempt.outcome.borrow() {
                None if attempt.outcome.has_changed().is_ok() => return Some(attempt.clone()),
                Some(Ok(connection)) if !connection.is_spent() => return Some(attempt.clone()),
                Some(Ok(_)) if !self.plan.outlives_link() => {
                    self.is_restarted
                        .store(self.plan.link.if_unserved != IfUnserved::Fail, Ordering::Relaxed);
                }
                _ => {}
            }
        }
        if self.closed.load(Ordering::Relaxed) {
            return None;
        }
        let (plan, last_output, (done, outcome)) =
            (self.plan.clone(), LastOutput::default(), watch::channel(None));
        let dialing = plan.dial(last_output.clone());
        let task = tokio::spawn(async move { _ = done.send(Some(dialing.await.map(Arc::new))) });
        let number = current.as_ref().map_or(0, |last| last.number + 1);
        let attempt = Attempt { number, outcome, last_output, task: AbortOnDropHandle::new(task) };
        Some(current.insert(Arc::new(attempt)).clone())
    }

    /// A session of the link's own has ended with its link, or has yet to begin: closing it must
    /// not ask for a new allocation. Says whether that was so.
    fn abandon(&self) -> bool {
        let mut attempt = locked(&self.attempt);
        let is_up = attempt.as_ref().is_some_and(
            |attempt| matches!(&*attempt.outcome.borrow(), Some(Ok(connection)) if !connection.is_spent()),
        );
        let abandons = self.plan.link.if_unserved == IfUnserved::ServeInLink && !is_up;
        if abandons {
            self.closed.store(true, Ordering::Relaxed);
            attempt.take().inspect(|attempt| attempt.task.abort());
        }
        abandons
    }

    /// The time that a request shares with getting its link up. The wait of a start or a send
    /// begins when that arrives, and yields only to the longest wait.
    fn limit_of(&self, request: &Request) -> Option<Duration> {
        match request {
            Request::Wait { wait, .. } | Request::WaitAll { wait, .. } => Some(wait.limit),
            Request::Pull { pull, .. } if !pull.limit.is_zero() => Some(pull.limit),
            _ => self.plan.config.max_wait,
        }
    }

    /// Whether a start reached a server that somebody else has stopped, and belongs to the next one.
    fn relaunches(&self, request: &Request, refusal: &Error) -> bool {
        matches!(request, Request::Start(_) | Request::StartAll(_))
            && self.plan.link.if_unserved == IfUnserved::Launch
            && refusal.cause == Some(Cause::SessionClosed)
    }

    fn resumes(&self, request: &Request) -> bool {
        self.plan.outlives_link() && is_repeatable(request)
    }

    fn broken(&self, cause: &str, what_may_have_happened: &str) -> Error {
        let Plan { name, link, .. } = &*self.plan;
        ErrorKind::NotRunning.error(match (&link.route, link.if_unserved) {
            (Route::Socket(_), IfUnserved::Launch) => format!(
                "the server of the session {name} has gone, and its jobs with it: \
                 the next call starts a new one, which lists how they ended"
            ),
            (Route::Socket(_), _) => {
                format!("the server of the session {name} has gone, or no longer listens")
            }
            (_, IfUnserved::ServeInLink) => format!(
                "the link to the session {name} broke, and its jobs end with it: {cause}; \
                 the next call opens the session anew"
            ),
            _ => format!(
                "the link to the session {name} broke: {cause}. {what_may_have_happened}; the next call reconnects"
            ),
        })
    }
}

impl Plan {
    async fn dial(self: Arc<Self>, last_output: LastOutput) -> Result<Connection> {
        let Self { name, link, config, hello } = &*self;
        match &link.route {
            Route::Socket(program) => {
                let address = Address::new(&config.home, name)?;
                let channel = match link.if_unserved {
                    IfUnserved::Launch => dial_or_launch(&address, program, config, hello).await?,
                    _ => address.dial(hello).await?.ok_or_else(|| address.unserved())?,
                };
                Ok(Connection::new(channel, None, link.heartbeat.min(SOCKET_HEARTBEAT)))
            }
            Route::Via(via) => {
                // A client that is only suspended must not lose a session of its own.
                let heartbeat = self.outlives_link().then_some(link.heartbeat);
                let hello = Hello { heartbeat, ..hello.clone() };
                let purpose = Purpose::Session(name.clone(), link.if_unserved, hello);
                let opening = opening(purpose, config);
                let (link_command, channel, ()) =
                    LinkCommand::open(link, via, &opening, last_output).await?;
                Ok(Connection::new(channel, Some(link_command), link.heartbeat))
            }
        }
    }

    /// Whether a broken link says nothing about the session.
    fn outlives_link(&self) -> bool {
        matches!(self.link.route, Route::Via(_)) && self.link.if_unserved != IfUnserved::ServeInLink
    }

    fn subject(&self) -> String {
        match &self.link.route {
            Route::Socket(_) => format!("the server of the session {}", self.name),
            Route::Via(via) => format!("the link through {}", via.label),
        }
    }
}

/// Adds the attempt's number to an observer's, or takes it off again.
fn retag(observer: u64, attempt: u64) -> u64 {
    observer ^ (attempt << ATTEMPT_SHIFT)
}

/// The server gives back what an unanswered one of these consumed.
fn is_repeatable(request: &Request) -> bool {
    !matches!(
        request,
        Request::Start(_)
            | Request::StartAll(_)
            | Request::KillAll { .. }
            | Request::Send { .. }
            | Request::Kill { .. }
            | Request::Close
    )
}

fn shorten(request: &mut Request, left: Duration) {
    let limit = match request {
        Request::Start(start) | Request::StartAll(start) => &mut start.wait.limit,
        Request::Wait { wait, .. }
        | Request::WaitAll { wait, .. }
        | Request::Send { wait: Some(wait), .. } => &mut wait.limit,
        Request::Pull { pull, .. } => &mut pull.limit,
        _ => return,
    };
    *limit = left.min(*limit);
}

fn what_may_have_happened(request: &Request) -> &'static str {
    match request {
        Request::Start(_) | Request::StartAll(_) => {
            "The answer was lost, so the job may have started: list the jobs before starting it again"
        }
        Request::Send { .. } => {
            "The answer was lost, so the input may have arrived: read the job before sending it again"
        }
        _ => "The answer was lost, so this may have been done: list the jobs to see",
    }
}
