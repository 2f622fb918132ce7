//! Looks for a wait's pattern as output arrives, once per byte.

use std::sync::Arc;

use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::wait::{Facts, Unfinished, Waiter};
use jobwarden_core::{Cursor, Result};
use tokio::time::Instant;

use super::output::Bookmark;
use super::snapshot::Snapshot;
use crate::on_log::Searching;
use jobwarden_process::pool::Lane;

/// What a send leaves in the output and on the screen, which must not pass for its answer.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sent {
    /// Where the answer can begin.
    pub at: Cursor,
    /// The text that will be echoed first.
    pub echo: String,
    /// The screen before the send.
    pub screen: String,
}

/// The search of one job's output and screen.
pub(crate) struct Search {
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

    /// The offset past the line that has last matched. A row of a screen is as new as the output.
    pub fn match_end(&self, snapshot: &Snapshot) -> u64 {
        let matcher = self.matcher.as_ref().filter(|_| snapshot.screen.is_none());
        matcher.map_or(snapshot.view.end(), Matcher::match_end)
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
        let scope = waiter.unfinished(facts, Instant::now().into_std());
        let unfinished = self.search_unfinished(snapshot, scope, limit.into()).await?;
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
        let searching = self.searching(at, until).run(&snapshot.view, move |view, cancelled| {
            let mut matcher = matcher.unwrap_or_else(|| match echo {
                Some(echo) => Matcher::after_send(pattern, view, from, &echo),
                None => Matcher::new(pattern, view, from),
            });
            let matched = matcher.advance(view, &|| cancelled() || Instant::now() > until);
            (matcher, matched)
        });
        // A search is given up only past the wait's deadline, so its matcher is not missed.
        let Some((matcher, matched)) = searching.await? else { return Ok(None) };
        self.bookmark.set(matcher.position().offset());
        self.matcher = Some(matcher);
        Ok(matched)
    }

    /// The last new row of the screen that matches, or else the unfinished line if that does.
    async fn search_unfinished(
        &mut self,
        snapshot: &Snapshot,
        scope: Unfinished,
        until: Instant,
    ) -> Result<Option<String>> {
        if scope == Unfinished::Nothing || !self.has_unsearched(snapshot) {
            return Ok(None);
        }
        let (rows, pattern, mut matcher) =
            (self.new_rows(snapshot), self.pattern.clone(), self.matcher.take());
        let searching =
            self.searching(snapshot.view.end(), until).run(&snapshot.view, move |_, _| {
                let row = rows.into_iter().rfind(|row| pattern.is_match(row));
                let line = matcher.as_mut().filter(|_| scope == Unfinished::ScreenAndLine);
                let matched = row.or_else(|| line?.try_unfinished());
                (matcher, matched)
            });
        let Some((matcher, matched)) = searching.await? else { return Ok(None) };
        self.matcher = matcher;
        Ok(matched)
    }

    fn searching(&self, from: u64, until: Instant) -> Searching<'_> {
        Searching { pattern: &self.pattern, lane: Some(&self.lane), from, limit: Some(until) }
    }

    fn has_unsearched(&self, snapshot: &Snapshot) -> bool {
        self.matcher.as_ref().is_some_and(Matcher::has_unfinished)
            || (snapshot.screen.is_some() && snapshot.view.end() > self.screen_searched)
    }

    /// The rows that may have changed since the last call.
    fn new_rows(&mut self, snapshot: &Snapshot) -> Vec<String> {
        let screen =
            snapshot.screen.as_ref().filter(|_| snapshot.view.end() > self.screen_searched);
        let Some(screen) = screen else { return Vec::new() };
        self.screen_searched = snapshot.view.end();
        let old_rows = self.old_screen.lines().map(Some).chain(std::iter::repeat(None));
        let rows = screen.text.lines().zip(old_rows);
        rows.filter(|(row, old)| Some(*row) != *old).map(|(row, _)| row.to_owned()).collect()
    }
}
