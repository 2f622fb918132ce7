//! The raw read that moves the read cursor.

use jobwarden_core::protocol::Reply;
use jobwarden_core::take::{NewBytes, PARTIAL_BYTES, Taken};
use jobwarden_core::text::Source;
use jobwarden_core::{JobId, Report, Result, Stream};
use jobwarden_store::{LogView, StreamView};

use super::Local;
use super::deliver::NewOutput;
use super::served::Served;
use crate::job::{Snapshot, SnapshotRequest};
use crate::on_log::{on_log, read_bytes};

impl Local {
    pub(super) async fn take(&self, id: JobId) -> Result<Served> {
        let mut target = self.find(&id.into()).await?;
        let Snapshot { info, view, .. } =
            self.snapshot(&mut target, SnapshotRequest::default()).await?;
        let mut report = Report::new(info);
        // The answer has no place for other jobs' news, so that stays untold.
        let wanted = NewOutput { wants_news: false, ..NewOutput::new(0, false) };
        loop {
            let from = target.seen.progress.cursor;
            let streams = on_log(&view, from.saturating_sub(PARTIAL_BYTES), move |view, _| {
                [Stream::Stdout, Stream::Stderr].map(|stream| new_bytes(view, stream, from))
            });
            let streams = streams.await?;
            let output = Some(from..view.end().max(from));
            match self.deliver(&target, &mut report, output, &wanted).await {
                Ok(undo) => {
                    let reply = Reply::Taken(Box::new(Taken::new(report.job, streams)));
                    return Ok(Served { undo, ..reply.into() });
                }
                Err(moved) => target.seen.progress.cursor = moved,
            }
        }
    }
}

fn new_bytes(view: &LogView, stream: Stream, from: u64) -> NewBytes {
    let source = StreamView::new(view, stream);
    let mut new = NewBytes::of(view.stream_offset(stream, from)..source.end());
    let (gap, mut last) = (source.gap(), new.last_range());
    if !gap.is_empty() {
        last.start = last.start.max(gap.end);
    }
    new.last = read_bytes(&source, last);
    if let Some(first) = new.first_range() {
        new.first = read_bytes(&source, first);
    }
    new
}
