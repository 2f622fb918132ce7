//! Waits for a pattern in output as it arrives.

use super::echo::Echo;
use super::probe::{Found, Probe, QUOTE_MAX};
use super::reader::{BLOCK_MAX, Reader, Stop};
use super::source::Log;
use super::{Pattern, Source};
use crate::Cursor;

/// Tries a pattern on each line of a growing log, reading each byte once.
#[derive(Debug)]
pub struct Matcher {
    pattern: Pattern,
    reader: Reader,
    probe: Probe,
    /// Present while the answered prompt or the echo of a send may still come.
    echo: Option<Echo>,
    /// How far the unfinished line had come when it was last tried.
    tried: u64,
    match_end: u64,
}

impl Matcher {
    /// Matches the lines that have bytes past `from`. The line that holds `from` is tried whole.
    pub fn new(pattern: Pattern, src: &(impl Source + ?Sized), from: Cursor) -> Self {
        let log = Log::new(&src);
        let reader = Reader::resume(&log, from.offset().min(log.end));
        Self {
            pattern,
            tried: reader.at(),
            reader,
            probe: Probe::default(),
            echo: None,
            match_end: 0,
        }
    }

    /// Matches the answer to `echo`, which was sent when the log ended at `from`.
    ///
    /// Neither the prompt before `from` nor the terminal's or line editor's echo is tried. The echo
    /// need not come, and an answer that repeats it is tried. Pass an empty `echo` where none can
    /// come, as on a pipe: otherwise a first answer equal to it is taken for it.
    pub fn after_send(
        pattern: Pattern,
        src: &(impl Source + ?Sized),
        from: Cursor,
        echo: &str,
    ) -> Self {
        let mut matcher = Self::new(pattern, src, from);
        matcher.echo = Some(Echo::new(matcher.reader.line.text(), echo));
        matcher.reader.line.redrawn = false;
        matcher
    }

    /// How many raw bytes have been consumed.
    pub fn position(&self) -> Cursor {
        Cursor::new(self.reader.fetched())
    }

    /// The offset past the newest line that has matched.
    #[doc(hidden)]
    pub fn match_end(&self) -> u64 {
        self.match_end
    }

    /// Consumes the log to its end, and returns the newest finished line that matches. The last
    /// line of a final log counts as finished.
    ///
    /// `stop` is asked after each block, and ends the call early. The gap is jumped, and so is
    /// whatever the source fails to read.
    pub fn advance(
        &mut self,
        src: &(impl Source + ?Sized),
        stop: &dyn Fn() -> bool,
    ) -> Option<String> {
        let mut newest = None;
        self.consume(&Log::new(&src), false, stop, &mut |found| newest = Some(found));
        newest.map(|found| found.quote(QUOTE_MAX))
    }

    /// Like [`advance`](Self::advance), but returns the first `most` lines that match, and how many do.
    #[doc(hidden)]
    pub fn advance_counting(
        &mut self,
        src: &(impl Source + ?Sized),
        most: usize,
        stop: &dyn Fn() -> bool,
    ) -> (Vec<String>, u64) {
        let (mut lines, mut count) = (Vec::new(), 0);
        self.consume(&Log::new(&src), true, stop, &mut |found| {
            count += 1;
            if lines.len() < most {
                lines.push(found.quote(QUOTE_MAX));
            }
        });
        (lines, count)
    }

    /// Whether there is an unfinished last line that has not been tried in its present state.
    pub fn has_unfinished(&self) -> bool {
        self.reader.at() > self.tried && !self.reader.line.text().is_empty()
    }

    /// Tries the unfinished last line, once for each of its states.
    pub fn try_unfinished(&mut self) -> Option<String> {
        self.unfinished().map(|found| found.quote(QUOTE_MAX))
    }

    fn unfinished(&mut self) -> Option<Found> {
        if !self.has_unfinished() {
            return None;
        }
        self.tried = self.reader.at();
        let line = &self.reader.line;
        let text = match &self.echo {
            Some(echo) => echo.answer_so_far(line, &self.pattern)?,
            None => line.text(),
        };
        self.probe.peek(&self.pattern, text, false).inspect(|_| self.match_end = self.tried)
    }

    /// Without `each`, matches before the newest may be passed over.
    fn consume(
        &mut self,
        log: &Log,
        each: bool,
        stop: &dyn Fn() -> bool,
        take: &mut dyn FnMut(Found),
    ) {
        loop {
            let until = log.end.min(self.reader.fetched().saturating_add(BLOCK_MAX as u64));
            self.consume_block(log, until, each, take);
            if self.reader.fetched() >= log.end {
                if log.is_final
                    && let Some(found) = self.unfinished()
                {
                    take(found);
                }
                return;
            }
            if stop() {
                return;
            }
        }
    }

    fn consume_block(&mut self, log: &Log, until: u64, each: bool, take: &mut dyn FnMut(Found)) {
        loop {
            if each {
                self.reader.skip_unmatched(&self.pattern, 0);
            } else if self.echo.is_none() {
                self.reader.skip_to_newest_match(&self.pattern);
            }
            match self.reader.next(log, until) {
                Stop::Dry => return,
                Stop::Fault => {
                    let before_gap = self.reader.fetched() < log.gap.end;
                    self.reader = Reader::new(if before_gap { log.gap.end } else { log.end });
                    self.probe = Probe::default();
                    return;
                }
                stop => {
                    if let Some(found) = self.try_line(stop) {
                        self.match_end = self.reader.at();
                        take(found);
                    }
                }
            }
        }
    }

    fn try_line(&mut self, stop: Stop) -> Option<Found> {
        let line = &self.reader.line;
        let text = match &mut self.echo {
            Some(echo) => echo.answer(line, stop, &self.pattern),
            None => Some(line.text()),
        };
        self.echo.take_if(|echo| echo.is_over());
        let goes_on = stop == Stop::Full;
        let Some(text) = text.filter(|_| goes_on || self.reader.breaks_line(stop)) else {
            self.probe = Probe::default();
            return None;
        };
        self.probe.take(&self.pattern, text, goes_on)
    }
}
