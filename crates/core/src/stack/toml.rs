//! A `jobwarden.toml`: a table `[jobs.NAME]` for each job, whose keys are arguments of `job_start`.

use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use toml_edit::{Document, Item, Key, TableLike, Value};

use super::Entry;
use crate::terminal::Size;
use crate::text::Pattern;
use crate::{Command, Error, ErrorKind, JobSpec, Result, UserFile};

/// A job while its keys are read. These may come in any order.
#[derive(Default)]
struct Draft {
    spec: JobSpec,
    commands: Vec<Command>,
    pty: bool,
    cols: Option<u64>,
    rows: Option<u64>,
}

/// Declares the keys. A row is `key => what it does with the value`.
macro_rules! keys {
    (|$job:ident, $value:ident| $($key:ident => $apply:expr,)*) => {
        /// The keys that a job's table may have.
        pub const KEYS: &[&str] = &[$(stringify!($key),)*];

        fn set($job: &mut Draft, key: &str, $value: &Item) -> Result<()> {
            match key {
                $(stringify!($key) => $apply,)*
                _ => return Err(invalid(format!("there is no such key; a job takes {}", KEYS.join(", ")))),
            }
            Ok(())
        }
    };
}

// As in a call, 0 leaves a size, a limit on memory or a port unset.
keys! { |job, value|
    command => job.commands.push(Command::Shell(text(value)?)),
    argv => job.commands.push(Command::Argv(list(value)?)),
    cwd => job.spec.cwd = Some(text(value)?.into()),
    env => job.spec.env = variables(value)?,
    env_file => job.spec.env_file = Some(text(value)?.into()),
    fresh => job.spec.fresh = flag(value)?,
    port => job.spec.port = flag(value)?,
    heavy => job.spec.heavy = flag(value)?,
    after => job.spec.after = list(value)?,
    restart => job.spec.restart = number(value)?.try_into().unwrap_or(u32::MAX),
    alert => job.spec.alert = Some(pattern(value)?),
    until => job.spec.ready.until = Some(pattern(value)?),
    until_port => job.spec.ready.until_port = count(value)?.map(port).transpose()?,
    until_quiet_ms => job.spec.ready.until_quiet = Some(millis(value)?),
    until_ok => job.spec.ready.until_ok = Some(script(value)?),
    stdin => job.spec.stdin = flag(value)?,
    split => job.spec.split = flag(value)?,
    pty => job.pty = flag(value)?,
    cols => job.cols = count(value)?,
    rows => job.rows = count(value)?,
    encoding => job.spec.encoding = Some(text(value)?.parse()?),
    timeout_ms => job.spec.timeout = Some(millis(value)?),
    grace_ms => job.spec.grace = millis(value)?,
    max_memory_mb => job.spec.max_memory = count(value)?.map(|mib| mib.saturating_mul(1 << 20)),
    release => job.spec.release = flag(value)?,
    unsandboxed => job.spec.unsandboxed = flag(value)?,
    description => _ = job.spec.labels.insert("description".into(), text(value)?),
}

pub(super) fn parse(file: &UserFile) -> Result<Vec<Entry>> {
    let lines = Lines(memchr::memchr_iter(b'\n', file.text.as_bytes()).collect());
    let document = Document::parse(file.text.as_str()).map_err(|error| {
        let why = format!("this is not valid TOML: {}", error.message().trim().replace('\n', "; "));
        file.error_at(lines.at(error.span()), why)
    })?;
    let mut entries = Vec::new();
    for (key, jobs, line) in lines.items(document.as_table()) {
        let Some(jobs) = jobs.as_table_like().filter(|_| key == "jobs") else {
            let why = format!("{key:.60} is not a table of jobs: begin each job with [jobs.NAME]");
            return Err(file.error_at(line, why));
        };
        for (name, table, line) in lines.items(jobs) {
            let Some(table) = table.as_table_like() else {
                let why = format!("{name:.60} is not a table: begin each job with [jobs.NAME]");
                return Err(file.error_at(line, why));
            };
            let (mut job, mut after_line) = (Draft::default(), line);
            for (key, value, line) in lines.items(table) {
                set(&mut job, key, value)
                    .map_err(|error| file.error_at(line, format!("{key:.60}: {error}")))?;
                if key == "after" {
                    after_line = line;
                }
            }
            let spec = job
                .finish()
                .map_err(|error| file.error_at(line, format!("the job {name:.130}: {error}")))?;
            entries.push(Entry { name: name.into(), spec, line, after_line });
        }
    }
    Ok(entries)
}

