//! Waits: for a pattern, a port, quiet, a prompt or the end, of one job or the first of several.
//!
//! [`Waiter`] decides. This file gathers its facts, sleeps for it, and builds the report.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use jobwarden_core::hint::Hint;
use jobwarden_core::protocol::Reply;
use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::wait::{Facts, Phase, Probe, Probed, SEARCH_GRACE, Sleep, Step, Waiter};
use jobwarden_core::{
    Cursor, Error, ErrorKind, Exit, JobId, JobInfo, JobRef, MAX_BATCH, Outcome, Reason, Report,
    Result, Wait,
};
use jobwarden_process::pool::locked;
use tokio::time::Instant;

use super::Local;
use super::deliver::NewOutput;
use super::find::Target;
use super::leftovers::name_leftovers;
use super::on_log::Searching;
use super::probe::until_ok;
use super::prompt::PromptCheck;
use super::search::{Search, Sent};
use super::served::Served;
use crate::engine::{Engine, after};
use crate::job::{Bookmark, Snapshot, SnapshotRequest, Wake, label};
use crate::supervisor::SessionMsg;

/// How far back a wait that ran out looks for its pattern in delivered output.
const LOOK_BACK: u64 = 8 << 20;
/// How many jobs a note names.
const NAMED_IN_NOTE: usize = 10;

/// A validated wait and the time at which it began. Every job of one call shares it.
pub(super) struct Watch {
    wait: Wait,
    pattern: Option<Pattern>,
    began: Instant,
    /// Given to a new job before its first byte, so that no output is dropped unsearched.
    bookmark: Option<Arc<Bookmark>>,
    /// The send that this wait follows, if any.
    pub sent: Option<Sent>,
    /// It is a call's, and not a monitor's.
    is_of_call: bool,
}

/// Why a wait on one job ended, and the job at that moment.
pub(super) struct WaitOutcome {
    target: Target,
    snapshot: Snapshot,
    reason: Reason,
    matched: Option<String>,
    prompt: PromptCheck,
    /// How the job's `until_ok` last failed.
    last_probe: Option<String>,
}

impl WaitOutcome {
    /// Whether the job is ready, or can never be.
    pub fn is_settled(&self) -> bool {
        self.snapshot.info.ready || self.snapshot.done
    }
}

impl Watch {
    pub fn new(engine: &Engine, wait: Wait) -> Result<Self> {
        let began = Instant::now();
        let pattern = wait.until.as_deref().map(|source| engine.pattern(source)).transpose()?;
        Ok(Self { wait, pattern, began, bookmark: None, sent: None, is_of_call: true })
    }

    /// Makes it a wait of which no caller hears.
    pub fn unseen(self) -> Self {
        Self { is_of_call: false, ..self }
    }

    pub fn new_output(&self) -> NewOutput {
        let grep = self.pattern.clone().zip(self.wait.grep);
        NewOutput { grep, ..NewOutput::new(self.wait.max_bytes, self.wait.peek) }
    }

    /// The wait as it holds for this job, whose `until_ok` it may resume.
    fn wait_for(&self, target: &Target, job: &JobInfo) -> Result<Wait> {
        let own = target.launch.as_ref().and_then(|launch| launch.readiness.until_ok.clone());
        let mut wait = self.wait.clone();
        if wait.until_ok.is_some() && wait.until_ok != own && job.is_alive() {
            return Err(ErrorKind::InvalidArgument.error(format!(
                "{} was not started with this until_ok, and only a start takes one",
                job.id
            )));
        }
        if wait.until_ready && !job.ready {
            wait.until_ok = own;
        }
        Ok(wait)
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
        let watch = Watch::new(&self.engine, wait)?;
        if jobs.len() > MAX_BATCH {
            return Err(ErrorKind::Limit.error(format!("one wait takes at most {MAX_BATCH} jobs")));
        }
        let is_for_next = jobs.is_empty();
        if is_for_next {
            let next = self.port.ask(|reply| SessionMsg::ToEnd { all: false, reply }).await;
            jobs.extend(next.into_iter().flatten().map(JobRef::Id));
        }
        let mut targets = Vec::new();
        for job in &jobs {
            targets.push(self.find(job).await?);
        }
        // An end that has been shown counts only if there is nothing else to wait for.
        if targets.iter().any(|target| !target.seen.progress.shown) {
            targets.retain(|target| !target.seen.progress.shown);
        }
        let awaited = is_for_next.then(|| still_running(&targets));
        let alert = async {
            let alert = self.port.ask(|reply| SessionMsg::AwaitAlert { reply });
            OptionFuture::from(watch.wait.until_alert.then_some(alert)).await.flatten()
        };
        let outcome = tokio::select! {
            biased;
            outcome = self.watch_first(targets, &watch) => outcome?,
            Some(id) = alert => return self.report_alert(id, &watch).await,
        };
        let awaited = awaited.filter(|_| outcome.reason == Reason::Deadline);
        let mut served = self.report_wait(outcome, &watch, None).await?;
        if let Reply::Report(report) = &mut served.reply {
            report.notes.extend(awaited);
        }
        Ok(served)
    }

