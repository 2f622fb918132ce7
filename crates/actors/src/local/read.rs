//! Cleaned text: the reads of a job.

use std::time::Duration;

use jobwarden_core::protocol::Reply;
use jobwarden_core::text::{self, Pattern, Source, Text};
use jobwarden_core::{
    Cursor, ErrorKind, JobRef, MAX_OUTPUT_BYTES, Part, Read, Report, Result, Stream,
};
use jobwarden_store::{LogView, StreamView};
use tokio::time::Instant;

use super::Local;
use super::deliver::{NewOutput, has_failed, nothing};
use super::prompt::PromptCheck;
use super::served::Served;
use super::wait_report::masked_pattern_note;
use crate::job::SnapshotRequest;
use crate::on_log::{Searching, on_log};
use crate::undo::Undo;

/// A search that takes longer returns what it has, with a cursor to go on from.
const SEARCH_LIMIT: Duration = Duration::from_secs(20);
/// A costly pattern begins no block after this, so that its last one can end within the limit.
const COSTLY_SEARCH_LIMIT: Duration = Duration::from_secs(3);

impl Local {
    pub(super) async fn read(&self, job: JobRef, read: Read) -> Result<Served> {
        let Read { part, stream, max_bytes, peek, folding, .. } = read;
        let pattern = match &part {
            Part::Grep { pattern, .. } => Some(Pattern::new(pattern)?),
            _ => None,
        };
        let mut target = self.find_to_read(&job).await?;
        let mut snapshot = self
            .snapshot(
                &mut target,
                SnapshotRequest { screen: part == Part::Screen, ..SnapshotRequest::default() },
            )
            .await?;
        let id = target.id;
        if stream.is_some() && !snapshot.info.split {
            return Err(ErrorKind::InvalidArgument.error(format!(
                "{id} has one stream: start a job with split to read stream by stream"
            )));
        }
        if part == Part::Screen && !snapshot.info.pty {
            return Err(ErrorKind::InvalidArgument
                .error(format!("{id} has no screen: start a job with pty to get one")));
        }
        self.refresh(&mut target, &mut snapshot, PromptCheck::Unasked).await;
        let note = self.earlier_job(&id.into()).map(|job| format!("this is {}", job.label()));
        if part == Part::New && stream.is_none() {
            let add_note = |report: &mut Report| report.notes.extend(note);
            return self
                .report_new(
                    target,
                    snapshot,
                    NewOutput { folding, ..NewOutput::new(max_bytes, peek) },
                    add_note,
                )
                .await;
        }

        let mut report = Report::new(snapshot.info);
        report.notes.extend(note);
        report.screen = snapshot.screen.filter(|_| part == Part::Screen);
        let excerpt = Excerpt {
            part,
            pattern: pattern.clone(),
            unread: report.job.read_cursor,
            failed: has_failed(&report.job),
            max_bytes: max_bytes.min(MAX_OUTPUT_BYTES),
        };
        let work = move |view: &LogView, cancelled: &dyn Fn() -> bool| {
            excerpt.of_log(view, stream, cancelled)
        };
        report.text = match &pattern {
            Some(pattern) => {
                let limit = Some(Instant::now() + SEARCH_LIMIT);
                let searching = Searching { pattern, lane: None, from: 0, limit };
                searching.run(&snapshot.view, work).await?.ok_or_else(|| {
                    ErrorKind::Limit.error(format!(
                        "the pattern is too slow for the output of {id}: use smaller repetition counts"
                    ))
                })?
            }
            None => on_log(&snapshot.view, 0, work).await?,
        };
        if pattern.is_some() && report.output().is_empty() {
            report.notes.extend(masked_pattern_note(&target, pattern.as_ref()));
        }
        let undo = if peek {
            Undo::default()
        } else {
            self.deliver(&target, &mut report, None, &NewOutput::new(0, peek))
                .await
                .unwrap_or_default()
        };
        Ok(Served { undo, ..Reply::Report(Box::new(report)).into() })
    }
}

/// A read that leaves the read cursor alone.
struct Excerpt {
    part: Part,
    pattern: Option<Pattern>,
    unread: Cursor,
    failed: bool,
    max_bytes: usize,
}

impl Excerpt {
    /// One stream is read at its own offsets, and its result turned back into cursors.
    fn of_log(&self, view: &LogView, stream: Option<Stream>, cancelled: &dyn Fn() -> bool) -> Text {
        let Some(stream) = stream else { return self.of(view, |at| at, cancelled) };
        let own = |at: Cursor| Cursor::new(view.stream_offset(stream, at.offset()));
        let cursor = |own: Cursor| Cursor::new(view.cursor_of(stream, own.offset()));
        let mut text = self.of(&StreamView::new(view, stream), own, cancelled);
        text.from = if text.from == Cursor::START { text.from } else { cursor(text.from) };
        text.cursor = cursor(text.cursor);
        text.omitted = text.omitted.map(|range| cursor(range.start)..cursor(range.end));
        text
    }

    fn of(
        &self,
        source: &impl Source,
        own: impl Fn(Cursor) -> Cursor,
        cancelled: &dyn Fn() -> bool,
    ) -> Text {
        let is_costly = self.pattern.as_ref().is_some_and(Pattern::is_costly);
        let until = Instant::now() + if is_costly { COSTLY_SEARCH_LIMIT } else { SEARCH_LIMIT };
        match (&self.part, &self.pattern) {
            (Part::New, _) => {
                text::fresh_after(source, own(self.unread), self.max_bytes, self.failed)
            }
            (Part::Page(from), _) => text::page(source, own(*from), self.max_bytes),
            (Part::Tail(lines), _) => text::tail(source, *lines, self.max_bytes),
            (Part::Grep { context, from, .. }, Some(pattern)) => {
                text::grep(source, pattern, *context, own(*from), self.max_bytes, &|| {
                    cancelled() || Instant::now() > until
                })
            }
            _ => nothing(source.end()..source.end(), false),
        }
    }
}
