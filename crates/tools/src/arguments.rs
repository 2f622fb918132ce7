//! Reads arguments as models send them.

use std::str::FromStr;
use std::time::Duration;

use jobwarden_core::{Error, ErrorKind, Result};
use serde_json::{Map, Value};

use crate::schema::{Kind, Parameter, Schema};

/// How much of a refused name or value an error repeats.
const QUOTED_CHARS: usize = 60;
/// Gemini CLI adds this to every schema, acts on it, and passes it on all the same.
const CLIENTS_OWN: &str = "wait_for_previous";

/// A call's arguments, checked against its schema. Each getter takes its value out, and gives
/// `None`, `false` or an empty list for one that is absent.
#[derive(Debug)]
pub(crate) struct Arguments(Vec<(&'static str, Given)>);

#[derive(Debug)]
enum Given {
    Text(String),
    Number(u64),
    Flag(bool),
    List(Vec<String>),
}

impl Arguments {
    pub fn read(tool: &str, schema: &Schema, arguments: Value) -> Result<Self> {
        let refuse = |fault: String| {
            let names: Vec<_> = schema.listed().map(|each| each.name).collect();
            let valid = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
            invalid(format!("{fault}; {tool} takes {valid}"))
        };
        let mut given = Vec::new();
        for (name, value) in object(arguments).map_err(refuse)? {
            if name == CLIENTS_OWN {
                continue;
            }
            let Some(parameter) = schema.parameters().iter().find(|each| each.name == name) else {
                return Err(refuse(format!("{} is not an argument", quoted(&name))));
            };
            let value = convert(parameter.kind, value)
                .map_err(|found| refuse(format!("{}, not {found}", expectation(parameter))))?;
            given.extend(value.map(|value| (parameter.name, value)));
        }
        let arguments = Self(given);
        match schema.parameters().iter().find(|each| each.required && !arguments.has(each.name)) {
            Some(missing) => Err(refuse(format!("{} is required", missing.name))),
            None => Ok(arguments),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| *own == name)
    }

    fn take(&mut self, name: &str) -> Option<Given> {
        let at = self.0.iter().position(|(own, _)| *own == name)?;
        Some(self.0.swap_remove(at).1)
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        if let Given::Text(text) = self.take(name)? { Some(text) } else { None }
    }

    /// A text that this call cannot do without.
    pub fn needed(&mut self, name: &str) -> Result<String> {
        self.text(name).ok_or_else(|| invalid(format!("{name} is required")))
    }

    pub fn parsed<T: FromStr<Err = Error>>(&mut self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|error| about(name, error))).transpose()
    }

    pub fn number(&mut self, name: &str) -> Option<u64> {
        if let Given::Number(number) = self.take(name)? { Some(number) } else { None }
    }

    pub fn size(&mut self, name: &str) -> Option<usize> {
        self.number(name).map(|number| number.try_into().unwrap_or(usize::MAX))
    }

    pub fn millis(&mut self, name: &str) -> Option<Duration> {
        self.number(name).map(Duration::from_millis)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        matches!(self.take(name), Some(Given::Flag(true)))
    }

    pub fn list(&mut self, name: &str) -> Vec<String> {
        if let Some(Given::List(list)) = self.take(name) { list } else { Vec::new() }
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::InvalidArgument.error(message)
}

/// Names the argument that an error is about.
pub(crate) fn about(name: &str, error: Error) -> Error {
    error.kind.error(format!("{name}: {}", error.message))
}

/// The start of a text, in quotes and on one line.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Some model APIs hand the arguments over as JSON text.
fn object(arguments: Value) -> Result<Map<String, Value>, String> {
    let arguments = match arguments {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|cause| format!("the arguments are not a JSON object ({cause})"))?,
        other => other,
    };
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Map::new()),
        Value::Array(items) if items.is_empty() => Ok(Map::new()),
        other => Err(format!("the arguments must be an object, not {}", describe(&other))),
    }
}