    /// The alert has the line, so a running job's output stays new.
    async fn report_alert(self: &Arc<Self>, id: JobId, watch: &Watch) -> Result<Served> {
        let mut target = self.find(&id.into()).await?;
        let snapshot = self.snapshot(&mut target, SnapshotRequest::default()).await?;
        let wanted =
            NewOutput::new(if snapshot.announced { watch.wait.max_bytes } else { 0 }, false);
        self.report_new(target, snapshot, wanted, |it| it.reason = Some(Reason::Alert)).await
    }

    async fn watch_first(
        self: &Arc<Self>,
        targets: Vec<Target>,
        watch: &Watch,
    ) -> Result<WaitOutcome> {
        let numbered = targets.into_iter().enumerate();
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
        first.map(|(_, outcome)| outcome).ok_or_else(nothing_to_wait_for)
    }

    /// Waits on one job. Each turn of the outer loop judges one snapshot.
    pub(super) async fn watch(
        self: &Arc<Self>,
        mut target: Target,
        watch: &Watch,
    ) -> Result<WaitOutcome> {
        let _awaited = target.awaited().filter(|_| watch.is_of_call);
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
        let wait = watch.wait_for(&target, &snapshot.info)?;
        let mut waiter = Waiter::new(&wait, watch.began.into_std());
        let (launch, last_probe) = (target.launch.clone(), Mutex::new(None));
        let probe = launch.clone().filter(|_| wait.until_ok.is_some());
        let probes = probe.is_some();
        let mut probe = pin!(OptionFuture::from(probe.map(|launch| Box::pin(until_ok(
            &self.engine,
            launch,
            &last_probe
        )))));
        let mut is_ok = probes && snapshot.info.ready;
        let (reason, matched, prompt) = 'watching: loop {
            if is_ok {
                break (Reason::Ok, None, PromptCheck::Unasked);
            }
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
                    Step::Return(reason) => break 'watching (reason, matched, prompt),
                    Step::Sleep(sleep) => break sleep,
                }
            };
            // The probe begins with the job's process.
            let has_process = snapshot.info.pid.is_some();
            let past_milestones = (probes && !has_process).then_some(0);
            let request = SnapshotRequest { past_milestones, ..at_once.clone() };
            tokio::select! {
                biased;
                Some(()) = &mut probe, if probes && has_process => is_ok = true,
                next = self.next_snapshot(&mut target, &request, sleep, snapshot.view.end()) => {
                    snapshot = next?;
                }
            }
        };
        if matches!(reason, Reason::Port | Reason::Ok) {
            // What the job printed before it answered may be newer than the snapshot.
            snapshot = self.snapshot(&mut target, at_once).await?;
        }
        if launch.is_some_and(|launch| launch.is_ready_by(&wait, reason)) {
            self.mark_ready(&mut snapshot.info);
        }
        let last_probe = probes.then(|| {
            locked(&last_probe).take().unwrap_or_else(|| "until_ok has not ended yet".into())
        });
        Ok(WaitOutcome { target, snapshot, reason, matched, prompt, last_probe })
    }

    pub(super) fn mark_ready(&self, job: &mut JobInfo) {
        if !std::mem::replace(&mut job.ready, true) {
            self.port.send(SessionMsg::Ready(job.id));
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
        let prompt = outcome.prompt.id().filter(|_| outcome.reason == Reason::Input);
        let (target, snapshot, described) = self.describe_wait(outcome, watch).await?;
        let wanted = NewOutput { prompt, ..watch.new_output() };
        self.report_new(target, snapshot, wanted, |report| {
            *report = described;
            report.sent = sent;
        })
        .await
    }

    /// The report of a wait, without its output.
    pub(super) async fn describe_wait(
        self: &Arc<Self>,
        outcome: WaitOutcome,
        watch: &Watch,
    ) -> Result<(Target, Snapshot, Report)> {
        let WaitOutcome { mut target, mut snapshot, reason, matched, prompt, last_probe } = outcome;
        self.refresh(&mut target, &mut snapshot, prompt).await;
        let mut report = Report::new(snapshot.info.clone());
        report.reason = Some(reason);
        report.matched = matched;
        let mut is_port_elsewhere = false;
        if matches!(reason, Reason::Deadline | Reason::Exit) && !target.is_queued() {
            report.notes.extend(matched_earlier(&target, &snapshot, watch).await?);
            if let Some(port) = watch.wait.until_port
                && self.engine.platform.is_port_taken(port).await
            {
                is_port_elsewhere = true;
                let note =
                    format!("something else listens on port {port}, not a process of this job");
                report.notes.push(note);
            }
            report.notes.extend(last_probe.filter(|_| !watch.wait.limit.is_zero()));
            if let Some(processes) =
                snapshot.inspector.as_ref().filter(|_| watch.wait.until_port.is_some())
            {
                report.ports = processes.ports().await.unwrap_or_default();
            }
        }
        let circumstances = target.launch.as_ref().map(|it| it.circumstances).unwrap_or_default();
        let hint = match reason {
            Reason::Input if prompt.is_guess() => Some(Hint::GuessedPrompt),
            _ if is_port_elsewhere
                && report.ports.is_empty()
                && report.job.outcome() != Some(Outcome::Error) =>
            {
                Some(Hint::UntilOk)
            }
            _ if !report.notes.is_empty() => None,
            _ => circumstances.hint(&report.job, &watch.wait, reason),
        };
        report.notes.extend(hint.map(|hint| hint.text().to_owned()));
        if reason == Reason::Exit {
            report.notes.extend(name_leftovers(&snapshot, target.launch.as_deref()).await);
        }
        Ok((target, snapshot, report))
    }
}

