//! Tells an observer what the jobs of a session do.
//!
//! Nothing is pushed. An observer is a list of job ids and a place in each log, so one that falls
//! behind costs no output in memory, slows no job, and still comes to every end.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Chunk, Cursor, ErrorKind, JobId, JobInfo, Outcome, RawPage, Result, Status};

use super::session::Leased;
use super::transport::unexpected;
use super::{Follow, Job, Session};

/// How far behind an observer is when it is told so: about what is still in memory.
const LAG_BYTES: u64 = 1 << 20;
/// The most jobs that one observer follows at a time. The others wait their turn.
const MOST_FOLLOWED: usize = 8192;

/// Something that a job did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// The job with its labels, as it was when the observer looked, which may be later.
    pub job: Arc<JobInfo>,
    /// What happened.
    pub kind: EventKind,
}

/// The kinds of [`Event`]. Each job's come in order, from `Queued` or `Started`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// It started, or was alive when the observer subscribed.
    Started,
    /// It wrote this. After `Ended`, a leftover did.
    Output(Chunk),
    /// It is blocked on its stdin or terminal.
    WaitingForInput,
    /// The observer has fallen behind, and is catching up from the log.
    #[non_exhaustive]
    Lagged {
        /// How many bytes it has yet to be given.
        behind: u64,
        /// How many it will never be given, because the log's cap dropped them.
        skipped: u64,
    },
    /// Its command ended. This comes exactly once, after all that the command wrote.
    Ended(Outcome),
    /// It waits to start. `Started` follows, unless it ends without running.
    Queued,
    /// A condition of its start has been met.
    Ready,
    /// Lines have matched its alert.
    #[non_exhaustive]
    Alert {
        /// One of the newest.
        line: String,
        /// How many since the last such event.
        count: u64,
    },
}

impl EventKind {
    /// Its name in JSON, such as `waiting_for_input`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Output(_) => "output",
            Self::WaitingForInput => "waiting_for_input",
            Self::Lagged { .. } => "lagged",
            Self::Ended(_) => "ended",
            Self::Queued => "queued",
            Self::Ready => "ready",
            Self::Alert { .. } => "alert",
        }
    }
}

/// A [`Stream`] of a session's events. It ends after the session has closed. An error is an item:
/// a job whose record is gone, or a link that broke.
#[derive(educe::Educe)]
#[educe(Debug)]
pub struct Events(#[educe(Debug(ignore))] BoxStream<'static, Result<Event>>);

impl Stream for Events {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl Events {
    /// The next event, for callers without a stream library. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        self.0.next().await
    }
}

impl Session {
    /// Observes the jobs that are alive now, from their start, and all later ones.
    pub async fn subscribe(&self) -> Result<Events> {
        self.observe(true).await
    }

    /// Like [`Self::subscribe`], with no `Output` or `Lagged`. No output is read or sent for it.
    pub async fn subscribe_without_output(&self) -> Result<Events> {
        self.observe(false).await
    }

    async fn observe(&self, with_output: bool) -> Result<Events> {
        let Reply::Observing(observer) = self.call(Request::Observe).await? else {
            return Err(unexpected());
        };
        let leased = Leased(self.clone(), Lease::Observer(observer));
        let arrivals = stream::unfold(Some(leased), move |leased| async move {
            let leased = leased?;
            match leased.0.call(Request::Arrivals(observer)).await {
                Ok(Reply::Jobs(ids)) if ids.is_empty() => None,
                Ok(Reply::Jobs(ids)) => Some((
                    ids.into_iter().map(|id| events_of(&leased.0, id, with_output)).collect(),
                    Some(leased),
                )),
                other => Some((
                    vec![stream::iter([Err(other.err().unwrap_or_else(unexpected))]).boxed()],
                    None,
                )),
            }
        });
        Ok(Events(
            arrivals.flat_map(stream::iter::<Vec<_>>).flatten_unordered(MOST_FOLLOWED).boxed(),
        ))
    }
}

impl Job {
    /// Observes this job alone, from its start, even if that is long past. The stream ends when
    /// the job and its leftovers have.
    pub fn events(&self) -> Events {
        Events(events_of(self.session(), self.id(), true))
    }

    /// Like [`Self::events`], with no `Output` or `Lagged`. No output is read or sent for it.
    pub fn events_without_output(&self) -> Events {
        Events(events_of(self.session(), self.id(), false))
    }
}

fn events_of(session: &Session, id: JobId, with_output: bool) -> BoxStream<'static, Result<Event>> {
    let job = Job::new(session.clone(), id);
    let source = JobEvents {
        follow: job.follow(Cursor::START).with_all_news(with_output),
        has_begun: false,
        is_queued: false,
        ready: false,
        alerts: 0,
        ended: false,
        lagging: false,
    };
    let batches = stream::unfold(Some(source), |source| async {
        let mut source = source?;
        match source.next().await.transpose()? {
            Ok(events) => Some((events.into_iter().map(Ok).collect(), Some(source))),
            Err(mut error) => {
                error.job = Some(source.follow.job().id());
                Some((vec![Err(error)], None))
            }
        }
    });
    batches.flat_map(stream::iter::<Vec<_>>).boxed()
}

struct JobEvents {
    follow: Follow,
    has_begun: bool,
    is_queued: bool,
    ready: bool,
    alerts: u64,
    ended: bool,
    lagging: bool,
}

impl JobEvents {
    async fn next(&mut self) -> Result<Option<Vec<Event>>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let job = Arc::new(self.follow.job().read_raw(Cursor::new(u64::MAX), 1).await?.job);
            self.is_queued = job.status == Status::Queued;
            let kind = if self.is_queued { EventKind::Queued } else { EventKind::Started };
            return Ok(Some(vec![Event { job, kind }]));
        }
        match self.follow.next().await {
            // The end has been given, and retention has taken the rest.
            Err(error) if self.ended && error.kind == ErrorKind::NotFound => Ok(None),
            page => Ok(page?.map(|page| self.events_in(page))),
        }
    }

    fn events_in(&mut self, page: RawPage) -> Vec<Event> {
        let RawPage { job, chunks, next, skipped, more, ended, .. } = page;
        let behind =
            job.bytes.saturating_sub(chunks.first().map_or(next, |chunk| chunk.at).offset());
        let lagged = skipped > 0 || (behind > LAG_BYTES && !self.lagging);
        self.lagging = more && (lagged || self.lagging);
        let outcome = job.outcome().filter(|_| ended && !std::mem::replace(&mut self.ended, true));
        let started = job.pid.is_some() && std::mem::take(&mut self.is_queued);
        let ready = job.ready && !std::mem::replace(&mut self.ready, true);
        let count = job.alerts.saturating_sub(self.alerts);
        self.alerts += count;
        let alert = job.last_alert.clone().filter(|_| count > 0);
        let kinds = started
            .then_some(EventKind::Started)
            .into_iter()
            .chain(lagged.then_some(EventKind::Lagged { behind, skipped }))
            .chain(chunks.into_iter().map(EventKind::Output))
            .chain(ready.then_some(EventKind::Ready))
            .chain(alert.map(|line| EventKind::Alert { line, count }))
            .chain(job.waiting_for_input.then_some(EventKind::WaitingForInput))
            .chain(outcome.map(EventKind::Ended));
        let job = Arc::new(job);
        kinds.map(|kind| Event { job: job.clone(), kind }).collect()
    }
}
