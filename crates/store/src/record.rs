//! A job's record: who owns it, how to find its processes, and how it ended.
//!
//! The file is a list of frames, of which the last whole one counts. A frame holds a bincode body,
//! whose fields are positional and never change, and then [named fields](crate::named_fields).

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use chrono::DateTime;
use jobwarden_core::terminal::{Highlight, Screen, Size};
use jobwarden_core::{Containment, ErrorKind, Exit, JobId, JobInfo, Result, Status};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::disk::{self, fault};
use crate::job_files::JobFiles;
use crate::named_fields;

/// `JWR`, then the version of the frame.
const MAGIC: [u8; 4] = *b"JWR\x01";
/// The magic, the length and the checksum.
const HEADER_BYTES: usize = 12;
const MOST_BYTES: usize = 16 << 20;

/// Enough to find a job's processes after its host has died, and no stranger's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// Its host: the boot, namespaces and home in which that ran, its pid and its start time.
    pub boot: u128,
    /// Its tag.
    pub tag: u64,
    /// The earliest and the latest start time of its command, in the kernel's ticks since boot.
    pub born: (u64, u64),
}

/// All that is kept of a job, beside its log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The job.
    pub info: JobInfo,
    /// Its processes, while it may have any.
    pub trace: Option<Trace>,
    /// A terminal job's last screen.
    pub screen: Option<Screen>,
}

impl Record {
    /// Adds this state to the job's record.
    pub fn append(&self, files: &JobFiles) -> io::Result<()> {
        disk::open_with(&files.record(), OpenOptions::new().append(true))?.write_all(&self.frame()?)
    }

    /// Makes this state the job's whole record.
    pub fn replace(&self, files: &JobFiles) -> io::Result<()> {
        let draft = files.draft();
        disk::create(&draft)?.write_all(&self.frame()?)?;
        crate::platform::replace(&draft, &files.record())
    }

    /// Reads a job's record. `None` if it has none.
    pub fn load(files: &JobFiles) -> Result<Option<Self>> {
        let path = files.record();
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(fault(&path, &error)),
        };
        if bytes.is_empty() {
            return Err(ErrorKind::Storage.error(format!(
                "the record {} is empty, as a full disk leaves it, or damaged; any output that was \
                 saved is in {}",
                path.display(),
                files.log().display()
            )));
        }
        // Searching from the end lets a whole frame count even after a damaged one.
        let last = memchr::memmem::rfind_iter(&bytes, &MAGIC).find_map(|at| {
            let content = unframe(&bytes[at..])?;
            Some((Self::decode(content, files)?, at + HEADER_BYTES + content.len() < bytes.len()))
        });
        let (mut record, torn) = last.ok_or_else(|| {
            ErrorKind::Storage.error(format!(
                "the record {} is damaged; the job's output is still in {}",
                path.display(),
                files.log().display()
            ))
        })?;
        if torn {
            record.info.detail = Some("the end of its record is damaged".into());
        }
        Ok(Some(record))
    }

    fn frame(&self) -> io::Result<Vec<u8>> {
        let body = Body::from(self);
        let mut content = bincode::serde::encode_to_vec(&body, bincode::config::standard())
            .map_err(io::Error::other)?;
        if let Some(Self { info: in_body, .. }) = body.into_record(self.info.log_path.clone()) {
            content.extend(named_fields::encode(&lasting_part(&self.info, &in_body), &in_body)?);
        }
        let (length, sum) = (content.len() as u32, crc32fast::hash(&content));
        Ok([&MAGIC, &length.to_le_bytes(), &sum.to_le_bytes(), &content[..]].concat())
    }

    fn decode(content: &[u8], files: &JobFiles) -> Option<Self> {
        let config = bincode::config::standard().with_limit::<MOST_BYTES>();
        let (body, length): (Body, usize) =
            bincode::serde::decode_from_slice(content, config).ok()?;
        let record = body.into_record(files.log())?;
        Some(Self { info: named_fields::decode(&content[length..], record.info), ..record })
    }
}

/// What follows the header of the frame that `bytes` start with, if that frame is whole.
fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(u32::from_le_bytes(bytes.get(at..at + 4)?.try_into().ok()?));
    let content = bytes.get(HEADER_BYTES..)?.get(..word(4)? as usize)?;
    (crc32fast::hash(content) == word(8)?).then_some(content)
}

