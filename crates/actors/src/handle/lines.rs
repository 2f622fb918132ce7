//! Typed streams: a program's stdout, parsed a line at a time.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use chrono::{DateTime, Utc};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use jobwarden_core::{Chunk, Error, JobInfo, JobSpec, Result};
use tokio_util::sync::CancellationToken;

use super::{Follow, Job, Session};

/// The longest line that a typed stream hands to its parser.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const STDERR_BYTES: usize = 64 << 10;

/// An event of a typed stream.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timed<T> {
    /// When the end of its line arrived, to within 100 ms.
    pub at: DateTime<Utc>,
    /// What the parser made.
    pub event: T,
}

/// An item of a typed stream that is not an event.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError<E> {
    /// The parser refused a line. The stream goes on.
    #[error("a line could not be parsed: {error}")]
    #[non_exhaustive]
    Parse {
        /// The line.
        line: String,
        /// What the parser said.
        error: E,
    },
    /// A line was not UTF-8, and was not parsed. The stream goes on.
    #[error(
        "a line is not UTF-8, and was left out: if the program writes another encoding, name that in its spec"
    )]
    #[non_exhaustive]
    NotUtf8 {
        /// The line, without its ending.
        line: Vec<u8>,
    },
    /// A line was longer than [`MAX_LINE_BYTES`], and was not parsed. The stream goes on.
    #[error("a line of {bytes} bytes is over the limit of 16 MiB, and was left out")]
    #[non_exhaustive]
    TooLong {
        /// Its length.
        bytes: u64,
    },
    /// The program did not exit with code 0. This is the last item.
    #[error("{} ended with {}: {stderr}", job.command, how(job))]
    #[non_exhaustive]
    Failed {
        /// The job, with its status and its code or signal.
        job: Box<JobInfo>,
        /// The last 64 KiB of its stderr.
        stderr: String,
    },
    /// The session failed. This is the last item.
    #[error(transparent)]
    Session(Error),
}

fn how(job: &JobInfo) -> String {
    let signal = || job.signal().map(|signal| signal.to_string());
    job.exit_code()
        .map(|code| format!("exit code {code}"))
        .or_else(signal)
        .unwrap_or(job.status.to_string())
}

type Item<T, E> = Result<Timed<T>, StreamError<E>>;

/// A [`Stream`] of the events in a program's output. Dropping it ends the program's whole tree.
pub struct Lines<T, E> {
    job: Job,
    items: BoxStream<'static, Item<T, E>>,
}

impl<T, E> Lines<T, E> {
    /// The job behind the stream.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The next item, for callers without a stream library. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Option<Result<Timed<T>, StreamError<E>>> {
        self.items.next().await
    }
}

impl<T, E> Stream for Lines<T, E> {
    type Item = Item<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.items.poll_next_unpin(cx)
    }
}

impl<T, E> fmt::Debug for Lines<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lines").field(&self.job.id()).finish()
    }
}

impl Session {
    /// Starts a program and turns each line of its stdout into any number of events.
    ///
    /// No line is lost, even past the log's cap: a slow consumer slows the program. Blank lines are
    /// skipped, and a last line needs no newline. Cancelling `token` ends the stream at once, with no
    /// further item, and ends the job even while nobody polls the stream.
    ///
    /// The stream ends with the command, and takes any leftovers with it. So a line that a child
    /// would print later is lost. To get it, end the script with `wait`, pipe the program through
    /// `cat`, or read with [`pipe`](Self::pipe), which goes on until no process is left.
    pub async fn lines<T, E, I>(
        &self,
        spec: impl Into<JobSpec>,
        token: CancellationToken,
        parse: impl FnMut(&str) -> Result<I, E> + Send + 'static,
    ) -> Result<Lines<T, E>>
    where
        I: IntoIterator<Item = T>,
        T: Send + 'static,
        E: Send + 'static,
    {
        let follow = self.pipe(spec.into().split()).await?;
        let job = follow.job().clone();
        job.cancel_on(token.clone());
        let (line, stderr, chunks, items) = Default::default();
        let reader = Reader {
            follow: Some(follow),
            parse,
            line,
            length: 0,
            stderr,
            chunks,
            offset: 0,
            last: None,
            items,
        };
        let items = stream::unfold((reader, token), |(mut reader, token)| async move {
            let item = token.run_until_cancelled(reader.next()).await??;
            // The cancel may have ended the job first, which is no failure to report.
            (!token.is_cancelled()).then_some((item, (reader, token)))
        });
        Ok(Lines { job, items: items.fuse().boxed() })
    }
}

