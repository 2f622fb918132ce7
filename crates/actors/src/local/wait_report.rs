//! Words the outcome of a wait: its reason, and the notes and hints that explain a disappointment.

use std::sync::atomic::Ordering;

use jobwarden_core::activity::is_silent;
use jobwarden_core::hint::{Hint, OWN_NETWORK};
use jobwarden_core::text::{Matcher, Pattern, Source, inert};
use jobwarden_core::wait::SEARCH_GRACE;
use jobwarden_core::{Cursor, Outcome, Reason, Report, Result};
use jobwarden_process::pool::locked;
use tokio::time::Instant;

use super::Local;
use super::deliver::{NewOutput, has_failed};
use super::find::Target;
use super::leftovers::name_leftovers;
use super::served::Served;
use super::watch::{WaitOutcome, Watch};
use crate::job::Snapshot;
use crate::on_log::Searching;
use crate::undo::Undo;

/// How far back a wait that ran out looks for its pattern in delivered output.
const LOOK_BACK: u64 = 8 << 20;

/// The longest sentence on what a job is doing. The job chooses the names in it.
const ACTIVITY_CHARS: usize = 400;

const PASSED_BEFORE: &str = "until_ok already passed before the job started, perhaps by an old \
    server, so it counts only once the job listens or has exited with 0, or until_ok has failed and \
    passed again";

impl Local {
    /// Builds the result of a wait. `sent` is the bytes that a job took of a send, if not all.
    pub(super) async fn report_wait(
        &self,
        outcome: WaitOutcome,
        watch: &Watch,
        sent: Option<u64>,
    ) -> Result<Served> {
        let prompt = outcome.prompt.id().filter(|_| outcome.reason == Reason::Input);
        let (target, snapshot, mut described) = self.describe_wait(outcome, watch).await?;
        described.activity = activity(&target, &snapshot, &described, watch).await;
        let wanted = NewOutput { prompt, ..watch.new_output() };
        let undo = note_reported_ready(&target, &described, watch);
        let served = self
            .report_new(target, snapshot, wanted, |report| {
                *report = described;
                report.sent = sent;
            })
            .await?;
        Ok(Served { undo: served.undo.and(undo), ..served })
    }

    /// The report of a wait, without its output.
    pub(super) async fn describe_wait(
        &self,
        outcome: WaitOutcome,
        watch: &Watch,
    ) -> Result<(Target, Snapshot, Report)> {
        let WaitOutcome { mut target, mut snapshot, reason, matched, old_match, prompt, wait } =
            outcome;
        if reason == Reason::Exit {
            self.outlast_brief_leftovers(&mut target, &mut snapshot, watch.deadline()).await;
        }
        self.refresh(&mut target, &mut snapshot, prompt).await;
        let mut report = Report::new(snapshot.info.clone());
        report.reason = Some(reason);
        report.matched = matched;
        report.notes.extend(old_match);
        let mut is_port_elsewhere = false;
        let has_own_network = snapshot.has_own_network();
        if matches!(reason, Reason::Deadline | Reason::Exit) && !target.is_queued() {
            report.notes.extend(matched_earlier(&target, &snapshot, watch).await?);
            report.notes.extend(gap_note(&target, &snapshot, watch));
            report.notes.extend(masked_pattern_note(&target, watch.pattern()));
            let is_unmet = wait.has_condition() && !wait.limit.is_zero();
            let mut conflict = None;
            if is_unmet || has_failed(&report.job) {
                conflict = Box::pin(self.address_in_use(&target, &snapshot)).await?;
            }
            if let Some(port) = wait.until_port.filter(|_| !has_own_network && conflict.is_none())
                && let Some(found) = Box::pin(self.port_conflict(&target, vec![port])).await
            {
                (conflict, is_port_elsewhere) = (Some(found.note), !found.is_with_job);
            }
            report.notes.extend(conflict.clone());
            report.port_holder = conflict;
            if wait.until_ok.is_some() && !wait.limit.is_zero() {
                report.notes.extend(last_probe(&target, reason));
            }
            if let Some(processes) =
                snapshot.inspector.as_ref().filter(|_| wait.until_port.is_some())
            {
                report.ports = processes.ports().await.unwrap_or_default();
            }
        }
        let passed_before = target.run.as_ref().map(|run| &run.readiness.passed_before);
        if wait.until_ok.is_some() && passed_before.is_some_and(|it| it.load(Ordering::Relaxed)) {
            report.notes.push(PASSED_BEFORE.into());
        }
        let circumstances = target.run.as_ref().map(|it| it.circumstances).unwrap_or_default();
        let awaited_port = report.job.port.filter(|port| wait.until_port == Some(*port));
        let ignores_port = !report.ports.is_empty()
            && awaited_port.is_some_and(|port| !report.ports.contains(&port));
        let hint = match reason {
            Reason::Input if prompt.is_guess() => Some(Hint::GuessedPrompt),
            _ if is_port_elsewhere
                && report.ports.is_empty()
                && report.job.outcome() != Some(Outcome::Error) =>
            {
                Some(Hint::UntilOk)
            }
            _ if !report.notes.is_empty() => None,
            Reason::Deadline if ignores_port => Some(Hint::IgnoredPort),
            _ => circumstances.hint(&report.job, &wait, reason),
        };
        report.notes.extend(hint.map(|hint| hint.text().to_owned()));
        if has_own_network && (reason == Reason::Port || !report.ports.is_empty()) {
            report.notes.push(OWN_NETWORK.into());
        }
        if reason == Reason::Exit {
            report.notes.extend(name_leftovers(&snapshot, target.run.as_deref()).await);
        }
        if let Some(run) = &target.run {
            report.notes.append(&mut locked(&run.replacement_notes));
        }
        Ok((target, snapshot, report))
    }
}

