//! Waits: for a pattern, a port, quiet, a prompt or the end, of one job or the first of several.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::{Cursor, ErrorKind, Exit, JobRef, Reason, Result, Wait};
use tokio::time::Instant;

use super::Local;
use super::find::Target;
use super::prompt::Prompt;
use super::read::{Telling, on_log};
use super::search::{Search, Sent};
use super::served::Served;
use crate::engine::after;
use crate::job::{Hold, Look, Snapshot, Wake};
use crate::os;
use crate::pool::blocking;

/// The silence after which an unfinished line, or a screen, is tried.
const LINE_SILENCE: Duration = Duration::from_millis(50);
/// The silence that a prompt needs before it ends a wait for something else.
const OVERRULING_SILENCE: Duration = Duration::from_secs(2);
/// Ports and prompts have no event. They are looked for soon, then ever less often.
const FIRST_PROBE: Duration = Duration::from_millis(5);
const SLOWEST_PROBE: Duration = Duration::from_millis(80);
/// How long a search of what was already there may run past the deadline.
const SEARCH_GRACE: Duration = Duration::from_millis(100);
/// How far back a wait that ran out looks for its pattern in delivered output.
const LOOK_BACK: u64 = 8 << 20;
const MOST_JOBS: usize = 1024;

/// A wait that has been checked, and has begun.
pub(super) struct Watch {
    wait: Wait,
    pattern: Option<Pattern>,
    began: Instant,
    hold: Option<Arc<Hold>>,
    pub sent: Option<Sent>,
}

/// A wait on one job that is over.
pub(super) struct Woken {
    target: Target,
    snapshot: Snapshot,
    reason: Reason,
    matched: Option<String>,
    prompt: Prompt,
}

