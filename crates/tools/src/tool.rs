//! One tool, what it is called with, and what it returns.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_actors::{CancellationToken, Session};
use jobwarden_core::{Error, MAX_OUTPUT_BYTES, Result};
use serde_json::{Map, Value};
use tracing::Instrument;

use crate::arguments::{Arguments, Given};
use crate::fields::{self, Fields};
use crate::schema::{self, Field, UNLISTED};
use crate::{Api, lenient, plain};

/// What a call can do, for a host that asks before it allows one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Risk {
    /// It only looks at the session's jobs.
    Low,
    /// It can end the session's jobs.
    Medium,
    /// It can run any command, or type into one.
    High,
}

impl Risk {
    /// `low`, `medium` or `high`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// What the host brings to a call: a session, a cancellation token, an output budget, and a
/// directory, variables and labels for the jobs that the call starts. It is cheap to make one for
/// each call.
#[derive(Debug, Clone)]
pub struct Context {
    pub(crate) session: Session,
    /// The most output in one result: the host's budget, or the fixed limit.
    pub(crate) budget: usize,
    /// The most bytes in the text form of a dialect's page.
    pub(crate) text_budget: usize,
    /// What is left of the client's patience, when the call has already waited for its session.
    pub(crate) time_left: Option<Duration>,
    /// The longest wait that the client puts up with.
    pub(crate) max_wait: Duration,
    /// How long `job_wait` awaits an end when it is given no `wait_ms`, if not as long as usual.
    pub(crate) end_wait: Option<Duration>,
    /// Which of the client's conversations the call belongs to, if it says so.
    pub(crate) thread: Option<String>,
    /// MCP takes only an object as a structured result.
    pub(crate) over_mcp: bool,
    /// The arguments come from a program, so a model's other spellings are not taken.
    pub(crate) strict: bool,
    /// The most output of a script that only prints files, if the call gives no `max_bytes`.
    pub(crate) content_bytes: usize,
    /// The id under which the session remembers what this model has been shown.
    pub(crate) reader: Option<u64>,
    pub(crate) no_fold: bool,
    cancel: Option<CancellationToken>,
}

impl Context {
    /// Calls act on `session`, with no token and no budget.
    pub fn new(session: Session) -> Self {
        Self {
            session,
            budget: MAX_OUTPUT_BYTES,
            text_budget: usize::MAX,
            time_left: None,
            max_wait: Duration::MAX,
            end_wait: None,
            thread: None,
            over_mcp: false,
            strict: false,
            content_bytes: 0,
            reader: None,
            no_fold: false,
            cancel: None,
        }
    }

    /// Cancelling `token` ends the calls, and not the jobs that earlier calls started.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Jobs start in `dir`, until one has persisted its directory. A call's own is relative to it.
    pub fn cwd(self, dir: impl Into<PathBuf>) -> Self {
        Self { session: self.session.with_cwd(dir), ..self }
    }

    /// Jobs get this variable, unless the call gives one of the same name.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Self { session: self.session.with_env(name, value), ..self }
    }

    /// Jobs do not get this variable, unless the call gives it.
    pub fn env_remove(self, name: impl Into<OsString>) -> Self {
        Self { session: self.session.without_env(name), ..self }
    }

    /// Jobs get this label, which their records and events carry. The id of the model's call tells
    /// the events of equal calls apart.
    pub fn label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { session: self.session.with_label(key, value), ..self }
    }

    /// Test runs, installs and tracebacks come as they were printed. By default the native tools
    /// fold passing tests, progress, library frames, and what the same set has shown before.
    pub fn no_fold(self) -> Self {
        Self { no_fold: true, ..self }
    }

    /// Caps the output or screen in a result, whatever the model asks for. In the native tools the
    /// fields around it come on top, so leave a few hundred bytes for them. A dialect shrinks its
    /// page until the whole text form fits.
    pub fn budget(self, bytes: usize) -> Self {
        Self { budget: bytes.clamp(1, MAX_OUTPUT_BYTES), text_budget: bytes, ..self }
    }
}

/// The answer to a call, in two forms that are each complete alone.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The fields, as a JSON object. Only `bash.list`, outside MCP, gives an array.
    pub structured: Value,
    /// The same as plain text.
    pub text: String,
    /// Whether the call failed. A command that fails is a normal result.
    pub is_error: bool,
}

impl From<Fields> for ToolResult {
    fn from(fields: Fields) -> Self {
        Self { text: plain::render(&fields), structured: fields.into(), is_error: false }
    }
}

impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        let job = error.job.map(|job| format!(" (job {job})")).unwrap_or_default();
        let text = format!("{}{job}: {}", error.kind.as_str(), error.message);
        Self { structured: fields::error(&error).into(), text, is_error: true }
    }
}

type Running = Pin<Box<dyn Future<Output = Result<ToolResult>> + Send>>;
type Run = dyn Fn(&Given, Context) -> Result<Running> + Send + Sync;

