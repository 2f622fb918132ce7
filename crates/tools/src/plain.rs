//! The plain text form of a result. It shows every field that it is given.
//!
//! Short fields share the first line, and the job's own text comes last, where it cannot pass for
//! a field.

use std::fmt::Write;

use jobwarden_core::share::ROW_INDENT;
use jobwarden_core::text::inert;
use serde_json::Value;

use crate::fields::Fields;

/// Fields that get a line each, unquoted.
const SENTENCES: [&str; 3] = ["command", "detail", "match"];
/// Fields of a row that hold a line of text.
const LAST_IN_ROW: [&str; 3] = ["command", "last", "line"];
/// Fields of many lines, shown as they are.
const BLOCKS: [&str; 2] = ["output", "screen"];

pub(crate) fn render(fields: &Fields) -> String {
    let block = |name: &str| fields.get(name).and_then(Value::as_str);
    let mut text = String::with_capacity(200 + block("output").map_or(0, str::len));
    let mut lines = String::new();
    for (name, value) in fields.iter().filter(|(name, _)| !BLOCKS.contains(&name.as_str())) {
        match value {
            Value::String(sentence) if SENTENCES.contains(&name.as_str()) => {
                _ = write!(lines, "\n{name}: {}", inert(sentence));
            }
            Value::Array(items) if items.is_empty() => _ = write!(lines, "\n{name}: none"),
            Value::Array(items) if !items[0].is_number() => {
                _ = write!(lines, "\n{name}:");
                items.iter().for_each(|item| push_item(&mut lines, item));
            }
            _ => push_pair(&mut text, name, value),
        }
    }
    text.push_str(if text.is_empty() { lines.trim_start() } else { &lines });
    match (block("output"), block("screen")) {
        (Some(""), None) => text.push_str("\n(no output)"),
        (output, screen) => {
            for (name, block) in
                BLOCKS.into_iter().zip([output.filter(|it| !it.is_empty()), screen])
            {
                block.into_iter().for_each(|block| _ = write!(text, "\n{name}:\n{block}"));
            }
        }
    }
    text
}

/// Adds lines to a result's text. Its first line stays the first, and the job's own text the last.
pub(crate) fn add_lines(text: &mut String, lines: &str) {
    let blocks = BLOCKS.iter().filter_map(|name| text.find(&format!("\n{name}:\n")));
    let at = blocks.min().unwrap_or(text.len());
    text.insert_str(at, &format!("\n{lines}"));
}

fn push_item(text: &mut String, item: &Value) {
    text.push_str("\n-");
    match item {
        Value::Object(fields) => {
            let mut short = fields.iter().filter(|(name, _)| *name != "output").peekable();
            while let Some((name, value)) = short.next() {
                match value {
                    // Nothing follows it on its line, so it needs no quotes.
                    Value::String(last)
                        if LAST_IN_ROW.contains(&&**name) && short.peek().is_none() =>
                    {
                        _ = write!(text, " {name}: {}", inert(last));
                    }
                    _ => push_pair(text, name, value),
                }
            }
            // Indented, the job's own text cannot pass for a row.
            let output = fields.get("output").and_then(Value::as_str).unwrap_or_default();
            output.lines().for_each(|line| _ = write!(text, "\n{ROW_INDENT}{line}"));
        }
        Value::String(sentence) => _ = write!(text, " {}", inert(sentence)),
        other => _ = write!(text, " {other}"),
    }
}

fn push_pair(text: &mut String, name: &str, value: &Value) {
    let is_bare = |c: char| c.is_alphanumeric() || "_-./:+@".contains(c);
    if !text.is_empty() {
        text.push(' ');
    }
    _ = match value {
        Value::String(word) if !word.is_empty() && word.chars().all(is_bare) => {
            write!(text, "{name}={word}")
        }
        _ => write!(text, "{name}={value}"),
    };
}
