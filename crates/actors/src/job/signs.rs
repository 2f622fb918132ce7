//! Looks for the signs that a job is ready: a line, a port or a silence.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::text::Source;
use jobwarden_core::wait::{Probe, Probed, Step, Waiter};
use jobwarden_core::{Cursor, Reason, Wait};
use tokio::time::Instant;

use super::output::Bookmark;
use super::run::{Run, Verdict};
use super::search::Search;
use super::snapshot::Snapshot;
use super::watcher::{Due, Finding, Look, Subject};

/// A wait without a deadline for the job's own condition.
pub(super) struct Signs {
    run: Arc<Run>,
    began: Instant,
    waiter: Waiter,
    /// Whether `waiter` has the port among its conditions.
    polls_port: bool,
    search: Option<Search>,
}

impl Signs {
    /// `None` if the job's condition has none of these signs.
    pub fn new(run: &Arc<Run>, bookmark: impl FnOnce() -> Arc<Bookmark>) -> Option<Self> {
        let (recipe, began) = (&run.recipe, Instant::now());
        let ready = &recipe.spec.ready;
        if ready.until.is_none() && ready.until_port.is_none() && ready.until_quiet.is_none() {
            return None;
        }
        let search = |pattern| Search::new(pattern, Cursor::START, None, bookmark());
        Some(Self {
            run: run.clone(),
            began,
            waiter: waiter(run, began, false),
            polls_port: false,
            search: recipe.ready_pattern.clone().map(search),
        })
    }

    async fn judge(mut self: Box<Self>, job: Snapshot, is_asked: bool) -> Look {
        let has_port = self.run.recipe.spec.ready.until_port.is_some();
        let polls_port = has_port && (is_asked || self.run.readiness.waiters.has_any());
        // A new waiter polls at once.
        if is_asked || polls_port != self.polls_port {
            (self.waiter, self.polls_port) =
                (waiter(&self.run, self.began, polls_port), polls_port);
        }
        let (mut facts, mut matched) = (job.facts(), None);
        if let Some(search) = &mut self.search {
            // That fails only when the runtime is ending.
            let Ok(line) = search.run(&job, &self.waiter, &mut facts).await else {
                return Look::default();
            };
            matched = line;
        }
        let now = Instant::now().into_std();
        let sleep = loop {
            match self.waiter.decide(&facts, now) {
                Step::Probe(Probe::Port(port)) => {
                    facts.listens = Probed::Answer(job.listens(port).await);
                }
                Step::Probe(Probe::Prompt) => facts.new_prompt = Probed::Answer(None),
                Step::Sleep(sleep) => break sleep,
                Step::Return(Reason::Exit | Reason::Deadline) => return Look::default(),
                Step::Return(reason) => {
                    return Look {
                        finding: Some(Finding::Ready(Verdict { reason, matched })),
                        next: None,
                    };
                }
            }
        };
        let due = Due {
            at: Some(sleep.until.into()),
            past: sleep.on_output.then(|| job.view.end()),
            on_end: sleep.on_end,
            on_waiter: has_port && !polls_port,
            is_behind: false,
        };
        Look { finding: None, next: Some((self, due)) }
    }
}

impl Subject for Signs {
    fn look(self: Box<Self>, job: Snapshot, is_asked: bool) -> BoxFuture<'static, Look> {
        self.judge(job, is_asked).boxed()
    }
}

fn waiter(run: &Run, began: Instant, polls_port: bool) -> Waiter {
    let ready = &run.recipe.spec.ready;
    let mut wait = Wait::up_to(Duration::MAX).with_condition(ready.clone()).ignore_input();
    wait.until_port.take_if(|_| !polls_port);
    Waiter::new(&wait, began.into_std()).beside(ready)
}
