//! Rewrites the spellings that models use into those that the schema names.
//!
//! Nothing fails here. A value that has no reading stays as it is, for the strict parse to refuse.

use serde_json::{Map, Value};

use crate::schema::{Field, Type};

/// Gemini CLI adds this to every schema, acts on it, and passes it on all the same.
const CLIENTS_OWN: &str = "wait_for_previous";

pub(crate) fn respell(fields: &[Field], arguments: Value) -> Value {
    // Some model APIs hand the arguments over as JSON text.
    let mut arguments = match arguments {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => from_json_text(text),
        Value::Array(items) if items.is_empty() => Value::Null,
        other => other,
    };
    if let Value::Object(given) = &mut arguments {
        given.shift_remove(CLIENTS_OWN);
        for (name, value) in given.iter_mut() {
            if let Some(field) = fields.iter().find(|field| field.name == name) {
                *value = argument(field.kind.when_present(), value.take());
            }
        }
        // A model that fills in every argument sends this 0. From a program it means "once started".
        if let Some(quiet) = given.get_mut("until_quiet_ms")
            && quiet.as_u64() == Some(0)
        {
            *quiet = Value::Null;
        }
    }
    arguments
}

fn argument(kind: Type, value: Value) -> Value {
    let is_free_text = matches!(kind, Type::Text | Type::Script | Type::Path | Type::Job);
    match (kind, value) {
        (_, Value::Null) => Value::Null,
        (_, Value::Array(items)) if items.is_empty() => Value::Null,
        (_, Value::String(text)) if text.is_empty() => Value::Null,
        (_, Value::String(text)) if text == "null" && !is_free_text => Value::Null,
        (Type::Text | Type::Word | Type::Job, value) => text(value),
        (Type::Choice(_), Value::String(word)) => word.trim().to_ascii_lowercase().into(),
        (Type::Number | Type::Count, value) => number(&value).map_or(value, Value::from),
        (Type::Flag, value) => flag(&value).map_or(value, Value::from),
        (Type::List(_), value) => list(value, &['[']),
        (Type::Variables, value) => list(value, &['[', '{']),
        (_, value) => value,
    }
}

fn from_json_text(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

fn text(value: Value) -> Value {
    match value {
        Value::Bool(flag) => flag.to_string().into(),
        // An API that has only floats turns job 3 into 3.0, which this prints as 3.
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.abs() < 1e15 => float.to_string().into(),
            _ => number.to_string().into(),
        },
        other => other,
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
        Value::String(text) if text.trim().eq_ignore_ascii_case("true") => Some(true),
        Value::String(text) if text.trim().eq_ignore_ascii_case("false") => Some(false),
        _ => number(value).filter(|number| *number <= 1).map(|number| number == 1),
    }
}

/// A string that begins with one of `openers` may be JSON text.
fn list(value: Value, openers: &[char]) -> Value {
    let value = match value {
        Value::String(text) if text.trim_start().starts_with(openers) => from_json_text(text),
        other => other,
    };
    match value {
        Value::Array(items) => items.into_iter().map(text).collect(),
        Value::Object(variables) => {
            let variables = variables.into_iter().map(|(name, value)| (name, text(value)));
            variables.collect::<Map<_, _>>().into()
        }
        lone => vec![text(lone)].into(),
    }
}