impl Draft {
    fn finish(mut self) -> Result<JobSpec> {
        let command = self.commands.pop().ok_or_else(|| invalid("command or argv is required"))?;
        if !self.commands.is_empty() {
            return Err(invalid("give command or argv, not both"));
        }
        let usual = Size::default();
        let size = Size::new(
            self.cols.unwrap_or(usual.cols().into()),
            self.rows.unwrap_or(usual.rows().into()),
        )?;
        Ok(JobSpec { command, pty: self.pty.then_some(size), ..self.spec })
    }
}

/// The offset of each line's end in the file.
struct Lines(Vec<usize>);

impl Lines {
    /// The number of the line on which this part of the file begins.
    fn at(&self, span: Option<Range<usize>>) -> usize {
        let start = span.map_or(0, |span| span.start);
        self.0.partition_point(|end| *end < start) + 1
    }

    /// Each key of a table, with its value and its line.
    fn items<'a>(
        &self,
        table: &'a dyn TableLike,
    ) -> impl Iterator<Item = (&'a str, &'a Item, usize)> {
        table
            .iter()
            .map(move |(key, item)| (key, item, self.at(table.key(key).and_then(Key::span))))
    }
}

fn text(value: &Item) -> Result<String> {
    value.as_str().map(str::to_owned).ok_or_else(|| invalid("it must be a string, in quotes"))
}

fn script(value: &Item) -> Result<String> {
    let script = text(value)?;
    JobSpec::shell(&script).validate().map(|()| script)
}

fn pattern(value: &Item) -> Result<String> {
    let source = text(value)?;
    Pattern::new(&source).map(|_| source)
}

fn flag(value: &Item) -> Result<bool> {
    value.as_bool().ok_or_else(|| invalid("it must be true or false, with no quotes"))
}

fn number(value: &Item) -> Result<u64> {
    let number = value.as_integer().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| invalid("it must be a whole number, 0 or more, with no quotes"))
}

fn count(value: &Item) -> Result<Option<u64>> {
    Ok(Some(number(value)?).filter(|number| *number > 0))
}

fn millis(value: &Item) -> Result<Duration> {
    number(value).map(Duration::from_millis)
}

fn port(number: u64) -> Result<u16> {
    number.try_into().map_err(|_| invalid(format!("it must be 1 to 65535, not {number}")))
}

fn list<T: From<String>>(value: &Item) -> Result<Vec<T>> {
    let item = |item: &Value| Some(item.as_str()?.to_owned().into());
    let items = value.as_array().and_then(|items| items.iter().map(item).collect());
    items.ok_or_else(|| invalid(r#"it must be a list of strings, such as ["a", "b"]"#))
}

/// A table of names and values, or a list of `NAME=value`.
fn variables(value: &Item) -> Result<Vec<(OsString, OsString)>> {
    let of_table = |(name, value): (&str, &Item)| {
        let value = match value.as_value()? {
            Value::String(text) => text.value().clone(),
            Value::Integer(number) => number.value().to_string(),
            Value::Boolean(flag) => flag.value().to_string(),
            _ => return None,
        };
        Some((name.into(), value.into()))
    };
    let of_list = |variable: &Value| {
        let (name, value) = variable.as_str()?.split_once('=')?;
        Some((name.into(), value.into()))
    };
    let variables = match value.as_table_like() {
        Some(table) => table.iter().map(of_table).collect(),
        None => value.as_array().and_then(|items| items.iter().map(of_list).collect()),
    };
    variables.ok_or_else(|| {
        invalid(r#"it must be a table such as { NAME = "value" }, or a list of "NAME=value""#)
    })
}

fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::InvalidArgument.error(message)
}