/// A tool that a model can call.
#[derive(Clone)]
pub struct Tool {
    name: &'static str,
    description: &'static str,
    risk: Risk,
    /// The arguments that a model can give, and those that a program can.
    arguments: Arc<[Field]>,
    strict_arguments: Arc<[Field]>,
    /// The shell whose script `command` is, if that is known.
    shell: Option<Arc<str>>,
    run: Arc<Run>,
    /// Words every error, also one in the arguments. A dialect can set its own.
    pub(crate) word_error: fn(Error) -> ToolResult,
    /// The API that knows this tool already, and the definition that it takes in place of a schema.
    pub(crate) built_in: Option<(Api, Value)>,
}

impl Tool {
    /// It takes the arguments that `run` does. State that a set's tools share goes in its closure.
    pub(crate) fn new<A: Arguments, F: Future<Output = Result<ToolResult>> + Send + 'static>(
        name: &'static str,
        description: &'static str,
        risk: Risk,
        run: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let run: Arc<Run> =
            Arc::new(move |given, context| Ok(Box::pin(run(A::parse(given)?, context))));
        let strict_arguments: Arc<[Field]> = schema::flatten(A::FIELDS).into();
        let arguments = strict_arguments.iter().filter(|it| !it.is_for_hosts).copied().collect();
        Self {
            name,
            description,
            risk,
            arguments,
            strict_arguments,
            shell: None,
            run,
            word_error: ToolResult::from,
            built_in: None,
        }
    }

    /// Its calls are those of this reader.
    pub(crate) fn for_reader(self, reader: u64) -> Self {
        let run = self.run.clone();
        let run: Arc<Run> =
            Arc::new(move |given, context| run(given, Context { reader: Some(reader), ..context }));
        Self { run, ..self }
    }

    pub(crate) fn with_shell(self, shell: &str) -> Self {
        Self { shell: Some(shell.into()), ..self }
    }

    /// The arguments that a model is told about. A call may give the others too.
    #[doc(hidden)]
    pub fn listed_arguments(&self) -> impl Iterator<Item = &Field> {
        self.arguments.iter().filter(|argument| argument.description != UNLISTED)
    }

    /// The arguments that a program is told about.
    #[doc(hidden)]
    pub fn typed_arguments(&self) -> impl Iterator<Item = &Field> {
        self.strict_arguments.iter().filter(|argument| argument.description != UNLISTED)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Its name with `_` for each dot, which MCP clients and model APIs reject.
    pub fn portable_name(&self) -> String {
        self.name.replace('.', "_")
    }

    /// What it does and when to use it, for the model.
    pub fn description(&self) -> &str {
        self.description
    }

    /// The JSON Schema of its arguments: a flat object with one type for each property.
    pub fn schema(&self) -> Map<String, Value> {
        let mut schema = schema::to_json(self.listed_arguments());
        // A dialect that always uses `sh` has other words for its script, and keeps them.
        if let Some(shell) = &self.shell
            && let Some(words) = schema["properties"].pointer_mut("/command/description")
            && words == "Bash script"
        {
            *words = format!("{shell} script").into();
        }
        schema
    }

    /// What a call can do.
    pub fn risk(&self) -> Risk {
        self.risk
    }

    /// Whether it leaves every process as it is. It may still move a job's read cursor.
    pub fn is_read_only(&self) -> bool {
        self.risk == Risk::Low
    }

    /// Calls it with an object of arguments, or with that object's JSON text.
    ///
    /// Gives `None` if the context's token was cancelled. That is the same as dropping the future:
    /// no output is consumed and jobs run on, except one that this very call was starting.
    pub async fn call(&self, arguments: Value, context: &Context) -> Option<ToolResult> {
        match &context.cancel {
            Some(token) if token.is_cancelled() => None,
            Some(token) => token.run_until_cancelled(self.run(arguments, context.clone())).await,
            None => Some(self.run(arguments, context.clone()).await),
        }
    }

    pub(crate) async fn run(&self, arguments: Value, context: Context) -> ToolResult {
        let session = context.session.clone();
        let span = tracing::info_span!(
            "tool", name = self.name, session = %session.name(), labels = ?session.span_labels()
        );
        let given = if context.strict {
            Given::new(self.name, &self.strict_arguments, arguments)
        } else {
            Given::new(self.name, &self.arguments, lenient::respell(&self.arguments, arguments))
        };
        let result = match given.and_then(|given| (self.run)(&given, context)) {
            Ok(running) => running.instrument(span.clone()).await,
            Err(error) => Err(error),
        };
        result.unwrap_or_else(|mut error| {
            error.message = session.redact(error.message);
            tracing::info!(parent: &span, kind = error.kind.as_str(), %error, "the call failed");
            (self.word_error)(error)
        })
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let portable = self.name.bytes().map(|byte| if byte == b'.' { b'_' } else { byte });
        self.name == name || portable.eq(name.bytes())
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}