/// Fails with a description of what it found.
fn convert(kind: Kind, value: Value) -> Result<Option<Given>, String> {
    if is_absent(kind, &value) {
        return Ok(None);
    }
    let given = match (kind, value) {
        (Kind::Script, Value::String(text)) => Given::Text(text),
        (Kind::Script, other) => return Err(describe(&other)),
        (Kind::Text | Kind::Word, value) => Given::Text(text(value)?),
        (Kind::Choice(words), value) => {
            let text = text(value)?;
            let word = words.iter().find(|word| word.eq_ignore_ascii_case(text.trim()));
            Given::Text((*word.ok_or_else(|| quoted(&text))?).to_owned())
        }
        (Kind::Number | Kind::Positive, value) => match number(&value) {
            Some(0) if kind == Kind::Positive => return Ok(None),
            number => Given::Number(number.ok_or_else(|| describe(&value))?),
        },
        (Kind::Flag, value) => Given::Flag(flag(&value).ok_or_else(|| describe(&value))?),
        (Kind::List | Kind::Variables, value) => match list(kind, value)? {
            list if list.is_empty() => return Ok(None),
            list => Given::List(list),
        },
    };
    Ok(Some(given))
}

fn is_absent(kind: Kind, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::String(text) => {
            text.is_empty() || (text == "null" && !matches!(kind, Kind::Text | Kind::Script))
        }
        _ => false,
    }
}

fn text(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        // An API that has only floats turns job 3 into 3.0, which this prints as 3.
        Value::Number(number) => Ok(match number.as_f64() {
            Some(float) if number.is_f64() && float.abs() < 1e15 => float.to_string(),
            _ => number.to_string(),
        }),
        other => Err(describe(&other)),
    }
}

fn number(value: &Value) -> Option<u64> {
    let whole = |float: f64| (float >= 0.0 && float.fract() == 0.0).then_some(float as u64);
    match value {
        Value::Number(number) => number.as_u64().or_else(|| whole(number.as_f64()?)),
        Value::String(text) => {
            text.trim().parse().ok().or_else(|| whole(text.trim().parse().ok()?))
        }
        _ => None,
    }
}

fn flag(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) if text.trim().eq_ignore_ascii_case("true") => Some(true),
        Value::String(text) if text.trim().eq_ignore_ascii_case("false") => Some(false),
        _ => number(value).filter(|number| *number <= 1).map(|number| number == 1),
    }
}

fn list(kind: Kind, value: Value) -> Result<Vec<String>, String> {
    let openers: &[char] = if kind == Kind::Variables { &['[', '{'] } else { &['['] };
    let value = match value {
        Value::String(text) if text.trim_start().starts_with(openers) => {
            serde_json::from_str(&text).unwrap_or(Value::String(text))
        }
        other => other,
    };
    match value {
        Value::Array(items) => items
            .into_iter()
            .map(|item| text(item).map_err(|found| format!("a list that holds {found}")))
            .collect(),
        Value::Object(variables) if kind == Kind::Variables => {
            variables.into_iter().filter(|(_, value)| !value.is_null()).map(variable).collect()
        }
        lone => Ok(vec![text(lone)?]),
    }
}

fn variable((name, value): (String, Value)) -> Result<String, String> {
    if name.contains('=') {
        return Err(format!("an object with the name {}", quoted(&name)));
    }
    let value = text(value).map_err(|found| format!("an object that holds {found}"))?;
    Ok(format!("{name}={value}"))
}

fn expectation(parameter: &Parameter) -> String {
    let expected = match parameter.kind {
        Kind::Text | Kind::Script | Kind::Word => "a string",
        Kind::Choice(words) => &format!("one of {}", words.join(", ")),
        Kind::Number | Kind::Positive => "a whole number, 0 or more",
        Kind::Flag => "true or false",
        Kind::List => "a list of strings",
        Kind::Variables => "a list of NAME=value",
    };
    format!("{} must be {expected}", parameter.name)
}

fn describe(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    }
}
