//! New output and news: what a result consumes.

use std::ops::Range;
use std::time::Duration;

use jobwarden_core::hint::{Hint, needs_raw};
use jobwarden_core::protocol::Reply;
use jobwarden_core::script::Content;
use jobwarden_core::text::{self, Folded, Memory, Pattern, Source, Subject, Text};
use jobwarden_core::{
    Cursor, Exit, Finished, Folding, JobInfo, Kill, MAX_OUTPUT_BYTES, Report, Result, Signal,
    Status,
};
use jobwarden_store::LogView;
use tokio::time::{Instant, timeout};

use super::Local;
use super::find::Target;

use super::served::Served;
use crate::job::{Snapshot, SnapshotRequest};
use crate::on_log::{Searching, on_log, read_bytes};
use crate::supervisor::{ClientMsg, Delivery, Receipt, SessionMsg};
use crate::undo::Undo;

/// How long a result waits for the causes of other jobs' failures, or for its own filter.
const SEARCH_PATIENCE: Duration = Duration::from_secs(1);

/// How much raw output a hint looks at: the start for a byte order mark, the end for a question.
const HINT_BYTES: u64 = 4096;

/// How much new output a result shows, and what that consumes.
#[derive(Debug, Clone)]
pub(super) struct NewOutput {
    pub max_bytes: usize,
    pub peek: bool,
    /// The prompt that the result reports.
    pub prompt: Option<(u64, u64)>,
    /// Show only the lines that match, with this many around each.
    pub grep: Option<(Pattern, usize)>,
    /// The result also tells of other jobs' ends, and of alerts.
    pub wants_news: bool,
    /// How many bytes of `max_bytes` each line costs beside its own.
    pub indent: usize,
    pub folding: Folding,
}

impl NewOutput {
    /// How much of `max_bytes` this text takes.
    pub fn cost(&self, text: &Text) -> usize {
        let lines = if self.indent > 0 { text.output.lines().count() } else { 0 };
        text.output.len() + lines * self.indent
    }

    pub fn new(max_bytes: usize, peek: bool) -> Self {
        Self {
            max_bytes,
            peek,
            prompt: None,
            grep: None,
            wants_news: true,
            indent: 0,
            folding: Folding::default(),
        }
    }

    pub fn of_kill(kill: &Kill) -> Self {
        Self { folding: kill.folding, ..Self::new(kill.max_bytes, kill.peek) }
    }

    /// Gives the result more room if it needs that, and all these jobs only print files.
    pub fn widened_for<'a>(self, mut jobs: impl Iterator<Item = &'a JobInfo> + Clone) -> Self {
        let unread: u64 = jobs.clone().map(JobInfo::unread_bytes).sum();
        // Indentation and cleaning can make the text longer than the bytes that it is made from.
        let is_wider = (1..self.folding.content_bytes).contains(&self.max_bytes)
            && unread > self.max_bytes as u64 / 4
            && jobs.all(|job| Content::of(&job.command) == Content::All);
        Self {
            max_bytes: if is_wider { self.folding.content_bytes } else { self.max_bytes },
            ..self
        }
    }
}

impl Local {
    /// The result of a call on one job. `finish` fills in what the call has to add.
    pub(super) async fn report_new(
        &self,
        mut target: Target,
        mut snapshot: Snapshot,
        wanted: NewOutput,
        finish: impl FnOnce(&mut Report),
    ) -> Result<Served> {
        self.catch_up(&mut target, &mut snapshot, None).await;
        let Snapshot { info, view, screen, .. } = snapshot;
        let mut report = Report::new(info);
        finish(&mut report);
        let wanted = wanted.widened_for([&report.job].into_iter());
        report.screen = screen.filter(|_| wanted.max_bytes > 0);
        let undo = self.add_new_output(&mut target, &mut report, Some(&view), &wanted).await?;
        Ok(Served { undo, ..Reply::Report(Box::new(report)).into() })
    }

