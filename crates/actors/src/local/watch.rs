//! A call's wait on one job. [`Waiter`] decides, and this file gathers its facts and sleeps for it.
//!
//! The job's own condition is judged by its actor. A wait for that only looks at the verdict.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::recipe::Compiled;
use jobwarden_core::text::{Pattern, Source};
use jobwarden_core::wait::{Phase, Probe, Probed, Step, Waiter};
use jobwarden_core::{Condition, Cursor, ErrorKind, JobId, Reason, Result, Wait};
use tokio::time::Instant;

use super::Local;
use super::deliver::NewOutput;
use super::find::Target;
use super::held_match::HeldMatch;
use super::interruption::{Counting, Interruption};
use super::prompt::PromptCheck;
use crate::engine::after;
use crate::job::{Search, Sent, Snapshot, SnapshotRequest, Verdict, Wake};
use crate::supervisor::ClientName;

/// A validated wait and the time at which it began. Every job of one call shares it.
pub(super) struct Watch {
    pub wait: Wait,
    /// Whose call it is. Each client is told once that a job is ready.
    pub client: ClientName,
    pattern: Option<Pattern>,
    began: Instant,
    /// The send that this wait follows, if any.
    pub sent: Option<Sent>,
    /// It is a start's, whose condition has become the job's own.
    is_of_start: bool,
    /// A job that has been reported ready counts as ready again, so that others can be awaited.
    accepts_known_ready: bool,
    /// The call has named its jobs, and is not for all whose end has not been shown.
    pub names_jobs: bool,
    /// The jobs of a stack that its start has left alone. Their old alerts do not end the wait.
    pub kept: Vec<JobId>,
    interruption: Interruption,
}

/// Why a wait on one job ended, and the job at that moment.
pub(super) struct WaitOutcome {
    pub target: Target,
    pub snapshot: Snapshot,
    /// All that was waited for, the job's own condition included.
    pub wait: Wait,
    pub reason: Reason,
    pub matched: Option<String>,
    /// What there is to say of a match that is older than the wait.
    pub old_match: Option<String>,
    pub prompt: PromptCheck,
}

impl Watch {
    pub fn new(session: &Local, wait: Wait) -> Result<Self> {
        let began = Instant::now();
        let pattern =
            wait.until.as_deref().map(|source| session.engine.pattern(source)).transpose()?;
        Ok(Self {
            wait,
            client: session.client.clone(),
            pattern,
            began,
            sent: None,
            is_of_start: false,
            accepts_known_ready: false,
            names_jobs: false,
            kept: Vec::new(),
            interruption: Interruption::default(),
        })
    }

    pub fn of_start(session: &Local, wait: Wait) -> Result<Self> {
        Ok(Self { is_of_start: true, ..Self::new(session, wait)? })
    }

    /// Fits a wait for readiness to its jobs. If all that it could report of them is known already,
    /// it is for their ends.
    pub fn fit_to(&mut self, targets: &[Target], is_for_all: bool) {
        let mut unshown = targets.iter().filter(|target| !target.seen.progress.shown).peekable();
        let is_known =
            unshown.peek().is_some() && unshown.all(|target| target.is_known_ready(&self.client));
        self.accepts_known_ready = is_for_all && !is_known;
        if is_known && self.wait.until_ready {
            let limit = self.wait.limit_once_ready.unwrap_or(Duration::MAX);
            self.wait.limit = self.wait.limit.min(limit);
        }
    }

    /// Whether it is for the verdict on this job's own condition.
    pub fn awaits_verdict(&self, target: &Target) -> bool {
        matches!(self.awaited_condition(target), Ok(Some(_)))
    }

    /// Its pattern, for the recipes of its start.
    pub fn compiled(&self) -> Compiled {
        let mut compiled = Compiled::default();
        self.pattern.iter().for_each(|pattern| compiled.add(pattern.clone()));
        compiled
    }

