//! Edits TOML and keeps its comments, order and layout.

use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Document, DocumentMut, Item, TableLike};

use super::entry::{Entry, SERVER};

pub fn parse(text: &str) -> Result<Value, String> {
    toml_edit::de::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let before = &text[..text.floor_char_boundary(start)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{} on line {line} column {column}", error.message())
    })
}

/// Touches only the fields in which `new` differs from `old`.
pub fn set(text: &str, key: &str, old: &Entry, new: &Entry) -> Result<String, String> {
    let mut document = tree(text)?;
    let servers = document.get(key);
    if servers.is_none_or(|servers| servers.is_table() && servers.get(SERVER).is_none()) {
        // The library would put a new table above the comments that end the file, and so part them
        // from their own table.
        let gap = if text.is_empty() { "" } else { "\n" };
        document = tree(&format!("{}{gap}[{key}.{SERVER}]\n", tree(text)?))?;
    }
    let table = document[key][SERVER].or_insert(toml_edit::value(toml_edit::InlineTable::new()));
    if let Some(table) = table.as_table_like_mut() {
        for name in old.0.keys().filter(|&name| !new.0.contains_key(name)) {
            table.remove(name);
        }
    }
    for (name, value) in new.0.iter().filter(|&(name, value)| old.0.get(name) != Some(value)) {
        let mut value = on_one_line(value)?;
        if let Some(old) = table.get(name).and_then(Item::as_value) {
            *value.decor_mut() = old.decor().clone();
        }
        table[name] = Item::Value(value);
    }
    Ok(with_line_ends_of(text, &document.to_string()))
}

pub fn remove(text: &str, key: &str) -> Result<String, String> {
    let mut document = tree(text)?;
    let Some(servers) = document.get_mut(key).and_then(Item::as_table_like_mut) else {
        return Ok(text.into());
    };
    let edited = if empty_if_it_has_a_header(servers) {
        without_header(&document.to_string(), key)?
    } else {
        servers.remove(SERVER);
        document.to_string()
    };
    Ok(with_line_ends_of(text, &edited))
}

fn empty_if_it_has_a_header(servers: &mut dyn TableLike) -> bool {
    match servers.get_mut(SERVER) {
        Some(Item::Table(table)) if !table.is_dotted() && !table.is_implicit() => {
            table.clear();
            true
        }
        _ => false,
    }
}

/// Removing a table through the library would take the comments above it, which may be another's.
fn without_header(text: &str, key: &str) -> Result<String, String> {
    let document = Document::parse(text).map_err(|error| error.message().to_owned())?;
    let header = document[key][SERVER].span().ok_or("the entry has no header")?;
    let before = text[..header.start].trim_end_matches([' ', '\t']);
    let before = if before.ends_with("\n\n") { &before[..before.len() - 1] } else { before };
    let after = text[header.end..].split_once('\n').map_or("", |(_, rest)| rest);
    Ok(format!("{before}{after}"))
}

/// A line break inside a string would change with the file's line ends. JSON's escapes are TOML's.
fn on_one_line(value: &Value) -> Result<toml_edit::Value, String> {
    let written = value.serialize(ValueSerializer::new()).map_err(|error| error.to_string())?;
    if !written.to_string().contains('\n') {
        return Ok(written);
    }
    let escaped = value.to_string().replace('\u{7f}', "\\u007f");
    escaped.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())
}

fn tree(text: &str) -> Result<DocumentMut, String> {
    text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())
}

/// The library writes every line's end as LF.
fn with_line_ends_of(original: &str, edited: &str) -> String {
    if original.matches("\r\n").count() * 2 > original.matches('\n').count() {
        edited.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edited.into()
    }
}
