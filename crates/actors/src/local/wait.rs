//! Waits: for a pattern, a port, quiet, a prompt or the end, of one job or the first of several.
//!
//! [`Waiter`] decides. This file gathers its facts, sleeps for it, and builds the report.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jobwarden_core::hint::Hint;
use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::wait::{Facts, Phase, Probe, Probed, SEARCH_GRACE, Sleep, Step, Waiter};
use jobwarden_core::{Cursor, ErrorKind, Exit, JobRef, Reason, Result, Wait};
use jobwarden_process::Platform;
use tokio::time::Instant;

use super::Local;
use super::find::Target;
use super::leftovers::name_leftovers;
use super::prompt::PromptCheck;
use super::read::{NewOutput, on_log};
use super::search::{Search, Sent};
use super::served::Served;
use crate::engine::after;
use crate::job::{Bookmark, Snapshot, SnapshotRequest, Wake};
use crate::supervisor::SessionMsg;

/// How far back a wait that ran out looks for its pattern in delivered output.
const LOOK_BACK: u64 = 8 << 20;
const MOST_JOBS: usize = 1024;

/// A validated wait and the time at which it began. Every job of one call shares it.
pub(super) struct Watch {
    wait: Wait,
    pattern: Option<Pattern>,
    began: Instant,
    /// Given to a new job before its first byte, so that no output is dropped unsearched.
    bookmark: Option<Arc<Bookmark>>,
    /// The send that this wait follows, if any.
    pub sent: Option<Sent>,
}

/// Why a wait on one job ended, and the job at that moment.
pub(super) struct WaitOutcome {
    target: Target,
    snapshot: Snapshot,
    reason: Reason,
    matched: Option<String>,
    prompt: PromptCheck,
}

impl Watch {
    pub fn new(wait: Wait, began: Instant) -> Result<Self> {
        let pattern = wait.until.as_deref().map(Pattern::new).transpose()?;
        Ok(Self { wait, pattern, began, bookmark: None, sent: None })
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Begins the wait anew, for a job that has only now started.
    pub fn restart(&mut self, bookmark: Option<Arc<Bookmark>>) {
        self.began = Instant::now();
        self.bookmark = bookmark;
    }

    pub fn deadline(&self) -> Instant {
        after(self.began, self.wait.limit)
    }

    /// Where the pattern is looked for: after the send, at the given cursor, or at the read cursor.
    fn search_start(&self, target: &Target) -> Cursor {
        let sent = self.sent.as_ref().map(|sent| sent.at);
        sent.or(self.wait.from).unwrap_or(Cursor::new(target.seen.progress.cursor))
    }
}

impl Local {
    /// Waits for the first of `jobs`. With none named, for any whose end has not been reported.
    pub(super) async fn wait(
        self: &Arc<Self>,
        mut jobs: Vec<JobRef>,
        wait: Wait,
    ) -> Result<Served> {
        let watch = Watch::new(wait, Instant::now())?;
        if jobs.len() > MOST_JOBS {
            return Err(ErrorKind::Limit.error(format!("one wait takes at most {MOST_JOBS} jobs")));
        }
        if jobs.is_empty() {
            let unshown = self.port.ask(|reply| SessionMsg::Unshown { reply }).await;
            jobs.extend(unshown.into_iter().flatten().map(JobRef::Id));
        }
        let mut targets = Vec::new();
        for job in &jobs {
            targets.push(self.find(job).await?);
        }
        // Of several that have ended, one whose end has not been reported yet goes first.
        targets.sort_by_key(|target| target.seen.progress.shown);
        let numbered = targets.into_iter().enumerate();
        let watch = &watch;
        let mut watches: FuturesUnordered<_> = numbered
            .map(|(at, target)| async move { (at, self.watch(target, watch).await) })
            .collect();
        // The first job to meet a condition wins. If all reach the deadline, the first in order does.
        let mut first: Option<(usize, WaitOutcome)> = None;
        while let Some((at, outcome)) = watches.next().await {
            let outcome = outcome?;
            let is_met = outcome.reason != Reason::Deadline;
            if is_met || first.as_ref().is_none_or(|first| at < first.0) {
                first = Some((at, outcome));
            }
            if is_met {
                break;
            }
        }
        drop(watches);
        let nothing = || {
            ErrorKind::NotRunning.error(
                "no job is running, and every end has been shown: there is nothing to wait for",
            )
        };
        self.report_wait(first.ok_or_else(nothing)?.1, watch, None).await
    }

