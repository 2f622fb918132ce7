//! The job's actor is the one owner of whether the job is ready, and of its alerts. Calls and the
//! scheduler only hear what it has found.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::{Exit, Reason};

use super::alerts::Alerts;
use super::output::Bookmark;
use super::probe;
use super::run::Verdict;
use super::signs::Signs;
use super::state::{Job, Notice};
use super::watcher::{Finding, Progress, Watcher, Watching};

impl Job {
    /// Begins to watch a job that has just got its process.
    pub(super) fn begin_watching(&mut self) {
        let recipe = &self.run.recipe;
        if recipe.spec.ready.is_empty() && recipe.alert_pattern.is_none() {
            return;
        }
        let mut bookmark = || {
            let bookmark = Arc::<Bookmark>::default();
            self.output.add_bookmark(&bookmark);
            bookmark
        };
        let signs = Signs::new(&self.run, &mut bookmark).map(Watcher::new);
        let alerts =
            recipe.alert_pattern.clone().map(|it| Watcher::new(Alerts::new(it, bookmark())));
        self.watching = Some(Box::new(Watching { signs, alerts, ..Watching::default() }));
    }

    /// Whether a look could still find something in what the job has done.
    pub(super) fn is_watched(&self) -> bool {
        self.watching.as_ref().is_some_and(|it| it.signs.is_some() || it.alerts.is_some())
    }

    pub(super) fn poll_watching(&mut self, cx: &mut Context<'_>) {
        let Some(mut watching) = self.watching.take() else { return };
        self.poll_watcher(&mut watching.alerts, watching.asks, cx);
        self.poll_watcher(&mut watching.signs, watching.asks, cx);
        self.poll_probe(&mut watching.probe, cx);
        watching.signs.take_if(|_| self.info.ready);
        self.watching = Some(watching);
    }

    fn poll_watcher(&mut self, slot: &mut Option<Watcher>, asks: u64, cx: &mut Context<'_>) {
        while let Some(watcher) = slot {
            let progress = Progress {
                output_end: self.output.log.end(),
                is_announced: self.life.is_announced(),
                is_done: self.life.is_done(),
                has_waiter: self.run.readiness.waiters.has_any(),
                asks,
            };
            if watcher.poll_due(progress, cx) {
                watcher.begin(self.snapshot(false), asks);
            }
            let Poll::Ready(finding) = watcher.poll_look(cx) else { return };
            slot.take_if(|watcher| watcher.is_over());
            if let Some(finding) = finding {
                self.note(finding, cx);
            }
            // The job may have paused for this look.
            if self.output.log.is_capped() {
                cx.waker().wake_by_ref();
            }
        }
    }

    fn poll_probe(&mut self, slot: &mut Option<BoxFuture<'static, bool>>, cx: &mut Context<'_>) {
        let has_failed = self.life.end().is_some_and(|end| end.exit != Some(Exit::Code(0)));
        let has_probe = self.run.recipe.spec.ready.until_ok.is_some();
        if !has_probe || self.info.ready || has_failed || self.life.is_done() {
            *slot = None;
            return;
        }
        if slot.is_none() && self.run.readiness.waiters.has_any() {
            *slot = Some(probe::try_once(self.engine.clone(), self.run.clone()).boxed());
        }
        if let Some(Poll::Ready(has_passed)) = slot.as_mut().map(|probe| probe.poll_unpin(cx)) {
            *slot = None;
            if has_passed {
                self.note(Finding::Ready(Verdict { reason: Reason::Ok, matched: None }), cx);
            }
            cx.waker().wake_by_ref();
        }
    }

    fn note(&mut self, finding: Finding, cx: &mut Context<'_>) {
        let is_verdict = matches!(finding, Finding::Ready(_));
        match finding {
            Finding::Ready(verdict) => {
                self.info.ready = true;
                (self.notify)(Notice::Ready(self.info.id));
                let _ = self.run.readiness.verdict.set(verdict);
            }
            Finding::Alerts(rows) => {
                self.info.alerts += rows.iter().map(|row| row.count).sum::<u64>();
                self.info.last_alert = rows.last().map(|row| row.line.clone());
                (self.notify)(Notice::Alerts(rows));
            }
        }
        // The count of alerts waits for the record of the job's end, unless that is already made.
        if self.life.is_over() || is_verdict {
            self.save_again();
            cx.waker().wake_by_ref();
        }
    }
}