struct Reader<P, T, E> {
    follow: Option<Follow>,
    parse: P,
    /// The unfinished line, and its length, which can be more than was kept of it.
    line: Vec<u8>,
    length: u64,
    stderr: VecDeque<u8>,
    /// Stdout that has not been split yet, from `offset` in the first.
    chunks: VecDeque<Chunk>,
    offset: usize,
    /// The job, once its command has ended.
    last: Option<JobInfo>,
    items: VecDeque<Item<T, E>>,
}

impl<P: FnMut(&str) -> Result<I, E>, I: IntoIterator<Item = T>, T, E> Reader<P, T, E> {
    async fn next(&mut self) -> Option<Item<T, E>> {
        while self.items.is_empty() {
            if let Some(chunk) = self.chunks.pop_front() {
                self.take_line(chunk);
            } else if let Some(job) = self.last.take() {
                self.end_line(job.ended_at.unwrap_or(job.started_at));
                let stderr = String::from_utf8_lossy(self.stderr.make_contiguous()).into_owned();
                let failed = !job.success();
                self.items.extend(
                    failed.then(|| Err(StreamError::Failed { job: Box::new(job), stderr })),
                );
            } else if let Err(error) = self.fetch().await? {
                self.follow = None;
                return Some(Err(StreamError::Session(error)));
            }
        }
        self.items.pop_front()
    }

    async fn fetch(&mut self) -> Option<Result<()>> {
        let follow = self.follow.as_mut()?;
        let page = match follow.next().await.transpose()? {
            Ok(page) => page,
            Err(error) => return Some(Err(error)),
        };
        if page.skipped > 0 {
            let lost =
                format!("{} bytes of output were dropped when the session closed", page.skipped);
            return Some(Err(jobwarden_core::ErrorKind::NotRunning.error(lost)));
        }
        for chunk in page.chunks {
            if chunk.stream == jobwarden_core::Stream::Stdout {
                self.chunks.push_back(chunk);
            } else {
                self.stderr.extend(&chunk.bytes);
                self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_BYTES));
            }
        }
        if page.ended {
            if !page.done {
                let _ = follow.job().cancel().await;
            }
            (self.follow, self.last) = (None, Some(page.job));
        }
        Some(Ok(()))
    }

    fn take_line(&mut self, chunk: Chunk) {
        let rest = &chunk.bytes[self.offset..];
        let newline = memchr::memchr(b'\n', rest);
        let part = &rest[..newline.unwrap_or(rest.len())];
        self.length += part.len() as u64;
        if self.length <= MAX_LINE_BYTES as u64 {
            self.line.extend_from_slice(part);
        }
        self.offset = newline.map_or(0, |at| self.offset + at + 1);
        if newline.is_some() {
            self.end_line(chunk.time);
            self.chunks.push_front(chunk);
        }
    }

    fn end_line(&mut self, at: DateTime<Utc>) {
        let (bytes, length) = (std::mem::take(&mut self.line), std::mem::take(&mut self.length));
        if length > MAX_LINE_BYTES as u64 {
            return self.items.push_back(Err(StreamError::TooLong { bytes: length }));
        }
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(&bytes);
        let Ok(line) = str::from_utf8(bytes) else {
            return self.items.push_back(Err(StreamError::NotUtf8 { line: bytes.into() }));
        };
        if !line.trim().is_empty() {
            match (self.parse)(line) {
                Ok(events) => {
                    self.items.extend(events.into_iter().map(|event| Ok(Timed { at, event })))
                }
                Err(error) => {
                    self.items.push_back(Err(StreamError::Parse { line: line.into(), error }))
                }
            }
        }
    }
}