impl Watch {
    pub fn new(wait: Wait, began: Instant) -> Result<Self> {
        let pattern = wait.until.as_deref().map(Pattern::new).transpose()?;
        Ok(Self { wait, pattern, began, hold: None, sent: None })
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Begins the wait anew, for a job that has only now started.
    pub fn restart(&mut self, hold: Option<Arc<Hold>>) {
        (self.began, self.hold) = (Instant::now(), hold);
    }

    pub fn deadline(&self) -> Instant {
        after(self.began, self.wait.limit)
    }

    fn wants_more_than_an_end(&self) -> bool {
        self.pattern.is_some() || self.wait.until_port.is_some()
    }

    fn start_of(&self, target: &Target) -> Cursor {
        let sent = self.sent.as_ref().map(|sent| sent.at);
        sent.or(self.wait.from).unwrap_or(Cursor::new(target.told.progress.cursor))
    }
}

impl Local {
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
            jobs.extend(
                self.ask(|table| table.unshown()).await.into_iter().flatten().map(JobRef::Id),
            );
        }
        let mut targets = Vec::new();
        for job in &jobs {
            targets.push(self.find(job).await?);
        }
        // Of several that have ended, one whose end is news goes first.
        targets.sort_by_key(|target| target.told.progress.shown);
        let numbered = targets.into_iter().enumerate();
        let watch = &watch;
        let mut watches: FuturesUnordered<_> = numbered
            .map(|(at, target)| async move { (at, self.watch(target, watch).await) })
            .collect();
        let mut first: Option<(usize, Woken)> = None;
        while let Some((at, woken)) = watches.next().await {
            let woken = woken?;
            let fired = woken.reason != Reason::Deadline;
            if fired || first.as_ref().is_none_or(|first| at < first.0) {
                first = Some((at, woken));
            }
            if fired {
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

    pub(super) async fn watch(
        self: &Arc<Self>,
        mut target: Target,
        watch: &Watch,
    ) -> Result<Woken> {
        let (wait, deadline, from) = (&watch.wait, watch.deadline(), watch.start_of(&target));
        let mut search = watch.pattern.clone().map(|pattern| {
            Search::new(pattern, from, watch.sent.clone(), watch.hold.clone().unwrap_or_default())
        });
        let hold = search.as_ref().map(|search| search.hold.clone());
        let look = |wake| Look { wake, hold: hold.clone(), ..Look::default() };
        let (mut probe_at, mut probe_every) = (Instant::now(), FIRST_PROBE);
        let mut snapshot = self.look(&mut target, look(Wake::Now)).await?;
        loop {
            let mut matched = None;
            if let Some(search) = &mut search {
                matched =
                    search.advance(&snapshot, deadline.max(Instant::now()) + SEARCH_GRACE).await?;
                let now = Instant::now();
                if snapshot.announced || now >= snapshot.last_output + LINE_SILENCE {
                    matched = search.try_unsettled(&snapshot).or(matched);
                } else if now >= probe_at {
                    // A program that never stops drawing is never silent.
                    matched = matched.or_else(|| search.try_screen(&snapshot));
                }
            }
            let now = Instant::now();
            let probing = now >= probe_at.min(deadline) || snapshot.announced;
            let quiet_at =
                wait.until_quiet.map(|quiet| after(snapshot.last_output.max(watch.began), quiet));
            let lingers = watch.wants_more_than_an_end()
                && !snapshot.done
                && snapshot.info.exit == Some(Exit::Code(0));
            let mut prompt = Prompt::Unasked;
            let reason = if matched.is_some() {
                Some(Reason::Pattern)
            } else if probing && self.listens(&snapshot, wait.until_port).await {
                Some(Reason::Port)
            } else if snapshot.announced && !lingers {
                Some(Reason::Exit)
            } else {
                if probing && !wait.ignore_input {
                    prompt = self.prompt(&mut target, &snapshot).await;
                }
                let overruling = watch.wants_more_than_an_end().then_some(OVERRULING_SILENCE);
                let input =
                    prompt.ends_wait(target.told.prompt, overruling).then_some(Reason::Input);
                let quiet = quiet_at.filter(|at| now >= *at).map(|_| Reason::Quiet);
                input.or(quiet).or((now >= deadline).then_some(Reason::Deadline))
            };
            if let Some(reason) = reason {
                if reason == Reason::Port {
                    snapshot = self.look(&mut target, look(Wake::Now)).await?;
                }
                return Ok(Woken { target, snapshot, reason, matched, prompt });
            }

            if now >= probe_at {
                (probe_at, probe_every) =
                    (now + probe_every, SLOWEST_PROBE.min(probe_every * 3 / 2));
            }
            let probes =
                wait.until_port.is_some() || (snapshot.probe.is_some() && !wait.ignore_input);
            let unsettled = search.as_ref().filter(|search| search.has_unsettled(&snapshot));
            let alarms = [
                quiet_at,
                probes.then_some(probe_at),
                unsettled.map(|_| snapshot.last_output + LINE_SILENCE),
            ];
            let alarm = alarms.into_iter().flatten().fold(deadline, Instant::min);
            let wake = Wake::On {
                past: search.as_ref().map(|_| snapshot.view.end()),
                end: !snapshot.announced,
            };
            snapshot =
                match tokio::time::timeout_at(alarm, self.look(&mut target, look(wake))).await {
                    Ok(snapshot) => snapshot?,
                    Err(_) => self.look(&mut target, look(Wake::Now)).await?,
                };
        }
    }

    async fn listens(&self, snapshot: &Snapshot, port: Option<u16>) -> bool {
        let (Some(port), Some(query)) = (port, &snapshot.query) else { return false };
        let members = self.engine.scanner.find(query.clone()).await;
        super::status::inspect(move || os::listening_ports(&members).contains(&port))
            .await
            .unwrap_or(false)
    }

    pub(super) async fn report_wait(
        self: &Arc<Self>,
        woken: Woken,
        watch: &Watch,
        sent: Option<u64>,
    ) -> Result<Served> {
        let Woken { mut target, mut snapshot, reason, matched, prompt } = woken;
        let notes = if matches!(reason, Reason::Deadline | Reason::Exit) {
            explain(&target, &snapshot, watch).await?
        } else {
            Vec::new()
        };
        self.refresh(&mut target, &mut snapshot, prompt).await;
        let prompt = prompt.id().filter(|_| reason == Reason::Input);
        let telling = Telling { max_bytes: watch.wait.max_bytes, peek: watch.wait.peek, prompt };
        self.report_new(target, snapshot, telling, |report| {
            (report.reason, report.matched, report.notes, report.sent) =
                (Some(reason), matched, notes, sent);
        })
        .await
    }
}

/// Says what the caller may have overlooked, when a condition was not met.
async fn explain(target: &Target, snapshot: &Snapshot, watch: &Watch) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let from = watch.start_of(target).offset();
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
        && blocking(move || os::is_port_taken(port)).await?
    {
        notes.push(format!("something else listens on port {port}, not a process of this job"));
    }
    Ok(notes)
}
