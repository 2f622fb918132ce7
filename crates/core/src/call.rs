//! The arguments of waits, reads, sends and kills.

use std::time::Duration;

use derive_setters::Setters;
use educe::Educe;
use serde::{Deserialize, Serialize};

use crate::protocol::fields::{apply, request};
use crate::terminal::{Key, Size};
use crate::{Condition, Cursor, ErrorKind, JobId, Result, Signal, Stream};

/// The most text in a result, unless the call says otherwise.
pub const DEFAULT_MAX_BYTES: usize = 8000;
/// The most text that a call may ask for. More is cut to this.
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// The most bytes in one send.
pub const MAX_SEND_BYTES: usize = 16 << 20;

/// The most jobs in one call.
pub const MAX_BATCH: usize = 1024;
/// The name of the client that all uses of the command line share.
pub const COMMAND_LINE_CLIENT: &str = "command line";

const MAX_KEYS: usize = 10_000;

/// How new output is prepared for a model. The default leaves it as it is.
#[apply(request)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Folding {
    /// Fold test runs, installs and tracebacks. What has been shown is remembered under this id.
    pub reader: Option<u64>,
    /// The most text to return from a script that only prints files, if more than `max_bytes`.
    pub content_bytes: usize,
}

/// What to wait for. The wait returns at the first condition that holds, when the command ends,
/// or when it blocks on input. Running out of time never ends the job. The default returns at once.
#[apply(request)]
#[derive(Educe, Debug, Clone, PartialEq, Eq, Setters)]
#[educe(Default)]
#[setters(generate = false, strip_option)]
#[non_exhaustive]
pub struct Wait {
    /// A hard upper bound. Zero returns at once.
    pub limit: Duration,
    /// A regular expression, tried on each cleaned line with bytes past the read cursor.
    #[setters(generate, into)]
    pub until: Option<String>,
    /// A TCP port that a process of this job listens on.
    #[setters(generate)]
    pub until_port: Option<u16>,
    /// A time without output.
    #[setters(generate)]
    pub until_quiet: Option<Duration>,
    /// Where `until` starts looking, if not at the read cursor.
    #[setters(generate)]
    pub from: Option<Cursor>,
    /// The most text to return. Zero returns none and leaves the read cursor alone.
    #[educe(Default = DEFAULT_MAX_BYTES)]
    #[setters(generate)]
    pub max_bytes: usize,
    /// Leave the read cursor where it is, and the job's end and prompt unreported.
    #[setters(generate, bool)]
    pub peek: bool,
    /// Go on waiting when the job blocks on input.
    #[setters(generate, bool)]
    pub ignore_input: bool,
    /// A script that is run beside the job, in its directory and environment, until it exits with 0.
    /// Its tries are 250 ms apart. A start passes it through the policy. A later wait can only repeat
    /// its start's.
    #[setters(generate, into)]
    pub until_ok: Option<String>,
    /// Also return when the condition of the job's start is met, unless a result has reported that,
    /// and at an alert of the job.
    #[setters(generate, bool)]
    pub until_ready: bool,
    /// With `until_ready`, a shorter limit for when every job has already been reported ready.
    pub limit_once_ready: Option<Duration>,
    /// A line that matches `until`, and was printed well before the call, may be a watcher's verdict
    /// on an earlier edit. It is then the answer only once the job has rested for a second or two,
    /// and a note gives its age.
    #[setters(generate, bool)]
    pub doubts_old_match: bool,
    /// Return only the lines that match `until`, with this many around each, and pass over the rest.
    pub grep: Option<usize>,
    /// Any job's alert ends it. A session sets this on a wait that names no job.
    #[doc(hidden)]
    pub until_alert: bool,
    /// How a model is given new output. The tools set this.
    #[doc(hidden)]
    pub folding: Folding,
}

impl Wait {
    /// Waits for the command's end, for at most `limit`.
    pub fn up_to(limit: Duration) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Waits for the command's end, for at most this many seconds.
    pub fn secs(seconds: u64) -> Self {
        Self::up_to(Duration::from_secs(seconds))
    }

    /// Waits for a new line that matches, and returns only such lines, with `context` around each.
    pub fn grep(self, pattern: impl Into<String>, context: usize) -> Self {
        Self { grep: Some(context), ..self.until(pattern) }
    }

    /// Whether it waits for more than an end or a prompt.
    pub fn has_condition(&self) -> bool {
        !self.condition().is_empty()
    }

    /// What it waits for, beside an end or a prompt.
    pub fn condition(&self) -> Condition {
        let Self { until, until_port, until_quiet, until_ok, .. } = self.clone();
        Condition { until, until_port, until_quiet, until_ok }
    }

    /// Waits for this condition, in place of any that it had.
    pub fn with_condition(self, condition: Condition) -> Self {
        let Condition { until, until_port, until_quiet, until_ok } = condition;
        Self { until, until_port, until_quiet, until_ok, ..self }
    }
}

/// Which cleaned text to read.
#[apply(request)]
#[derive(Debug, Clone, PartialEq, Eq, Setters)]
#[setters(generate = false, strip_option)]
#[non_exhaustive]
pub struct Read {
    /// The part of the log.
    #[serde_with(skip_apply)]
    pub part: Part,
    /// Only this stream of a split job. Cursors still count both, and the read cursor stays.
    #[setters(generate)]
    pub stream: Option<Stream>,
    /// The most text to return.
    #[setters(generate)]
    pub max_bytes: usize,
    /// Leave the read cursor where it is, and the end of this job and of others unreported.
    #[setters(generate, bool)]
    pub peek: bool,
    /// How a model is given new output. The tools set this.
    #[doc(hidden)]
    pub folding: Folding,
}

