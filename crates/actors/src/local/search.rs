//! Looks for a wait's pattern as output arrives, once per byte.

use std::sync::Arc;

use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::{Cursor, Result};
use tokio::time::Instant;

use super::read::on_log;
use crate::job::{Hold, Snapshot};

/// The search of one job's output and screen.
pub(super) struct Search {
    pattern: Pattern,
    from: Cursor,
    echo: Option<String>,
    matcher: Option<Matcher>,
    pub hold: Arc<Hold>,
    /// The end of the output when the screen was last tried.
    screen_tried: u64,
}

impl Search {
    /// With `echo`, this follows a send of that text.
    pub fn new(pattern: Pattern, from: Cursor, echo: Option<String>, hold: Arc<Hold>) -> Self {
        hold.set(from.offset());
        Self { pattern, from, echo, matcher: None, hold, screen_tried: from.offset() }
    }

    pub async fn advance(&mut self, snapshot: &Snapshot, until: Instant) -> Result<Option<String>> {
        let at = self.matcher.as_ref().map_or(self.from, Matcher::position).offset();
        let (matcher, pattern, from, echo) =
            (self.matcher.take(), self.pattern.clone(), self.from, self.echo.take());
        // A new matcher goes back to the start of its line.
        let touches = if matcher.is_some() { at } else { 0 };
        let (matcher, matched) = on_log(&snapshot.view, touches, move |view, cancelled| {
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
        screen.text.lines().rfind(|row| self.pattern.is_match(row)).map(str::to_owned)
    }

    pub fn try_unsettled(&mut self, snapshot: &Snapshot) -> Option<String> {
        self.try_screen(snapshot).or_else(|| self.matcher.as_mut()?.try_unfinished())
    }
}