    /// Delivers all new output, once, even if other results are doing the same at this moment.
    pub(super) async fn add_new_output(
        &self,
        target: &mut Target,
        report: &mut Report,
        view: Option<&LogView>,
        wanted: &NewOutput,
    ) -> Result<Undo> {
        loop {
            let from = target.seen.progress.cursor;
            report.job.read_cursor = Cursor::new(from);
            let Folded { text, changes, shown, .. } = match view {
                Some(view) => self.new_text(target, view, report, wanted).await?,
                None => nothing(from..from, false).into(),
            };
            report.text = text;
            let hint = match view.filter(|_| report.notes.is_empty()) {
                Some(view) => hint_for(view, report).await?,
                None => None,
            };
            if wanted.peek {
                report.notes.extend(hint.map(|hint| hint.text().to_owned()));
                return Ok(Undo::default());
            }
            let output = Some(from..report.text.cursor.offset());
            match self.deliver(target, report, output, wanted).await {
                Ok(undo) => {
                    report.notes.extend(hint.map(|hint| hint.text().to_owned()));
                    report.notes.extend(changes);
                    return Ok(match wanted.folding.reader.zip(shown) {
                        Some((reader, shown)) => undo.and(self.readers.remember(reader, shown)),
                        None => undo,
                    });
                }
                Err(moved) => target.seen.progress.cursor = moved,
            }
        }
    }

    /// The new output, shortened until it fits with its indentation.
    pub(super) async fn new_text(
        &self,
        target: &Target,
        view: &LogView,
        report: &Report,
        wanted: &NewOutput,
    ) -> Result<Folded> {
        let from = target.seen.progress.cursor;
        // Once a shell or a REPL has had input, any of its output may be what a sent `cat` printed.
        let may_be_answer = report.job.interactive && target.may_have_had_input();
        let reader = wanted.folding.reader.filter(|_| !may_be_answer);
        let memory = reader.map(|reader| self.readers.memory(reader));
        let room = wanted.max_bytes.min(MAX_OUTPUT_BYTES);
        let mut max_bytes = room;
        loop {
            let new = match memory.clone() {
                Some(memory)
                    if max_bytes > 0 && report.screen.is_none() && wanted.grep.is_none() =>
                {
                    folded_within(view, from, &report.job, memory, max_bytes).await?
                }
                _ => text_within(view, from, report, wanted, max_bytes).await?.into(),
            };
            let cost = wanted.cost(&new.text);
            if wanted.indent == 0 || cost <= room {
                return Ok(new);
            }
            max_bytes = (new.text.output.len() * room / cost).min(max_bytes - 1);
        }
    }

    /// Fails with the read cursor if that is no longer where `output` begins.
    pub(super) async fn deliver(
        &self,
        target: &Target,
        report: &mut Report,
        output: Option<Range<u64>>,
        wanted: &NewOutput,
    ) -> Result<Undo, u64> {
        let read_cursor =
            output.as_ref().map_or(report.job.read_cursor, |output| Cursor::new(output.end));
        let (shows_end, prompt) = (report.job.status.has_ended(), wanted.prompt);
        let (id, client, found) = (target.id, self.client.clone(), target.seen);
        let delivery = Delivery { id, client, found, output, shows_end, prompt };
        let wants_news = wanted.wants_news;
        let receipt = self.port.ask(|reply| SessionMsg::Deliver { delivery, wants_news, reply });
        // A closed session keeps no account of what it has shown.
        let receipt = self.with_causes(receipt.await.transpose()?.unwrap_or_default()).await;
        report.finished = receipt.finished;
        report.alerts = receipt.alerts;
        report.notes.extend(receipt.notes);
        report.job.read_cursor = read_cursor;
        Ok(receipt.undo)
    }

    /// The news for a result that is about no one job: its alerts, and its ends if they are wanted.
    pub(super) async fn take_news(&self, with_ends: bool) -> Receipt {
        let news = self.ask_as_client(|reply| ClientMsg::TakeNews { with_ends, reply }).await;
        self.with_causes(news.unwrap_or_default()).await
    }

    /// Adds to each failure that is mentioned its most telling line.
    async fn with_causes(&self, mut receipt: Receipt) -> Receipt {
        if receipt.finished.iter().any(Finished::is_failure) {
            let adding = Box::pin(async {
                for failure in receipt.finished.iter_mut().filter(|it| it.is_failure()) {
                    failure.last = self.cause_of(failure).await;
                }
            });
            let _ = timeout(SEARCH_PATIENCE, adding).await;
        }
        receipt
    }

