//! Looks for a wait's pattern as output arrives, once per byte.

use std::sync::Arc;

use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::wait::{Facts, Unfinished, Waiter};
use jobwarden_core::{Cursor, Result};
use tokio::time::Instant;

use super::read::on_log_in;
use crate::job::{Bookmark, Snapshot};
use jobwarden_process::pool::Lane;

/// What a send leaves in the output and on the screen, which must not pass for its answer.
#[derive(Debug, Clone, Default)]
pub(super) struct Sent {
    /// Where the answer can begin.
    pub at: Cursor,
    /// The text that will be echoed first.
    pub echo: String,
    /// The screen before the send.
    pub screen: String,
}

/// The search of one job's output and screen.
pub(super) struct Search {
    pattern: Pattern,
    from: Cursor,
    /// The echo of a send, until the matcher takes it over.
    echo: Option<String>,
    /// Rows that are the same as in this screen are not searched.
    old_screen: String,
    /// Made at the first search, since that reads the log.
    matcher: Option<Matcher>,
    lane: Lane,
    /// Keeps the job from dropping output that has not been searched.
    bookmark: Arc<Bookmark>,
    /// The end of the output when the screen was last searched.
    screen_searched: u64,
}

impl Search {
    pub fn new(
        pattern: Pattern,
        from: Cursor,
        sent: Option<Sent>,
        bookmark: Arc<Bookmark>,
    ) -> Self {
        let (echo, old_screen) =
            sent.map(|sent| (Some(sent.echo), sent.screen)).unwrap_or_default();
        bookmark.set(from.offset());
        Self {
            pattern,
            from,
            echo,
            old_screen,
            matcher: None,
            lane: Lane::new(1),
            bookmark,
            screen_searched: from.offset(),
        }
    }

    pub fn bookmark(&self) -> Arc<Bookmark> {
        self.bookmark.clone()
    }

    /// Searches as much of the snapshot as `waiter` allows, notes the result in `facts`, and returns
    /// the line that matched.
    pub async fn run(
        &mut self,
        snapshot: &Snapshot,
        waiter: &Waiter,
        facts: &mut Facts,
    ) -> Result<Option<String>> {
        let limit = waiter.search_limit(Instant::now().into_std());
        let finished = self.search_lines(snapshot, limit.into()).await?;
        facts.matched = finished.is_some();
        let unfinished = match waiter.unfinished(facts, Instant::now().into_std()) {
            Unfinished::Nothing => None,
            Unfinished::Screen => self.search_screen(snapshot),
            Unfinished::ScreenAndLine => {
                self.search_screen(snapshot).or_else(|| self.matcher.as_mut()?.try_unfinished())
            }
        };
        facts.matched |= unfinished.is_some();
        facts.has_unsearched = self.has_unsearched(snapshot);
        Ok(unfinished.or(finished))
    }

    /// Searches the lines that were finished since the last call, giving up at `until`.
    async fn search_lines(
        &mut self,
        snapshot: &Snapshot,
        until: Instant,
    ) -> Result<Option<String>> {
        let at = self.matcher.as_ref().map_or(self.from, Matcher::position).offset();
        let (matcher, pattern, from, echo) =
            (self.matcher.take(), self.pattern.clone(), self.from, self.echo.take());
        let (matcher, matched) =
            on_log_in(Some(&self.lane), &snapshot.view, at, move |view, cancelled| {
                let mut matcher = matcher.unwrap_or_else(|| match echo {
                    Some(echo) => Matcher::after_send(pattern, view, from, &echo),
                    None => Matcher::new(pattern, view, from),
                });
                let matched = matcher.advance(view, &|| cancelled() || Instant::now() > until);
                (matcher, matched)
            })
            .await?;
        self.bookmark.set(matcher.position().offset());
        self.matcher = Some(matcher);
        Ok(matched)
    }

    fn has_unsearched(&self, snapshot: &Snapshot) -> bool {
        self.matcher.as_ref().is_some_and(Matcher::has_unfinished)
            || (snapshot.screen.is_some() && snapshot.view.end() > self.screen_searched)
    }

    /// The last row that matches, if the screen may have changed since the last call.
    fn search_screen(&mut self, snapshot: &Snapshot) -> Option<String> {
        let screen =
            snapshot.screen.as_ref().filter(|_| snapshot.view.end() > self.screen_searched)?;
        self.screen_searched = snapshot.view.end();
        let rows = screen
            .text
            .lines()
            .zip(self.old_screen.lines().map(Some).chain(std::iter::repeat(None)));
        let new = rows.filter(|(row, old)| Some(*row) != *old).map(|(row, _)| row);
        new.filter(|row| self.pattern.is_match(row)).last().map(str::to_owned)
    }
}
