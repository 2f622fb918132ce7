//! Looks for a wait's pattern as output arrives, once per byte.

use std::sync::Arc;

use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::{Cursor, Result};
use tokio::time::Instant;

use super::read::on_log_in;
use crate::job::{Hold, Snapshot};
use crate::pool::Lane;

/// What a wait after a send must pass over.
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
    echo: Option<String>,
    old_screen: String,
    matcher: Option<Matcher>,
    lane: Lane,
    pub hold: Arc<Hold>,
    /// The end of the output when the screen was last tried.
    screen_tried: u64,
}

impl Search {
    pub fn new(pattern: Pattern, from: Cursor, sent: Option<Sent>, hold: Arc<Hold>) -> Self {
        let (echo, old_screen) =
            sent.map(|sent| (Some(sent.echo), sent.screen)).unwrap_or_default();
        hold.set(from.offset());
        Self {
            pattern,
            from,
            echo,
            old_screen,
            matcher: None,
            lane: Lane::new(1),
            hold,
            screen_tried: from.offset(),
        }
    }

    pub async fn advance(&mut self, snapshot: &Snapshot, until: Instant) -> Result<Option<String>> {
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
        self.hold.set(matcher.position().offset());
        self.matcher = Some(matcher);
        Ok(matched)
    }

    pub fn has_unsettled(&self, snapshot: &Snapshot) -> bool {
        self.matcher.as_ref().is_some_and(Matcher::has_unfinished)
            || (snapshot.screen.is_some() && snapshot.view.end() > self.screen_tried)
    }

    pub fn try_screen(&mut self, snapshot: &Snapshot) -> Option<String> {
        let screen =
            snapshot.screen.as_ref().filter(|_| snapshot.view.end() > self.screen_tried)?;
        self.screen_tried = snapshot.view.end();
        let rows = screen
            .text
            .lines()
            .zip(self.old_screen.lines().map(Some).chain(std::iter::repeat(None)));
        let new = rows.filter(|(row, old)| Some(*row) != *old).map(|(row, _)| row);
        new.filter(|row| self.pattern.is_match(row)).last().map(str::to_owned)
    }

    pub fn try_unsettled(&mut self, snapshot: &Snapshot) -> Option<String> {
        self.try_screen(snapshot).or_else(|| self.matcher.as_mut()?.try_unfinished())
    }
}
