//! Describes the structs of arguments and results, for JSON Schema and for the packages' types.

use serde_json::{Map, Value, json};

pub use crate::results::{EVENTS, RESULTS};

/// What an argument or a field of a result holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "the packages' generator must handle each")]
pub enum Type {
    /// Free text.
    Text,
    Script,
    Path,
    /// A job's id or name.
    Job,
    /// A word of a large vocabulary, such as a signal's name.
    Word,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A word of the enum of this name in `jobwarden-core`.
    Enum(&'static str),
    /// A whole number.
    Number,
    /// A whole number for which 0 is the same as absent.
    Count,
    Flag,
    /// Texts by name.
    Map,
    /// A list of `NAME=value`, or an object in which null removes a variable.
    Variables,
    /// Text, or an object with `base64`.
    Bytes,
    /// An object with the arguments of one job of a batch.
    Spec,
    List(&'static Type),
    Maybe(&'static Type),
    Record(&'static Record),
    /// Fields that several structs share. In JSON they stand in place of the group.
    Group(&'static [Field]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    pub name: &'static str,
    pub kind: Type,
    pub description: &'static str,
    /// Whether only a program's strict call takes this argument.
    pub is_for_hosts: bool,
}

/// An object that the server sends.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    pub name: &'static str,
    pub description: &'static str,
    pub fields: &'static [Field],
}

/// The description of an argument that is taken, and that no model is told about.
pub(crate) const UNLISTED: &str = "";

/// A number for which 0 is the same as absent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Count(pub u64);

impl Count {
    pub fn get(self) -> Option<u64> {
        (self.0 > 0).then_some(self.0)
    }

    pub fn size(self) -> Option<usize> {
        self.get().map(|number| number.try_into().unwrap_or(usize::MAX))
    }
}

impl Type {
    /// What an argument is read as when it is left out. `None` if it is required.
    pub(crate) fn when_absent(self) -> Option<Value> {
        match self {
            Self::Maybe(_) => Some(Value::Null),
            Self::Count => Some(0.into()),
            Self::Flag => Some(false.into()),
            Self::List(_) | Self::Variables => Some(json!([])),
            _ => None,
        }
    }

    /// The type of a value that is there.
    pub fn when_present(self) -> Self {
        if let Self::Maybe(kind) = self { *kind } else { self }
    }
}

impl Field {
    /// `name` is that of a struct's field.
    pub const fn new(name: &'static str, kind: Type, description: &'static str) -> Self {
        Self { name: unraw(name), kind, description, is_for_hosts: false }
    }

    pub(crate) const fn group(members: &'static [Self]) -> Self {
        Self::new("", Type::Group(members), "")
    }
}

/// A field that is named like a keyword, such as `r#match`, has no `r#` in JSON.
pub(crate) const fn unraw(name: &str) -> &str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}

/// These fields, with each group's own in its place.
pub fn flatten(fields: &[Field]) -> Vec<Field> {
    let members = |field: &Field| match field.kind {
        Type::Group(members) => {
            let mut members = flatten(members);
            members.iter_mut().for_each(|it| it.is_for_hosts |= field.is_for_hosts);
            members
        }
        _ => vec![*field],
    };
    fields.iter().flat_map(members).collect()
}

/// The JSON Schema of these arguments, in only the keywords that every client and model API takes.
pub(crate) fn to_json<'a>(arguments: impl Iterator<Item = &'a Field>) -> Map<String, Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for argument in arguments {
        let mut property = match argument.kind.when_present() {
            Type::Choice(words) => json!({"type": "string", "enum": words}),
            Type::Number | Type::Count => json!({"type": "integer"}),
            Type::Flag => json!({"type": "boolean"}),
            Type::List(_) | Type::Variables => {
                json!({"type": "array", "items": {"type": "string"}})
            }
            _ => json!({"type": "string"}),
        };
        property["description"] = argument.description.into();
        properties.insert(argument.name.to_owned(), property);
        required.extend(argument.kind.when_absent().is_none().then_some(argument.name));
    }
    let mut schema = Map::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}
