//! Writes a job's log and record beside its actor, one batch at a time.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_store::{Batch, Log, LogWriter, Record, SessionStore, Written};
use tokio::time::{Instant, Sleep};

use crate::engine::Engine;

/// Less output than this waits this long for more, and lets its waiters be answered first.
const GATHER: (u64, Duration) = (64 << 10, Duration::from_millis(2));

struct Files {
    engine: Arc<Engine>,
    index: Arc<SessionStore>,
    writer: LogWriter,
    /// A last record has been written out of turn, which no queued one may follow.
    sealed: bool,
}

impl Files {
    fn write(&mut self, batch: &Batch, record: Option<&Record>) -> Written {
        let written = self.writer.write(batch, record.is_some());
        if let Some(record) = record.filter(|_| !self.sealed) {
            let mut record = record.clone();
            record.info.log_error = written.error().map(str::to_owned);
            let id = record.info.id;
            match record.append(&self.engine.store.files(id)) {
                Ok(()) if record.trace.is_none() => self.index.update(id, |slot| slot.live = false),
                Ok(()) => {}
                Err(error) => tracing::warn!(%error, "the record of {id} cannot be written"),
            }
        }
        written
    }
}

pub(super) struct Saver {
    engine: Arc<Engine>,
    files: Arc<Mutex<Files>>,
    /// The write under way, and whether it has a record.
    flight: Option<(BoxFuture<'static, Option<Written>>, bool)>,
    record: Option<Box<Record>>,
    /// Past the cap, the tail file rests between writes, so that a flood does not wear the disk.
    rest: Option<Pin<Box<Sleep>>>,
    gathering: Option<Pin<Box<Sleep>>>,
}

impl Saver {
    pub fn new(engine: Arc<Engine>, index: Arc<SessionStore>, writer: LogWriter) -> Self {
        let files =
            Arc::new(Mutex::new(Files { engine: engine.clone(), index, writer, sealed: false }));
        Self { engine, files, flight: None, record: None, rest: None, gathering: None }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Has the record written once all output up to now is.
    pub fn save(&mut self, record: Record) {
        self.record = Some(Box::new(record));
    }

    pub fn is_idle(&self) -> bool {
        self.flight.is_none() && self.record.is_none()
    }

    /// Keeps the disk up with the log. Ready when the last record asked for has been written.
    pub fn poll(&mut self, log: &mut Log, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some((flight, has_record)) = &mut self.flight {
                let written = std::task::ready!(flight.poll_unpin(cx));
                let saved = *has_record && self.record.is_none();
                self.flight = None;
                let Some(written) = written else {
                    return if saved { Poll::Ready(()) } else { Poll::Pending };
                };
                log.confirm(written);
                // There may be room to read again.
                cx.waker().wake_by_ref();
                if saved {
                    return Poll::Ready(());
                }
            }
            if self.record.is_none() && !self.is_write_due(log, cx) {
                return Poll::Pending;
            }
            self.gathering = None;
            self.rest = log.is_capped().then(|| {
                let pause = Duration::from_secs(1 + (log.unsaved() >> 20).min(4));
                Box::pin(tokio::time::sleep_until(Instant::now() + pause))
            });
            let (files, batch, record) = (self.files.clone(), log.batch(), self.record.take());
            let has_record = record.is_some();
            let write = self.engine.writes.clone().run(move || {
                files
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .write(&batch, record.as_deref())
            });
            self.flight = Some((write.map(Result::ok).boxed(), has_record));
        }
    }

    fn is_write_due(&mut self, log: &Log, cx: &mut Context<'_>) -> bool {
        let mut is_over = |pause: &mut Pin<Box<Sleep>>| pause.poll_unpin(cx).is_ready();
        let gather = || Box::pin(tokio::time::sleep(GATHER.1));
        log.unsaved() > 0
            && self.rest.as_mut().is_none_or(&mut is_over)
            && (log.unsaved() >= GATHER.0 || is_over(self.gathering.get_or_insert_with(gather)))
    }

    /// Writes on this thread, for a job that no actor is left to finish.
    pub fn save_now(&mut self, log: &Log, record: &Record) {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files.write(&log.batch(), Some(record));
        files.sealed = true;
    }
}
