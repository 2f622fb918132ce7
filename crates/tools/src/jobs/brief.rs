//! Chooses the fields that the text form shows: all but those that add nothing.
//!
//! A model may get no other form, so what its next call needs always stays. A field that is not
//! named here is shown.

use serde_json::Value;

use super::several;
use crate::fields::Fields;
use crate::{ToolResult, plain};

/// A command that took less than this has no runtime worth telling.
const NOTABLE_RUNTIME_MS: u64 = 10_000;
/// The size that a list aims at, and what each row may take in a longer one.
const LIST_BYTES: usize = 990;
const ROW_BYTES: usize = 82;
/// The bytes of an ended job's command to try, until a list fits. A live job gets twice as many.
const COMMAND_BYTES: [usize; 6] = [1000, 120, 60, 40, 28, 16];
/// With less of a command than this, an ended job's row says only how it ended.
const FULL_ROW_COMMAND_BYTES: usize = 60;

/// The kind of call that a report answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Start,
    /// A wait, a send or a kill.
    Follow,
    /// A read that moves the read cursor.
    ReadNew,
    /// A read that does not, so that only its `cursor` says where to go on.
    LookBack,
}

/// The result of a call that returns output. The text leaves out the `needless` notes.
pub(super) fn report(structured: Fields, call: Call, needless: &[String]) -> ToolResult {
    let mut fields = structured.clone();
    drop_notes(&mut fields, needless);
    shorten_report(&mut fields, call);
    ToolResult { text: plain::render(&fields), structured: structured.into(), is_error: false }
}

/// The result of a call on several jobs.
pub(super) fn reports(structured: Fields, needless: &[String]) -> ToolResult {
    let mut fields = structured.clone();
    several::shorten(&mut fields, |row| shorten_report(row, Call::Follow));
    rows(&mut fields, "finished").for_each(shorten_state);
    drop_notes(&mut fields, needless);
    fields.retain(|name, value| !(name == "reason" && value == "exit"));
    ToolResult { text: plain::render(&fields), structured: structured.into(), is_error: false }
}

fn shorten_report(fields: &mut Fields, call: Call) {
    let structured = &*fields;
    let text = |name: &str| structured.get(name).and_then(Value::as_str).unwrap_or_default();

    let may_grow = is_alive(structured);
    let is_read = matches!(call, Call::ReadNew | Call::LookBack);
    let matched = text("match");
    let hidden = [
        ("name", call == Call::Start),
        ("reason", text("reason") == "exit" || text("status") == "queued"),
        ("waiting_for_input", text("reason") == "input"),
        ("match", text("output").contains(matched) || text("screen").contains(matched)),
        ("output", text("output").is_empty() && !is_read),
        ("from", true),
        ("cursor", !(structured.contains_key("more") || (call == Call::LookBack && may_grow))),
        ("pid", true),
        ("log_path", true),
        // Only a very small result has no marker that says it.
        ("omitted", text("output").contains("omitted: job_read ")),
    ];
    fields.retain(|name, _| !hidden.contains(&(name, true)));

    shorten_state(fields);
    rows(fields, "finished").for_each(shorten_state);
}

/// The result of a list. A job's full record has what its row leaves out.
pub(super) fn listing(structured: Fields) -> ToolResult {
    let count = structured.get("jobs").and_then(Value::as_array).map_or(0, Vec::len);
    let mut text = String::new();
    for command_bytes in COMMAND_BYTES {
        text = plain::render(&shorten_list(structured.clone(), command_bytes));
        if text.len() <= LIST_BYTES.max(count * ROW_BYTES) {
            break;
        }
    }
    ToolResult { text, structured: structured.into(), is_error: false }
}

fn shorten_list(mut list: Fields, command_bytes: usize) -> Fields {
    let directories: Vec<Value> = rows(&mut list, "jobs").map(|row| row["cwd"].clone()).collect();
    let shared = directories.first().filter(|first| directories.iter().all(|cwd| cwd == *first));
    for row in rows(&mut list, "jobs") {
        let is_alive = is_alive(row);
        let is_bare = !is_alive && command_bytes < FULL_ROW_COMMAND_BYTES;
        let was_ended = row["status"] == "killed" || row["status"] == "timed_out";
        let hidden = [
            ("cwd", shared.is_some() || is_bare),
            ("unread_bytes", row["unread_bytes"] == 0),
            ("signal", was_ended),
            ("sandboxed", true),
            ("detail", is_bare),
            ("runtime_ms", is_bare),
        ];
        row.retain(|name, _| !hidden.contains(&(name, true)));
        shorten_state(row);
        if let Some(Value::String(command)) = row.get_mut("command") {
            cut(command, if is_alive { 2 * command_bytes } else { command_bytes });
        }
    }
    list.extend(shared.map(|cwd| ("cwd".to_owned(), cwd.clone())));
    list
}

/// An exit code or a signal with no status means `exited`.
fn shorten_state(job: &mut Fields) {
    let has_exit = job.contains_key("exit_code") || job.contains_key("signal");
    job.retain(|name, value| match name.as_str() {
        "status" => !(has_exit && value == "exited"),
        "runtime_ms" => value.as_u64() >= Some(NOTABLE_RUNTIME_MS),
        _ => true,
    });
}

fn drop_notes(fields: &mut Fields, needless: &[String]) {
    let Some(Value::String(detail)) = fields.get_mut("detail") else { return };
    let kept: Vec<_> =
        detail.split("; ").filter(|note| !needless.iter().any(|it| it == note)).collect();
    *detail = kept.join("; ");
    if detail.is_empty() {
        fields.shift_remove("detail");
    }
}

fn is_alive(job: &Fields) -> bool {
    job["status"] == "running" || job["status"] == "queued" || job.contains_key("leftover")
}

fn rows<'a>(fields: &'a mut Fields, name: &str) -> impl Iterator<Item = &'a mut Fields> + use<'a> {
    let rows = fields.get_mut(name).and_then(Value::as_array_mut);
    rows.into_iter().flatten().filter_map(Value::as_object_mut)
}

pub(super) fn cut(text: &mut String, bytes: usize) {
    if text.len() > bytes + '…'.len_utf8() {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
}
