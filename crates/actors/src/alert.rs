//! The search of one job's output for its alert, which a task and the job's own results share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use jobwarden_core::text::{Matcher, Pattern, Source};
use jobwarden_core::{Alert, Cursor, JobInfo};
use jobwarden_process::pool::locked;

/// One turn takes about this long at most, and so holds up another caller no longer.
const TURN: Duration = Duration::from_millis(20);
const LINE_BYTES: usize = 300;

#[derive(Debug)]
pub(crate) struct AlertSearch {
    pub pattern: Pattern,
    matcher: Mutex<Option<Matcher>>,
    position: AtomicU64,
}

impl AlertSearch {
    pub fn new(pattern: Pattern) -> Self {
        Self { pattern, matcher: Mutex::default(), position: AtomicU64::default() }
    }

    /// How much of the output has been searched.
    pub fn position(&self) -> u64 {
        self.position.load(Ordering::Acquire)
    }

    /// Searches for one turn, and gives `tell` at most `rows` rows that count all new matches.
    pub fn advance(
        &self,
        job: &JobInfo,
        log: &impl Source,
        rows: usize,
        tell: impl FnOnce(Vec<Alert>),
    ) {
        let mut matcher = locked(&self.matcher);
        let matcher =
            matcher.get_or_insert_with(|| Matcher::new(self.pattern.clone(), log, Cursor::START));
        if matcher.position().offset() > log.end() {
            return;
        }
        let until = Instant::now() + TURN;
        let (lines, count) = matcher.advance_counting(log, rows, &|| Instant::now() > until);
        let row = |mut line: String| {
            line.truncate(line.floor_char_boundary(LINE_BYTES));
            Alert::new(job, line)
        };
        let mut alerts: Vec<Alert> = lines.into_iter().map(row).collect();
        let unlisted = count - alerts.len() as u64;
        if let Some(last) = alerts.last_mut() {
            last.count += unlisted;
            tell(alerts);
        }
        self.position.store(matcher.position().offset(), Ordering::Release);
    }
}
