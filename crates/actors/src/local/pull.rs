//! Raw output, for readers that keep their own place.

use std::time::Duration;

use jobwarden_core::protocol::{Pull, Reply};
use jobwarden_core::text::Source;
use jobwarden_core::{Chunk, Cursor, ErrorKind, JobId, MAX_OUTPUT_BYTES, RawPage, Result, Stream};
use jobwarden_process::pool::locked;
use jobwarden_store::{LogView, StreamView};
use tokio::time::Instant;

use super::Local;
use super::find::Answer;
use crate::engine::after;
use crate::job::{JobMsg, SnapshotRequest, Wake};
use crate::on_log::on_log;

/// How often a job that could prompt is looked at, while someone asks to be told.
const PROMPT_EVERY: Duration = Duration::from_millis(100);

struct Raw {
    chunks: Vec<Chunk>,
    skipped: u64,
    next: u64,
    end: u64,
}

impl Local {
    pub(super) async fn pull(&self, id: JobId, pull: Pull) -> Result<RawPage> {
        let Pull { stream, until_exit, command_end, input_was, milestones, piped, .. } = pull;
        let (from, max_bytes) = (pull.from.offset(), pull.max_bytes.min(MAX_OUTPUT_BYTES));
        let deadline = after(Instant::now(), pull.limit);
        // To a reader that wants no bytes, output matters only as the sign that a prompt is over.
        let awaits_output = max_bytes > 0 || input_was == Some(true);
        let look = |wake| SnapshotRequest {
            wake,
            past_milestones: milestones,
            read_up_to: piped.then_some(from),
            // The reader of a piped job waits until it has been given all output.
            skips_catch_up: piped,
            ..SnapshotRequest::default()
        };
        let exact = piped.then(|| locked(&self.exact).get(&id).cloned()).flatten();
        let mut target = self.find(&id.into()).await?;
        let mut snapshot = self.snapshot(&mut target, look(Wake::Now)).await?;
        loop {
            if let Some(exact) = &exact {
                snapshot.view = exact.view(&mut snapshot.info, snapshot.done);
            }
            let view = &snapshot.view;
            let raw = match stream {
                _ if max_bytes == 0 => {
                    Raw { chunks: Vec::new(), skipped: 0, next: view.end(), end: view.end() }
                }
                // Copying is all that this does, so any amount in memory is done in place.
                None if from >= view.in_memory_from() => read_raw(view, None, from, max_bytes),
                _ => {
                    on_log(view, 0, move |view, _| read_raw(view, stream, from, max_bytes)).await?
                }
            };
            let has_news = (awaits_output && raw.next > from)
                || snapshot.done
                || (until_exit && snapshot.announced)
                || milestones.is_some_and(|past| snapshot.info.milestones() != past);
            if input_was.is_some() && !has_news {
                snapshot.info.waiting_for_input =
                    self.prompt(&mut target, &snapshot).await.id().is_some();
            }
            if has_news
                || input_was.is_some_and(|was| was != snapshot.info.waiting_for_input)
                || Instant::now() >= deadline
            {
                let mut page = RawPage::new(snapshot.info, Cursor::new(raw.next));
                (page.chunks, page.skipped, page.more) =
                    (raw.chunks, raw.skipped, raw.next < raw.end);
                let is_read = !page.more || command_end.is_some_and(|end| page.next >= end);
                (page.ended, page.done) =
                    (snapshot.announced && is_read, snapshot.done && !page.more);
                return Ok(page);
            }
            let probes = input_was.is_some() && snapshot.input.is_some();
            let alarm = if probes { deadline.min(Instant::now() + PROMPT_EVERY) } else { deadline };
            let wake =
                Wake::On { past: awaits_output.then(|| snapshot.view.end()), end: until_exit };
            snapshot = self.snapshot_by(&mut target, look(wake), alarm).await?;
        }
    }

    pub(super) async fn repaint(&self, id: JobId) -> Result<Reply> {
        let mut target = self.find(&id.into()).await?;
        if target.is_queued() {
            return Err(
                ErrorKind::NotRunning.error(format!("{id} is queued, and has no screen yet"))
            );
        }
        match self.call(&mut target, |reply| JobMsg::Repaint { reply }).await? {
            Answer::Live(Some((bytes, cursor))) => Ok(Reply::Repaint { sequences: bytes, cursor }),
            Answer::Live(None) => Err(ErrorKind::InvalidArgument
                .error(format!("{id} has no screen: start a job with pty to get one"))),
            Answer::Ended(_) => Err(ErrorKind::NotRunning.error(format!("{id} has ended"))),
        }
    }
}

fn read_raw(view: &LogView, stream: Option<Stream>, from: u64, max_bytes: usize) -> Raw {
    let one = stream.map(|stream| StreamView::new(view, stream));
    let (gap, end) =
        one.as_ref().map_or_else(|| (view.gap(), view.end()), |one| (one.gap(), one.end()));
    let at = if gap.contains(&from) { gap.end } else { from.min(end) };
    let chunks = one.map_or_else(|| view.chunks(at, max_bytes), |one| one.chunks(at, max_bytes));
    let read: u64 = chunks.iter().map(|chunk| chunk.bytes.len() as u64).sum();
    // A file that was cut short behind our back must not keep its reader in one place for ever.
    let at = if read == 0 && at < end { if at < gap.end { gap.end } else { end } } else { at };
    // A reader that is ahead of its stream stays there, so that it is never given earlier bytes.
    let next = if stream.is_some() { from.max(at + read) } else { at + read };
    Raw { chunks, skipped: at.saturating_sub(from), next, end }
}