pub(super) fn nothing_to_wait_for() -> Error {
    ErrorKind::NotRunning
        .error("no job is running, and every end has been shown: there is nothing to wait for")
}

fn still_running(targets: &[Target]) -> String {
    let label = |target: &Target| label(target.id, target.launch.as_deref());
    let named: Vec<String> = targets.iter().take(NAMED_IN_NOTE).map(label).collect();
    let more = match targets.len() - named.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!("no job has ended; still running: {}{more}", named.join(", "))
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

/// A note, if the pattern is in output that was delivered before this wait.
async fn matched_earlier(
    target: &Target,
    snapshot: &Snapshot,
    watch: &Watch,
) -> Result<Option<String>> {
    let from = watch.search_start(target).offset();
    let can_have_missed = from > 0 && watch.sent.is_none() && watch.wait.grep.is_none();
    let Some(pattern) = watch.pattern.as_ref().filter(|_| can_have_missed) else { return Ok(None) };
    let start = Cursor::new(from.saturating_sub(LOOK_BACK));
    let (same, until) = (pattern.clone(), Instant::now() + SEARCH_GRACE);
    let searching = Searching { pattern, lane: None, from: 0, limit: Some(until) };
    let earlier = searching.run(&snapshot.view, move |view, _| {
        let mut matcher = Matcher::new(same, view, start);
        matcher.advance(view, &|| Instant::now() > until).or_else(|| matcher.try_unfinished())
    });
    let note = "the pattern appeared earlier, in output that was already delivered: wait with \
                cursor 0, or read with grep, to look there";
    Ok(earlier.await?.flatten().map(|_| note.to_owned()))
}