/// The parts of a log that a [`Read`] can ask for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Part {
    /// All past the read cursor, fitted. This alone moves the read cursor.
    New,
    /// The page at a cursor, with nothing omitted.
    Page(Cursor),
    /// This many last lines.
    Tail(usize),
    /// The lines that match.
    Grep {
        /// A regular expression.
        pattern: String,
        /// How many lines to show around each match.
        context: usize,
        /// Where to start.
        from: Cursor,
    },
    /// A terminal job's screen.
    Screen,
}

impl Read {
    fn of(part: Part) -> Self {
        Self {
            part,
            stream: None,
            max_bytes: DEFAULT_MAX_BYTES,
            peek: false,
            folding: Folding::default(),
        }
    }

    /// The output past the read cursor, which then moves to its end.
    pub fn new_output() -> Self {
        Self::of(Part::New)
    }

    /// The page that starts at `cursor`.
    pub fn page(cursor: Cursor) -> Self {
        Self::of(Part::Page(cursor))
    }

    /// The last lines.
    pub fn tail(lines: usize) -> Self {
        Self::of(Part::Tail(lines))
    }

    /// The lines past `from` that match, each as `LINE: text`.
    pub fn grep(pattern: impl Into<String>, context: usize, from: Cursor) -> Self {
        Self::of(Part::Grep { pattern: pattern.into(), context, from })
    }

    /// A terminal job's screen.
    pub fn screen() -> Self {
        Self::of(Part::Screen)
    }
}

/// What to send to a job. The order is size, signal, text, keys, end-of-file.
#[apply(request)]
#[derive(Debug, Clone, Default, PartialEq, Eq, Setters)]
#[setters(generate = false, strip_option)]
#[non_exhaustive]
pub struct Input {
    /// Text. With an inner newline it goes as a paste, if the program asked for that.
    pub text: Vec<u8>,
    /// The text is what a person's terminal sent: never wrap it, and never check its lines.
    pub typed: bool,
    /// Keys, encoded for the modes that the program set.
    pub keys: Vec<Key>,
    /// End the job's input.
    #[setters(generate, bool)]
    pub eof: bool,
    /// A signal for every process of the job. It is only delivered.
    #[setters(generate)]
    pub signal: Option<Signal>,
    /// A new width for the terminal.
    pub cols: Option<u64>,
    /// A new height for the terminal.
    pub rows: Option<u64>,
}

impl Input {
    /// Sends text.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sends bytes exactly as a person's terminal produced them.
    pub fn typed(bytes: impl Into<Vec<u8>>) -> Self {
        Self { typed: true, ..Self::text(bytes) }
    }

    /// Adds a key.
    pub fn key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Checks all that can be checked without the job. Every send does this.
    pub fn validate(&self) -> Result<()> {
        let bytes = self.text.len() + self.keys.len();
        if bytes > MAX_SEND_BYTES || self.keys.len() > MAX_KEYS {
            return Err(ErrorKind::Limit.error(format!(
                "nothing was sent: one send takes at most 16 MiB and {MAX_KEYS} keys, and this has {bytes} bytes; \
                 send it in parts, or use a file"
            )));
        }
        if self.signal == Some(Signal::Other(0)) {
            return Err(ErrorKind::InvalidArgument.error("0 is not a signal"));
        }
        Size::new(self.cols.unwrap_or(1), self.rows.unwrap_or(1)).map(drop)
    }

    /// Resizes the terminal.
    pub fn resize(self, size: Size) -> Self {
        Self { cols: Some(size.cols().into()), rows: Some(size.rows().into()), ..self }
    }
}

/// How to end a job. The default is TERM, the job's own grace, then KILL.
#[apply(request)]
#[derive(Educe, Debug, Clone, PartialEq, Eq, Setters)]
#[educe(Default)]
#[setters(generate = false, strip_option)]
#[non_exhaustive]
pub struct Kill {
    /// The first signal.
    #[serde_with(skip_apply)]
    #[educe(Default = Signal::Term)]
    #[setters(generate)]
    pub signal: Signal,
    /// The time from it to KILL, if not the job's own.
    #[setters(generate)]
    pub grace: Option<Duration>,
    /// Why, for the record. It is cut at 1 KiB.
    #[setters(generate, into)]
    pub reason: Option<String>,
    /// The most text to return. Zero returns none and leaves the read cursor alone.
    #[educe(Default = DEFAULT_MAX_BYTES)]
    #[setters(generate)]
    pub max_bytes: usize,
    /// Leave the read cursor where it is, and the job's end unreported.
    #[setters(generate, bool)]
    pub peek: bool,
    /// How a model is given new output. The tools set this.
    #[doc(hidden)]
    pub folding: Folding,
}

/// Which jobs to list. The default is those with live processes and the last ten ended.
#[apply(request)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct List {
    /// A page of the whole history instead: the jobs after this id, and at most this many.
    pub history: Option<(JobId, usize)>,
    /// Measure the usage of each live job.
    pub usage: bool,
    /// Also take the alerts that no result has told.
    pub alerts: bool,
}

impl List {
    /// A page of the history, of at most 1,000 jobs. Start with `None`, then pass each page's `next`.
    pub fn history(after: Option<JobId>, limit: usize) -> Self {
        Self { history: Some((after.unwrap_or(JobId::new(0)), limit)), ..Self::default() }
    }

    /// Measures the usage of each live job.
    pub fn usage(self) -> Self {
        Self { usage: true, ..self }
    }
}
