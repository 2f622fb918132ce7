//! What a job's output passes on its way to the log: decoding, and then the masking of secrets.

use std::task::Context;
use std::time::Duration;

use jobwarden_core::encoding::Decoder;
use jobwarden_core::redact::{Redactor, Secrets};
use jobwarden_core::{JobSpec, Stream};
use jobwarden_process::recycle;
use tokio::time::Instant;

use super::alarm::Alarm;

/// How long the possible start of a secret is held. A late timer still keeps the promised 100 ms.
const HOLD: Duration = Duration::from_millis(90);
/// The same for a start that is probably chance, such as the last letter of a prompt.
const BRIEF_HOLD: Duration = Duration::from_millis(1);

/// Bytes for the log. There is at least one.
pub(super) type Piece = (Stream, Vec<u8>);

pub(super) struct Filter {
    /// For stdout, and for stderr if that is apart.
    streams: Vec<StreamFilter>,
    alarm: Alarm,
}

struct StreamFilter {
    stream: Stream,
    decoder: Option<Decoder>,
    redactor: Option<Redactor>,
    /// When the oldest byte that the redactor holds must be released.
    due: Option<Instant>,
    /// When that byte came.
    held_since: Instant,
    is_terminal: bool,
}

impl Filter {
    /// `None` if the job's output goes to its log as it is.
    pub fn new(spec: &JobSpec, secrets: &Secrets) -> Option<Box<Self>> {
        if spec.encoding.is_none() && secrets.is_empty() {
            return None;
        }
        let streams = [Stream::Stdout].into_iter().chain(spec.split.then_some(Stream::Stderr));
        let streams = streams.map(|stream| StreamFilter {
            stream,
            decoder: spec.encoding.map(Decoder::new),
            redactor: secrets.redactor(),
            due: None,
            held_since: Instant::now(),
            is_terminal: spec.pty.is_some(),
        });
        Some(Box::new(Self { streams: streams.collect(), alarm: Alarm::default() }))
    }

    pub fn push(&mut self, stream: Stream, mut bytes: Vec<u8>) -> Vec<Piece> {
        let at = self.streams.iter().position(|filter| filter.stream == stream).unwrap_or(0);
        let filter = &mut self.streams[at];
        if let Some(decoder) = &mut filter.decoder {
            let text = decoder.push(&bytes);
            recycle(std::mem::replace(&mut bytes, text));
        }
        filter.mask(bytes)
    }

    /// Whether it holds back what could be the start of a secret.
    pub fn is_holding(&self) -> bool {
        self.streams.iter().any(|filter| filter.due.is_some())
    }

    /// Whether something has been held for long enough. If not, `cx` is woken when it has.
    pub fn poll_due(&mut self, cx: &mut Context<'_>) -> bool {
        self.alarm.poll(self.streams.iter().filter_map(|filter| filter.due).min(), cx)
    }

    /// Gives up what has been held for long enough.
    pub fn release_due(&mut self) -> Vec<Piece> {
        let now = Instant::now();
        let due = self.streams.iter_mut().filter(|filter| filter.due.is_some_and(|due| due <= now));
        due.filter_map(StreamFilter::release).collect()
    }

    /// Gives up all that is held. More output may follow.
    pub fn release(&mut self) -> Vec<Piece> {
        self.streams.iter_mut().filter_map(StreamFilter::release).collect()
    }

    /// Gives up all that is held, and marks a character that the end has cut.
    pub fn finish(&mut self) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for filter in &mut self.streams {
            let last = filter.decoder.take().map(Decoder::finish).unwrap_or_default();
            pieces.extend(filter.mask(last));
            pieces.extend(filter.release());
        }
        pieces
    }
}

impl StreamFilter {
    fn mask(&mut self, bytes: Vec<u8>) -> Vec<Piece> {
        let (mut pieces, count) = (Vec::new(), bytes.len());
        match &mut self.redactor {
            _ if bytes.is_empty() => {}
            None => pieces.push((self.stream, bytes)),
            Some(redactor) => {
                redactor.push(bytes, |piece| pieces.push((self.stream, piece)));
                // If it still holds bytes of an earlier write, their time runs on.
                if redactor.held() <= count {
                    self.held_since = Instant::now();
                }
                let is_likely = redactor.holds_likely_secret(self.is_terminal);
                let hold = if is_likely { HOLD } else { BRIEF_HOLD };
                self.due = (redactor.held() > 0).then(|| self.held_since + hold);
            }
        }
        pieces
    }

    fn release(&mut self) -> Option<Piece> {
        self.due.take()?;
        let bytes = self.redactor.as_mut()?.release();
        (!bytes.is_empty()).then_some((self.stream, bytes))
    }
}
