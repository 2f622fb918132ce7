//! Moves a job's output from its process into its log and onto its screen.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Waker};

use jobwarden_core::Stream;
use jobwarden_core::terminal::Emulator;
use jobwarden_process::{self as process, Sink, recycle};
use jobwarden_store::Log;
use tokio::time::Instant;

use super::exact::Exact;
use super::filter::{Filter, Piece};
use super::run::Run;

/// How many turns of drawing a drain takes. Output that is built to be slow to draw does not get
/// to hold up the job's end.
const LAST_DRAWS: usize = 16;

/// A waiter's place in the output. While it lives, the log's cap drops nothing past it.
#[derive(Debug, Default)]
pub(crate) struct Bookmark {
    at: AtomicU64,
    /// Wakes the job when this is dropped, as it may have paused for this waiter.
    job: OnceLock<Waker>,
}

impl Bookmark {
    pub fn set(&self, at: u64) {
        self.at.store(at, Ordering::Relaxed);
    }
}

impl Drop for Bookmark {
    fn drop(&mut self) {
        if let Some(job) = self.job.get() {
            job.wake_by_ref();
        }
    }
}

pub(super) struct Output {
    pub log: Log,
    pub screen: Option<Box<Emulator>>,
    pub last_at: Instant,
    pub last_byte: Option<u8>,
    /// How far the reader of a piped job has come.
    pub reader: Option<u64>,
    /// `None` before the spawn, and once the job is over.
    source: Option<Box<dyn process::Output>>,
    /// `None` if output is logged as it comes.
    filter: Option<Box<Filter>>,
    /// What the reader of a piped job reads in place of the log.
    exact: Option<Arc<Exact>>,
    bookmarks: Vec<Weak<Bookmark>>,
    /// The first byte that a reader or waiter still needs, as of the current read.
    needed_from: Option<u64>,
    /// Output that is in the log and not yet on the screen.
    undrawn: Vec<u8>,
}

impl Output {
    pub fn new(log: Log, run: &Run) -> Self {
        Self {
            log,
            screen: run.recipe.spec.pty.map(|size| Box::new(Emulator::new(size))),
            last_at: Instant::now(),
            last_byte: None,
            reader: run.piped.then_some(0),
            source: None,
            filter: Filter::new(&run.recipe.spec, &run.recipe.secrets),
            exact: run.exact.clone(),
            bookmarks: Vec::new(),
            needed_from: None,
            undrawn: Vec::new(),
        }
    }

    pub fn connect(&mut self, source: Box<dyn process::Output>) {
        self.source = Some(source);
        self.last_at = Instant::now();
    }

    pub fn add_bookmark(&mut self, new: &Arc<Bookmark>) {
        self.bookmarks.retain(|old| old.strong_count() > 0 && old.as_ptr() != Arc::as_ptr(new));
        self.bookmarks.push(Arc::downgrade(new));
    }

    /// Takes one turn's worth of output, if there is room for it.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.note_readers(cx.waker());
        self.exact.iter().for_each(|exact| exact.trim(self.reader));
        self.read(|source, sink| source.poll(sink, cx));
        // While the job is paused, the rest of a secret may be waiting in its pipe.
        if self.has_room()
            && (self.filter.as_mut().is_some_and(|it| it.poll_due(cx))
                || self.exact.as_ref().is_some_and(|it| it.poll_due(cx)))
        {
            self.read(|source, sink| source.catch_up(sink));
            self.append_from(Filter::release_due);
            cx.waker().wake_by_ref();
        }
        if !self.undrawn.is_empty() {
            self.draw();
            cx.waker().wake_by_ref();
        }
        self.log.trim(self.needed_from, recycle);
    }

    /// Frees what neither the disk nor a reader needs, without taking more.
    pub fn trim(&mut self, waker: &Waker) {
        self.note_readers(waker);
        self.log.trim(self.needed_from, recycle);
    }

    /// Reads what has arrived without waiting for the runtime to hear of it.
    pub fn catch_up(&mut self, waker: &Waker) {
        self.note_readers(waker);
        if self.has_room() {
            self.read(|source, sink| source.catch_up(sink));
            self.draw();
        }
    }

    /// Reads all that has been written up to this moment, room or not.
    pub fn drain(&mut self) {
        self.read(|source, sink| source.drain(sink));
        self.append_from(Filter::release);
        for _ in 0..LAST_DRAWS {
            self.draw();
        }
    }

    pub fn close(&mut self) {
        self.append_from(Filter::finish);
        self.draw();
        self.source = None;
        self.filter = None;
        self.undrawn = Vec::new();
    }

    /// The end of what the reader of a piped job reads.
    pub fn end_for_reader(&self) -> u64 {
        self.exact.as_ref().map_or_else(|| self.log.end(), |exact| exact.end())
    }

    /// The end of the output that the screen shows. A flood is drawn over several turns.
    pub fn drawn_end(&self) -> u64 {
        self.log.end() - self.undrawn.len() as u64
    }

    /// Whether all that has been read is in the log and on the screen.
    pub fn is_shown(&self) -> bool {
        self.undrawn.is_empty() && !self.filter.as_ref().is_some_and(|filter| filter.is_holding())
    }

    /// Until the cap is reached a waiter can catch up from the disk, and so holds nothing back.
    fn note_readers(&mut self, waker: &Waker) {
        let bookmarks = if self.log.is_capped() { &self.bookmarks[..] } else { &[] };
        let place = |bookmark: Arc<Bookmark>| {
            bookmark.job.get_or_init(|| waker.clone());
            bookmark.at.load(Ordering::Relaxed)
        };
        let reader = self.reader.filter(|_| self.exact.is_none());
        self.needed_from =
            bookmarks.iter().filter_map(Weak::upgrade).map(place).chain(reader).min();
    }

    fn read(&mut self, how: impl FnOnce(&mut dyn process::Output, &mut dyn Sink)) {
        if let Some(mut source) = self.source.take() {
            how(&mut *source, self);
            self.source = Some(source);
        }
    }

    fn append_from(&mut self, take: fn(&mut Filter) -> Vec<Piece>) {
        self.exact.iter().for_each(|exact| exact.append_from(take));
        for (stream, bytes) in self.filter.as_deref_mut().map(take).unwrap_or_default() {
            self.append(stream, bytes);
        }
    }

    fn append(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.last_at = Instant::now();
        self.last_byte = bytes.last().copied();
        if self.screen.is_some() {
            self.undrawn.extend_from_slice(&bytes);
        }
        self.log.append(stream, bytes, chrono::Utc::now().timestamp_millis());
    }

    fn draw(&mut self) {
        if let Some(screen) = self.screen.as_mut().filter(|_| !self.undrawn.is_empty()) {
            let drawn = screen.feed(&self.undrawn);
            self.undrawn = self.undrawn.split_off(drawn);
        }
    }
}

impl Sink for Output {
    fn has_room(&self) -> bool {
        self.log.has_room(self.needed_from)
            && self.exact.as_ref().is_none_or(|exact| exact.has_room(self.reader))
            && self.undrawn.is_empty()
    }

    fn accept(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.exact.iter().for_each(|exact| exact.accept(stream, bytes.clone()));
        self.last_at = Instant::now();
        let Some(filter) = &mut self.filter else { return self.append(stream, bytes) };
        for (stream, bytes) in filter.push(stream, bytes) {
            self.append(stream, bytes);
        }
    }
}