    /// The pattern that the call itself searches for.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.pattern.as_ref().filter(|_| !self.is_of_start)
    }

    pub fn new_output(&self) -> NewOutput {
        let grep = self.pattern.clone().zip(self.wait.grep);
        NewOutput {
            grep,
            folding: self.wait.folding,
            ..NewOutput::new(self.wait.max_bytes, self.wait.peek)
        }
    }

    /// Begins the wait anew, for a job that has only now started.
    pub fn restart(&mut self) {
        self.began = Instant::now();
    }

    pub fn deadline(&self) -> Instant {
        after(self.began, self.wait.limit)
    }

    /// Where the pattern is looked for: after the send, at the given cursor, or at the read cursor.
    pub fn search_start(&self, target: &Target) -> Cursor {
        let sent = self.sent.as_ref().map(|sent| sent.at);
        sent.or(self.wait.from).unwrap_or(Cursor::new(target.seen.progress.cursor))
    }

    /// The job's own condition, if this wait is for its verdict.
    fn awaited_condition(&self, target: &Target) -> Result<Option<Condition>> {
        let own = target.run.as_ref().map(|run| &run.recipe.spec.ready);
        let probe = own.and_then(|own| own.until_ok.as_ref());
        let names_probe = self.wait.until_ok.is_some() && !self.is_of_start;
        if names_probe && self.wait.until_ok.as_ref() != probe && target.ended().is_none() {
            return Err(ErrorKind::InvalidArgument.error(format!(
                "{} was not started with this until_ok, and only a start takes one",
                target.id
            )));
        }
        let resumes = self.wait.until_ready
            && (self.accepts_known_ready || !target.is_known_ready(&self.client));
        let is_awaited = self.is_of_start || names_probe || resumes;
        Ok(own.filter(|own| is_awaited && !own.is_empty()).cloned())
    }
}