/// What a job is doing that has been silent up to a wait's deadline.
pub(super) async fn activity(
    target: &Target,
    snapshot: &Snapshot,
    report: &Report,
    watch: &Watch,
) -> Option<String> {
    let is_unexplained = report.reason == Some(Reason::Deadline)
        && !report.job.waiting_for_input
        && is_silent(snapshot.last_output.elapsed(), watch.wait.limit);
    let activity = snapshot.inspector.as_ref().filter(|_| is_unexplained)?.activity().await?;
    let mut sentence = activity.to_string();
    target.run.as_ref()?.recipe.secrets.mask(&mut sentence);
    Some(format!("{:.ACTIVITY_CHARS$}", inert(&sentence)))
}

/// A note, if the pattern that was searched for in vain can only match what is masked. Without one
/// of the call's own, that is the pattern of the job's condition.
pub(super) fn masked_pattern_note(target: &Target, pattern: Option<&Pattern>) -> Option<String> {
    let run = target.run.as_ref()?;
    let own = run.recipe.ready_pattern.as_ref().filter(|_| run.readiness.verdict().is_none());
    let note = "the pattern needs a secret's text, which is masked as [redacted] before output is \
                searched: match the text around it";
    pattern.or(own)?.requires(&|text| run.recipe.secrets.hides(text)).then(|| note.to_owned())
}

/// A note, if the pattern was not found in a log that lacks some of the output to be searched.
fn gap_note(target: &Target, snapshot: &Snapshot, watch: &Watch) -> Option<String> {
    let (gap, from) = (snapshot.view.gap(), watch.search_start(target).offset());
    let lost = gap.end.saturating_sub(gap.start.max(from));
    let cause = snapshot.view.gap_cause();
    (lost > 0 && watch.pattern().is_some())
        .then(|| format!("the pattern may have been in the {lost} bytes that were {cause}"))
}

/// Notes that a result reports the job ready, so that its client's next wait is for its end.
pub(super) fn note_reported_ready(target: &Target, report: &Report, watch: &Watch) -> Undo {
    let is_met =
        matches!(report.reason, Some(Reason::Pattern | Reason::Port | Reason::Quiet | Reason::Ok));
    match target.run.clone().filter(|_| is_met && report.job.ready && !watch.wait.peek) {
        Some(run) if run.readiness.report_to(&watch.client) => {
            let client = watch.client.to_string();
            Undo::new(move || locked(&run.readiness.reported_to).retain(|name| *name != client))
        }
        _ => Undo::default(),
    }
}

/// How the job's `until_ok` last failed. A try that the job's end cut short has nothing to say.
fn last_probe(target: &Target, reason: Reason) -> Option<String> {
    let readiness = &target
        .run
        .as_ref()
        .filter(|run| !run.readiness.passed_before.load(Ordering::Relaxed))?
        .readiness;
    let failure = locked(&readiness.last_probe).clone();
    failure.or_else(|| (reason == Reason::Deadline).then(|| "until_ok has not ended yet".into()))
}

/// A note, if the pattern is in output that was delivered before this wait.
async fn matched_earlier(
    target: &Target,
    snapshot: &Snapshot,
    watch: &Watch,
) -> Result<Option<String>> {
    let from = watch.search_start(target).offset();
    let can_have_missed = from > 0 && watch.sent.is_none() && watch.wait.grep.is_none();
    let Some(pattern) = watch.pattern().filter(|_| can_have_missed) else { return Ok(None) };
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