    /// Waits on one job. Each turn of the outer loop judges one snapshot.
    pub(super) async fn watch(
        self: &Arc<Self>,
        mut target: Target,
        watch: &Watch,
    ) -> Result<WaitOutcome> {
        let mut waiter = Waiter::new(&watch.wait, watch.began.into_std());
        let from = watch.search_start(&target);
        let mut search = watch.pattern.clone().map(|pattern| {
            Search::new(
                pattern,
                from,
                watch.sent.clone(),
                watch.bookmark.clone().unwrap_or_default(),
            )
        });
        let at_once = SnapshotRequest {
            bookmark: search.as_ref().map(Search::bookmark),
            ..SnapshotRequest::default()
        };
        let mut snapshot = self.snapshot(&mut target, at_once.clone()).await?;
        let _awaited = snapshot.awaited.upgrade();
        loop {
            let mut facts = facts_of(&snapshot);
            let matched = match &mut search {
                Some(search) => search.run(&snapshot, &waiter, &mut facts).await?,
                None => None,
            };
            let mut prompt = PromptCheck::Unasked;
            let now = Instant::now().into_std();
            let sleep = loop {
                match waiter.decide(&facts, now) {
                    Step::Probe(Probe::Port(port)) => {
                        facts.listens = Probed::Answer(listens(&snapshot, port).await);
                    }
                    Step::Probe(Probe::Prompt) => {
                        prompt = self.prompt(&mut target, &snapshot).await;
                        facts.new_prompt =
                            Probed::Answer(prompt.unless_reported(target.seen.prompt));
                    }
                    Step::Return(reason) => {
                        if reason == Reason::Port {
                            // What the job printed before it listened may be newer than the snapshot.
                            snapshot = self.snapshot(&mut target, at_once).await?;
                        }
                        return Ok(WaitOutcome { target, snapshot, reason, matched, prompt });
                    }
                    Step::Sleep(sleep) => break sleep,
                }
            };
            snapshot =
                self.next_snapshot(&mut target, &at_once, sleep, snapshot.view.end()).await?;
        }
    }

    /// Sleeps, then takes a snapshot. `seen` is the end of the output in the last one.
    async fn next_snapshot(
        self: &Arc<Self>,
        target: &mut Target,
        at_once: &SnapshotRequest,
        sleep: Sleep,
        seen: u64,
    ) -> Result<Snapshot> {
        let wake = Wake::On { past: sleep.on_output.then_some(seen), end: sleep.on_end };
        let on_event = self.snapshot(target, SnapshotRequest { wake, ..at_once.clone() });
        match tokio::time::timeout_at(sleep.until.into(), on_event).await {
            Ok(snapshot) => snapshot,
            Err(_) => self.snapshot(target, at_once.clone()).await,
        }
    }

    /// Builds the result of a wait. `sent` is the bytes that a job took of a send, if not all.
    pub(super) async fn report_wait(
        self: &Arc<Self>,
        outcome: WaitOutcome,
        watch: &Watch,
        sent: Option<u64>,
    ) -> Result<Served> {
        let WaitOutcome { mut target, mut snapshot, reason, matched, prompt } = outcome;
        let mut notes = if matches!(reason, Reason::Deadline | Reason::Exit) {
            explain(&*self.engine.platform, &target, &snapshot, watch).await?
        } else {
            Vec::new()
        };
        self.refresh(&mut target, &mut snapshot, prompt).await;
        let hint = match reason {
            Reason::Input if prompt.is_guess() => Some(Hint::GuessedPrompt),
            _ => snapshot.circumstances.hint(&snapshot.info, &watch.wait, reason),
        };
        if notes.is_empty() {
            notes.extend(hint.map(|hint| hint.text().to_owned()));
        }
        if reason == Reason::Exit {
            notes.extend(name_leftovers(&snapshot).await);
        }
        let prompt = prompt.id().filter(|_| reason == Reason::Input);
        let wanted = NewOutput { max_bytes: watch.wait.max_bytes, peek: watch.wait.peek, prompt };
        self.report_new(target, snapshot, wanted, |report| {
            report.reason = Some(reason);
            report.matched = matched;
            report.notes = notes;
            report.sent = sent;
        })
        .await
    }
}

/// What a snapshot says before any search or probe.
fn facts_of(snapshot: &Snapshot) -> Facts {
    let phase = if !snapshot.announced {
        Phase::Running
    } else if !snapshot.done && snapshot.info.exit == Some(Exit::Code(0)) {
        Phase::Lingering
    } else {
        Phase::Ended
    };
    Facts::new(phase, snapshot.last_output.into_std(), snapshot.input.is_some())
}

/// Whether a process of the job listens on the port.
async fn listens(snapshot: &Snapshot, port: u16) -> bool {
    let Some(processes) = &snapshot.inspector else { return false };
    processes.ports().await.is_some_and(|ports| ports.contains(&port))
}

/// Says what the caller may have overlooked, when a condition was not met.
async fn explain(
    platform: &dyn Platform,
    target: &Target,
    snapshot: &Snapshot,
    watch: &Watch,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let from = watch.search_start(target).offset();
    if let Some(pattern) = watch.pattern.clone().filter(|_| from > 0 && watch.sent.is_none()) {
        let (start, until) =
            (Cursor::new(from.saturating_sub(LOOK_BACK)), Instant::now() + SEARCH_GRACE);
        let earlier = on_log(&snapshot.view, 0, move |view, _| {
            let mut matcher = Matcher::new(pattern, view, start);
            matcher.advance(view, &|| Instant::now() > until).or_else(|| matcher.try_unfinished())
        });
        notes.extend(earlier.await?.map(|_| {
            "the pattern appeared earlier, in output that was already delivered: wait with cursor 0, or read with grep, to look there".to_owned()
        }));
    }
    if let Some(port) = watch.wait.until_port
        && platform.is_port_taken(port).await
    {
        notes.push(format!("something else listens on port {port}, not a process of this job"));
    }
    Ok(notes)
}
