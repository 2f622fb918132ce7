//! Writes a job's log and record beside its actor, one batch at a time.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::Status;
use jobwarden_process::pool::locked;
use jobwarden_store::{Batch, JobFiles, Log, LogWriter, Record, SessionStore, Written};
use tokio::time::{Sleep, sleep};

use crate::disk::Work;
use crate::engine::{Engine, sleep_after_answers};

/// Less output than this waits a moment for more, and lets its waiters be answered first.
const GATHER_BYTES: u64 = 64 << 10;
const GATHER_TIME: Duration = Duration::from_millis(2);

/// A job's files. Only pool threads lock this, since a write can stall.
struct Files {
    paths: JobFiles,
    index: Arc<SessionStore>,
    log: LogWriter,
    /// A last record has been written out of turn, which no queued one may follow.
    is_sealed: bool,
}

impl Files {
    fn write(&mut self, batch: &Batch, record: Option<Record>) -> Written {
        let Some(mut record) = record.filter(|_| !self.is_sealed) else {
            return self.log.write(batch, false);
        };
        // The first record lets a later host end the job, so it does not wait for the log. One that
        // tells of an end comes after all the output.
        let is_first = record.info.status == Status::Running;
        if is_first {
            self.append(&record);
        }
        if record.info.pid.is_some() {
            self.log.open();
        }
        let written = self.log.write(batch, !is_first);
        if !is_first {
            record.info.log_error = written.error().map(str::to_owned);
            self.append(&record);
        }
        written
    }

    /// A job runs even if its files cannot be written: it may be the one that frees the disk.
    fn append(&self, record: &Record) {
        let id = record.info.id;
        match record.append(&self.paths) {
            Ok(()) if record.trace.is_none() => self.index.update(id, |slot| slot.live = false),
            Ok(()) => {}
            Err(error) => tracing::warn!(%error, "the record of {id} cannot be written"),
        }
    }
}

struct WriteUnderWay {
    /// `None` if the runtime is ending.
    outcome: BoxFuture<'static, Option<Written>>,
    has_record: bool,
}

pub(super) struct Saver {
    engine: Arc<Engine>,
    files: Arc<Mutex<Files>>,
    writing: Option<WriteUnderWay>,
    /// The record that the next write takes along.
    record: Option<Box<Record>>,
    /// Past the cap, the tail file rests between writes, so that a flood does not wear the disk.
    rest: Option<Pin<Box<Sleep>>>,
    gathering: Option<BoxFuture<'static, ()>>,
}

impl Saver {
    pub fn new(
        engine: Arc<Engine>,
        index: Arc<SessionStore>,
        paths: JobFiles,
        log: LogWriter,
    ) -> Self {
        let files = Arc::new(Mutex::new(Files { paths, index, log, is_sealed: false }));
        Self { engine, files, writing: None, record: None, rest: None, gathering: None }
    }

    /// Has the record written, along with all output up to now.
    pub fn save(&mut self, record: Record) {
        self.record = Some(Box::new(record));
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_none() && self.record.is_none()
    }

    /// Keeps the disk up with the log. Ready when the last record asked for has been written.
    pub fn poll(&mut self, log: &mut Log, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(write) = &mut self.writing {
                let written = ready!(write.outcome.poll_unpin(cx));
                let is_saved = write.has_record && self.record.is_none();
                self.writing = None;
                let Some(written) = written else {
                    return if is_saved { Poll::Ready(()) } else { Poll::Pending };
                };
                let unsaved = log.unsaved();
                log.confirm(written);
                if log.unsaved() < unsaved {
                    // There may be room to read again.
                    cx.waker().wake_by_ref();
                }
                if is_saved {
                    return Poll::Ready(());
                }
            }
            if self.record.is_none() && !self.is_write_due(log, cx) {
                return Poll::Pending;
            }
            self.gathering = None;
            let pause = Duration::from_secs(1 + (log.unsaved() >> 20).min(4));
            self.rest = log.is_capped().then(|| Box::pin(sleep(pause)));
            let (files, batch, record) = (self.files.clone(), log.batch(), self.record.take());
            let has_record = record.is_some();
            let write = move || locked(&files).write(&batch, record.map(|record| *record));
            let outcome = self.engine.disk.run(Work::Save, write).map(Result::ok).boxed();
            self.writing = Some(WriteUnderWay { outcome, has_record });
        }
    }

    fn is_write_due(&mut self, log: &Log, cx: &mut Context<'_>) -> bool {
        if log.unsaved() == 0
            || self.rest.as_mut().is_some_and(|rest| rest.poll_unpin(cx).is_pending())
        {
            return false;
        }
        let gather = || sleep_after_answers(GATHER_TIME).boxed();
        log.unsaved() >= GATHER_BYTES
            || self.gathering.get_or_insert_with(gather).poll_unpin(cx).is_ready()
    }

    /// Writes the last record of a job that no actor is left to finish. With `wait`, this blocks
    /// for a limited time until that is done.
    pub fn save_last(&self, log: &Log, record: Record, wait: bool) {
        let (files, batch) = (self.files.clone(), log.batch());
        self.engine.disk.write_without_runtime(wait, move || {
            let mut files = locked(&files);
            files.write(&batch, Some(record));
            files.is_sealed = true;
        });
    }
}