    async fn cause_of(&self, failure: &Finished) -> Option<String> {
        let mut target = self.find(&failure.job.into()).await.ok()?;
        let job = self.snapshot(&mut target, SnapshotRequest::default()).await.ok()?;
        let mut line = match failure.status {
            Status::Failed => job.info.detail.clone()?,
            _ if failure.exit == Some(Exit::Signal(Signal::Kill))
                && failure.status == Status::Exited =>
            {
                job.info.detail.clone()?
            }
            _ => on_log(&job.view, 0, |view, _| text::telling_line(view)).await.ok()??,
        };
        line.truncate(line.floor_char_boundary(200));
        if let Ok(Some(holder)) = self.address_in_use(&target, &job).await {
            line = format!("{line}; {holder}");
        }
        Some(line)
    }
}

/// Whether the job or a stage of its last pipeline ended badly, and not because it was asked to.
pub(super) fn has_failed(job: &JobInfo) -> bool {
    Finished::from(job).is_failure() || job.status == Status::Lost || !job.pipe_codes.is_empty()
}

/// The hint that a report's new output calls for.
async fn hint_for(view: &LogView, Report { job, text, .. }: &Report) -> Result<Option<Hint>> {
    let (from, to) = (text.from.offset(), text.cursor.offset());
    let (mut first, mut last) = (Vec::new(), Vec::new());
    if text.lossy {
        first = raw(view, from..to.min(from + HINT_BYTES)).await?;
    }
    if job.status.has_ended() && needs_raw(&text.output) {
        last = raw(view, from.max(to.saturating_sub(HINT_BYTES))..to).await?;
    }
    Ok(Hint::of_failure(job, text)
        .or_else(|| Hint::of_question(job, text, &String::from_utf8_lossy(&last)))
        .or_else(|| Hint::of_byte_order_mark(&first))
        .or_else(|| Hint::of_output(text)))
}

async fn raw(view: &LogView, range: Range<u64>) -> Result<Vec<u8>> {
    on_log(view, range.start, move |view, _| read_bytes(view, range)).await
}

async fn folded_within(
    view: &LogView,
    from: u64,
    job: &JobInfo,
    memory: Memory,
    max_bytes: usize,
) -> Result<Folded> {
    let (subject, command) = (Subject::of(job, has_failed(job)), job.command.clone());
    on_log(view, from, move |view, _| {
        let may_fold = || Content::of(&command) == Content::None;
        text::folded(view, Cursor::new(from), max_bytes, subject, &memory, may_fold)
    })
    .await
}

async fn text_within(
    view: &LogView,
    from: u64,
    report: &Report,
    wanted: &NewOutput,
    max_bytes: usize,
) -> Result<Text> {
    let at = Cursor::new(from);
    if max_bytes == 0 || from >= view.end() {
        return Ok(nothing(from..from, from < view.end()));
    }
    if report.screen.is_some() {
        return Ok(nothing(from..view.end(), false));
    }
    let Some((pattern, context)) = wanted.grep.clone() else {
        let failed = has_failed(&report.job);
        return on_log(view, from, move |view, _| text::fresh_after(view, at, max_bytes, failed))
            .await;
    };
    if report.matched.is_none() {
        // The wait has searched it all.
        return Ok(nothing(from..view.end(), false));
    }
    let until = Instant::now() + SEARCH_PATIENCE;
    let (searching, same) =
        (Searching { pattern: &pattern, lane: None, from: 0, limit: Some(until) }, pattern.clone());
    let found = searching.run(view, move |view, cancelled| {
        let stop = || cancelled() || Instant::now() > until;
        text::grep(view, &same, context, at, max_bytes, &stop)
    });
    Ok(found.await?.unwrap_or_else(|| nothing(from..from, true)))
}

pub(super) fn nothing(range: Range<u64>, more: bool) -> Text {
    let mut text = Text::default();
    text.from = Cursor::new(range.start);
    text.cursor = Cursor::new(range.end);
    text.more = more;
    text
}
