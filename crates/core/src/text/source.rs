//! Where raw bytes come from.

use std::ops::Range;

use super::line::LINE_MAX;

/// How a job's `log_error` begins when its log could not be written.
pub const LOSS: &str = "output is being lost";

/// The `log_error` of a job whose log no longer exists.
pub const LOG_IS_GONE: &str =
    "its log is gone: it was removed to keep the store within its limits, or deleted";

/// What happened to the bytes that the log of a job with this `log_error` lacks.
pub fn gap_cause(log_error: Option<&str>) -> &'static str {
    match log_error {
        Some(error) if error.starts_with(LOSS) => "lost to a failed write",
        Some(LOG_IS_GONE) => "removed with the whole log",
        _ => "dropped by the log's cap",
    }
}

/// A snapshot of a log, in raw offsets.
pub trait Source {
    /// How many bytes the job has written, dropped ones included.
    fn end(&self) -> u64;

    /// Whether no more bytes will ever come.
    fn is_final(&self) -> bool;

    /// The bytes that the cap dropped: empty if none, and perhaps the whole log.
    fn gap(&self) -> Range<u64>;

    /// How many newlines the gap held. Only a search asks, so this may be costly.
    fn gap_lines(&self) -> u64;

    /// What happened to the bytes of the gap, in the words of [`gap_cause`].
    fn gap_cause(&self) -> &'static str {
        gap_cause(None)
    }

    /// Copies the bytes at `at` into `buf` and returns how many, which may be fewer than fit.
    /// Returns 0 in the gap, at the end, and on an I/O fault.
    fn read(&self, at: u64, buf: &mut [u8]) -> usize;
}

impl Source for [u8] {
    fn end(&self) -> u64 {
        self.len() as u64
    }

    fn is_final(&self) -> bool {
        true
    }

    fn gap(&self) -> Range<u64> {
        0..0
    }

    fn gap_lines(&self) -> u64 {
        0
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        let rest = usize::try_from(at).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let len = rest.len().min(buf.len());
        buf[..len].copy_from_slice(&rest[..len]);
        len
    }
}

impl<S: Source + ?Sized> Source for &S {
    fn end(&self) -> u64 {
        S::end(self)
    }

    fn is_final(&self) -> bool {
        S::is_final(self)
    }

    fn gap(&self) -> Range<u64> {
        S::gap(self)
    }

    fn gap_lines(&self) -> u64 {
        S::gap_lines(self)
    }

    fn gap_cause(&self) -> &'static str {
        S::gap_cause(self)
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        S::read(self, at, buf)
    }
}

/// A source with its type erased and its bounds asked for once.
pub(super) struct Log<'a> {
    pub source: &'a dyn Source,
    pub end: u64,
    pub is_final: bool,
    pub gap: Range<u64>,
    /// The cursor that a marker gives for an offset. It differs only for a folded copy of a log.
    pub cursor: &'a dyn Fn(u64) -> u64,
}

impl<'a> Log<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        let end = source.end();
        let gap = source.gap();
        let gap = gap.start..gap.end.min(end);
        let gap = if gap.is_empty() { 0..0 } else { gap };
        Self { source, end, is_final: source.is_final(), gap, cursor: &|at| at }
    }

    /// How many bytes of `range` lie in the gap.
    pub fn dropped(&self, range: &Range<u64>) -> u64 {
        range.end.min(self.gap.end).saturating_sub(range.start.max(self.gap.start))
    }

    /// `at`, or the end of the gap if that holds it.
    pub fn kept_from(&self, at: u64) -> u64 {
        if self.gap.contains(&at) { self.gap.end } else { at }
    }

    /// The start of the line that holds `at`, or of one `above` lines earlier. Looks back no
    /// further than the gap or one line's limit.
    pub fn line_start(&self, at: u64, mut above: usize) -> u64 {
        let kept = if at > self.gap.start { self.gap.end.min(at) } else { 0 };
        let floor = kept.max(at.saturating_sub(LINE_MAX as u64));
        let mut block = [0; 2048];
        let mut end = at;
        while end > floor {
            let len = (end - floor).min(block.len() as u64) as usize;
            let start = end - len as u64;
            if !self.read_exact(start, &mut block[..len]) {
                break;
            }
            for newline in memchr::memrchr_iter(b'\n', &block[..len]) {
                if above == 0 {
                    return start + newline as u64 + 1;
                }
                above -= 1;
            }
            end = start;
        }
        end
    }

    pub fn read_exact(&self, at: u64, buf: &mut [u8]) -> bool {
        let mut done = 0;
        while done < buf.len() {
            match self.source.read(at + done as u64, &mut buf[done..]) {
                0 => return false,
                len => done += len,
            }
        }
        true
    }
}
