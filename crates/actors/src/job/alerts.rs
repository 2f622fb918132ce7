//! Looks for the lines that match a job's `alert`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::{Alert, Cursor};
use tokio::time::Instant;

use super::output::Bookmark;
use super::snapshot::Snapshot;
use super::watcher::{Due, Finding, Look, Subject};
use crate::on_log::Searching;

/// Between two results a job gets this many rows. Further matches are added to the last row's count.
pub(crate) const ALERT_ROWS: usize = 5;
/// Output gathers for this long after a search, so that a flood costs few messages.
const PAUSE: Duration = Duration::from_millis(20);
/// One search takes about this long at most, so that its lines are not held back by a long backlog.
const TURN: Duration = Duration::from_millis(20);
const LINE_BYTES: usize = 300;

pub(super) struct Alerts {
    pattern: Pattern,
    /// Made at the first search, since that reads the log.
    matcher: Option<Matcher>,
    /// Keeps the job from dropping output that has not been searched.
    bookmark: Arc<Bookmark>,
}

impl Alerts {
    pub fn new(pattern: Pattern, bookmark: Arc<Bookmark>) -> Self {
        Self { pattern, matcher: None, bookmark }
    }

    async fn search(mut self: Box<Self>, job: Snapshot) -> Look {
        let (matcher, pattern) = (self.matcher.take(), self.pattern.clone());
        let from = matcher.as_ref().map_or(0, |matcher| matcher.position().offset());
        let searching = Searching { pattern: &self.pattern, lane: None, from, limit: None };
        let searched = searching.run(&job.view, move |view, cancelled| {
            let mut matcher = matcher.unwrap_or_else(|| Matcher::new(pattern, view, Cursor::START));
            let until = std::time::Instant::now() + TURN;
            let stop = || cancelled() || std::time::Instant::now() > until;
            (matcher.advance_counting(view, ALERT_ROWS, &stop), matcher)
        });
        // That fails only when the runtime is ending.
        let Ok(Some(((lines, count), matcher))) = searched.await else { return Look::default() };
        let position = matcher.position().offset();
        self.bookmark.set(position);
        self.matcher = Some(matcher);

        let row = |mut line: String| {
            line.truncate(line.floor_char_boundary(LINE_BYTES));
            Alert::new(&job.info, line)
        };
        let mut rows: Vec<Alert> = lines.into_iter().map(row).collect();
        let without_row = count - rows.len() as u64;
        if let Some(last) = rows.last_mut() {
            last.count += without_row;
        }
        let is_behind = position < job.view.end();
        let due = if position > from {
            Due { is_behind, at: Some(Instant::now() + PAUSE), ..Due::default() }
        } else {
            Due { is_behind, past: Some(position), ..Due::default() }
        };
        Look {
            finding: (!rows.is_empty()).then_some(Finding::Alerts(rows)),
            next: (is_behind || !job.done).then_some((self, due)),
        }
    }
}

impl Subject for Alerts {
    fn look(self: Box<Self>, job: Snapshot, _: bool) -> BoxFuture<'static, Look> {
        self.search(job).boxed()
    }
}