impl Local {
    /// Runs the waits of one call. An alert of one of `targets` ends them, unless only that job's end
    /// is awaited. With `is_for_one`, a wait for readiness gives way to it on any job.
    pub(super) fn until_alert<'a, T: 'a>(
        &'a self,
        targets: &[Target],
        watch: &'a Watch,
        is_for_one: bool,
        waits: impl Future<Output = T> + 'a,
    ) -> impl Future<Output = T> + 'a {
        let is_for_any_job = watch.wait.has_condition() || (is_for_one && watch.wait.until_ready);
        let may_alert = |target: &&Target| {
            target.run.as_ref().is_some_and(|run| run.recipe.alert_pattern.is_some())
                && !watch.kept.contains(&target.id)
                && (is_for_any_job || watch.awaits_verdict(target))
        };
        let counting = match watch {
            Watch { is_of_start: true, .. }
            | Watch { wait: Wait { peek: true, until_ready: true, .. }, .. } => Counting::All,
            Watch { wait: Wait { peek: true, .. }, .. } => Counting::New,
            _ => Counting::Untold,
        };
        let targets = targets.iter().filter(may_alert).cloned().collect();
        self.interrupting(targets, counting, &watch.interruption, Box::pin(waits))
    }

    /// Waits on one job. Each turn of the outer loop judges one snapshot.
    pub(super) async fn watch(&self, mut target: Target, watch: &Watch) -> Result<WaitOutcome> {
        let _awaited = target.awaited();
        let own = watch.awaited_condition(&target)?;
        let run = target.run.clone().filter(|_| own.is_some());
        let _polled = run.as_ref().map(|run| run.readiness.waiters.join());
        let verdict = || run.as_ref()?.readiness.verdict();

        let mut wait = watch.wait.clone();
        if watch.is_of_start {
            wait = wait.with_condition(Condition::default());
        }
        let own = own.unwrap_or_default();
        let mut waiter = Waiter::new(&wait, watch.began.into_std()).beside(&own);
        if watch.sent.is_some() {
            waiter = waiter.after_send();
        }
        let from = watch.search_start(&target);
        let search = |pattern| Search::new(pattern, from, watch.sent.clone(), Arc::default());
        let mut search = watch.pattern().cloned().map(search);
        let bookmark = search.as_ref().map(Search::bookmark);
        let at_once = SnapshotRequest { bookmark, ..SnapshotRequest::default() };

        let mut snapshot = self.snapshot(&mut target, at_once.clone()).await?;
        let (mut reason, mut matched, mut prompt) = (Reason::Deadline, None, PromptCheck::Unasked);
        let mut held: Option<Box<HeldMatch>> = None;
        'watching: while verdict().is_none() {
            let mut facts = snapshot.facts();
            if run.is_some() && snapshot.done && snapshot.is_checked {
                facts.phase = Phase::Lingering;
            }
            if let Some(search) = &mut search
                && let Some(line) = search.run(&snapshot, &waiter, &mut facts).await?
            {
                matched = Some(line);
                if wait.doubts_old_match && !snapshot.announced {
                    let end = search.match_end(&snapshot);
                    held = Box::pin(HeldMatch::of(&snapshot, end, watch.began)).await?;
                }
            }
            if let Some(held) = &mut held {
                facts.matched = Box::pin(held.is_answer(&snapshot)).await?;
            }
            let now = Instant::now().into_std();
            let sleep = loop {
                match waiter.decide(&facts, now) {
                    Step::Probe(Probe::Port(port)) => {
                        facts.listens = Probed::Answer(snapshot.listens(port).await);
                    }
                    Step::Probe(Probe::Prompt) => {
                        prompt = self.prompt(&mut target, &snapshot).await;
                        facts.new_prompt =
                            Probed::Answer(prompt.unless_reported(target.seen.prompt));
                    }
                    Step::Return(why) => {
                        reason = why;
                        break 'watching;
                    }
                    Step::Sleep(sleep) => break sleep,
                }
            };
            let until = held.as_ref().map_or(sleep.until, |it| sleep.until.min(it.old.next_look()));
            prompt = PromptCheck::Unasked;
            let past = sleep.on_output.then(|| snapshot.view.end());
            let request = SnapshotRequest {
                // Silence and prompts count from the job's start, even if it writes nothing.
                wake: if facts.is_queued {
                    Wake::Spawned
                } else {
                    Wake::On { past, end: sleep.on_end }
                },
                past_milestones: run.as_ref().map(|_| snapshot.info.milestones()),
                awaits_verdict: run.is_some(),
                ..at_once.clone()
            };
            tokio::select! {
                biased;
                why = watch.interruption.reason_for(target.id) => {
                    reason = why;
                    snapshot = self.snapshot(&mut target, at_once.clone()).await?;
                    break;
                }
                next = self.snapshot_by(&mut target, request, until.into()) => snapshot = next?,
            }
        }

        let old_match = held.map(|held| {
            let now = Instant::now().into_std();
            let is_answer = reason == Reason::Pattern || !held.old.is_in_doubt(now);
            if is_answer {
                reason = Reason::Pattern;
            } else {
                matched = None;
            }
            held.old.note(is_answer, now)
        });
        let is_current = snapshot.info.ready;
        if run.is_some() {
            // The verdict on what the job has done so far goes before its end, or the deadline.
            let limit = waiter.search_limit(Instant::now().into_std());
            self.catch_up(&mut target, &mut snapshot, verdict().is_none().then_some(limit.into()))
                .await;
        }
        let mut verdict = verdict();
        let is_plain = !watch.is_of_start && !watch.wait.has_condition();
        if is_plain && verdict.take_if(|it| is_outdated(it, &snapshot)).is_some() {
            reason = Reason::Exit;
        }
        if let Some(verdict) = &verdict {
            (reason, matched) = (verdict.reason, verdict.matched.clone());
        }
        // What the job printed before it was found ready may be newer than the snapshot.
        if matches!(reason, Reason::Port | Reason::Ok) || (verdict.is_some() && !is_current) {
            snapshot = self.snapshot(&mut target, at_once).await?;
            prompt = PromptCheck::Unasked;
        }
        let wait = if wait.has_condition() { wait } else { wait.with_condition(own) };
        Ok(WaitOutcome { target, snapshot, wait, reason, matched, old_match, prompt })
    }
}

/// A job that was ready and has ended since is not ready, unless its service is still there: as a
/// leftover, or where only its probe can see it.
fn is_outdated(verdict: &Verdict, job: &Snapshot) -> bool {
    job.announced && !(job.info.success() && (!job.done || verdict.reason == Reason::Ok))
}