/// The job without what is not worth storing: what holds only for a moment, the read cursor, which
/// the index keeps, and the nanoseconds of its times.
fn lasting_part(job: &JobInfo, in_body: &JobInfo) -> JobInfo {
    let mut job = job.clone();
    job.waiting_for_input = false;
    job.usage = None;
    job.read_cursor = in_body.read_cursor;
    job.started_at = in_body.started_at;
    job.ended_at = in_body.ended_at;
    job
}

/// A frame's body. Never change it: a new field of `JobInfo` goes among the named fields by itself.
#[derive(Serialize, Deserialize)]
struct Body {
    id: u64,
    uuid: u128,
    session: String,
    name: Option<String>,
    command: String,
    cwd: OsString,
    labels: BTreeMap<String, String>,
    split: bool,
    pty: bool,
    interactive: bool,
    status: Status,
    exit: Option<Exit>,
    detail: Option<String>,
    kill_reason: Option<String>,
    pid: Option<u32>,
    started_us: i64,
    ended_us: Option<i64>,
    runtime: Duration,
    bytes: u64,
    stderr_bytes: u64,
    log_error: Option<String>,
    leftover: u32,
    containment: Containment,
    cpu: Duration,
    trace: Option<Trace>,
    screen: Option<StoredScreen>,
}

#[derive(Serialize, Deserialize)]
struct StoredScreen {
    text: String,
    size: (u16, u16),
    cursor: Option<(u16, u16)>,
    highlighted: Vec<(u16, String)>,
    full_screen: bool,
}

impl From<&Record> for Body {
    fn from(record: &Record) -> Self {
        let info = record.info.clone();
        Self {
            id: info.id.number(),
            uuid: info.uuid.as_u128(),
            session: info.session.to_string(),
            name: info.name,
            command: info.command,
            cwd: info.cwd.into(),
            labels: info.labels,
            split: info.split,
            pty: info.pty,
            interactive: info.interactive,
            status: info.status,
            exit: info.exit,
            detail: info.detail,
            kill_reason: info.kill_reason,
            pid: info.pid,
            started_us: info.started_at.timestamp_micros(),
            ended_us: info.ended_at.map(|time| time.timestamp_micros()),
            runtime: info.runtime,
            bytes: info.bytes,
            stderr_bytes: info.stderr_bytes,
            log_error: info.log_error,
            leftover: info.leftover,
            containment: info.containment,
            cpu: info.cpu,
            trace: record.trace.clone(),
            screen: record.screen.clone().map(|screen| StoredScreen {
                text: screen.text,
                size: (screen.size.cols(), screen.size.rows()),
                cursor: screen.cursor,
                highlighted: screen
                    .highlighted
                    .into_iter()
                    .map(|run| (run.row, run.text))
                    .collect(),
                full_screen: screen.full_screen,
            }),
        }
    }
}

impl Body {
    fn into_record(self, log_path: PathBuf) -> Option<Record> {
        let (id, uuid) = (JobId::new(self.id), Uuid::from_u128(self.uuid));
        let started_at = DateTime::from_timestamp_micros(self.started_us)?;
        let mut info = JobInfo::new(id, uuid, self.session.try_into().ok()?, started_at);
        info.name = self.name;
        info.command = self.command;
        info.cwd = self.cwd.into();
        info.labels = self.labels;
        info.split = self.split;
        info.pty = self.pty;
        info.interactive = self.interactive;
        info.status = self.status;
        info.exit = self.exit;
        info.detail = self.detail;
        info.kill_reason = self.kill_reason;
        info.pid = self.pid;
        info.ended_at = self.ended_us.and_then(DateTime::from_timestamp_micros);
        info.runtime = self.runtime;
        info.bytes = self.bytes;
        info.stderr_bytes = self.stderr_bytes;
        info.log_path = log_path;
        info.log_error = self.log_error;
        info.leftover = self.leftover;
        info.containment = self.containment;
        info.cpu = self.cpu;
        let screen = self.screen.and_then(|screen| {
            let size = Size::new(screen.size.0.into(), screen.size.1.into()).ok()?;
            let runs = screen.highlighted.into_iter().map(|(row, text)| Highlight::new(row, text));
            Some(Screen::new(screen.text, size, screen.cursor, runs.collect(), screen.full_screen))
        });
        Some(Record { info, trace: self.trace, screen })
    }
}
