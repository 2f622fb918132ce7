//! Parses a call's arguments, strictly, into the struct that its tool declares with [`arguments!`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jobwarden_core::terminal::Key;
use jobwarden_core::{Cursor, Encoding, EnvPolicy, Error, ErrorKind, JobRef, Result, Signal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::schema::{Count, Field, Type, UNLISTED};

/// How much of a refused name or value an error repeats.
const QUOTED_CHARS: usize = 60;

/// Declares the struct of a tool's arguments, from which its schema and its parser both follow.
///
/// A row is `name: Type => "description"`, in the order of the schema. An `Option`, a `bool`, a
/// list or a [`Count`] may be left out of a call, and any other type is required. A row with no
/// description is a group: another such struct, whose arguments stand in its place.
macro_rules! arguments {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident { $($field:ident: $type:ty $(=> $description:expr)?,)* }
    )*) => {$(
        $(#[$meta])*
        $vis struct $name { $($vis $field: $type,)* }

        impl $crate::arguments::Arguments for $name {
            const FIELDS: &[$crate::schema::Field] =
                &[$($crate::arguments::arguments!(@describe $field: $type $(, $description)?),)*];

            fn parse(_given: &$crate::arguments::Given) -> jobwarden_core::Result<Self> {
                Ok(Self {
                    $($field: $crate::arguments::arguments!(@parse _given $field $($description)?),)*
                })
            }
        }
    )*};
    (@describe $field:ident: $type:ty, $description:expr) => {
        $crate::schema::Field::new(
            stringify!($field), <$type as $crate::arguments::Argument>::TYPE, $description,
        )
    };
    (@describe $field:ident: $type:ty) => {
        $crate::schema::Field::group(<$type as $crate::arguments::Arguments>::FIELDS)
    };
    (@parse $given:ident $field:ident $description:expr) => { $given.parse(stringify!($field))? };
    (@parse $given:ident $field:ident) => { $crate::arguments::Arguments::parse($given)? };
}
pub(crate) use arguments;

/// A struct of arguments.
pub(crate) trait Arguments: Sized {
    const FIELDS: &[Field];

    fn parse(given: &Given) -> Result<Self>;
}

/// A group of arguments that only a program's strict call takes. No model can give them.
pub(crate) struct ForHosts<T>(pub T);

impl<T: Arguments> Arguments for ForHosts<T> {
    const FIELDS: &[Field] = &[Field { is_for_hosts: true, ..Field::group(T::FIELDS) }];

    fn parse(given: &Given) -> Result<Self> {
        T::parse(given).map(Self)
    }
}

/// The type of one argument.
pub(crate) trait Argument: Sized {
    const TYPE: Type;
    /// What it is written as.
    type Json: DeserializeOwned;

    fn from_json(json: Self::Json) -> Result<Self>;
}

/// Implements [`Argument`]. A row is `RustType: SchemaType, |json: JsonType| conversion;`.
macro_rules! argument_types {
    ($($type:ty: $kind:expr, |$json:ident: $written:ty| $convert:expr;)*) => {$(
        impl $crate::arguments::Argument for $type {
            const TYPE: $crate::schema::Type = $kind;
            type Json = $written;

            fn from_json($json: $written) -> jobwarden_core::Result<Self> {
                $convert
            }
        }
    )*};
}
pub(crate) use argument_types;

/// A script. Unlike free text, a model cannot give it as a number or a boolean.
pub(crate) struct Script(pub String);

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum WrittenVariables {
    List(Vec<String>),
    Object(BTreeMap<String, Option<String>>),
}

/// What a call does to a job's environment.
#[derive(Default)]
pub(crate) struct Variables {
    pub set: Vec<(OsString, OsString)>,
    pub removed: Vec<OsString>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum WrittenBytes {
    Text(String),
    Encoded { base64: String },
}

/// Input, which need not be text.
pub(crate) struct Bytes(pub Vec<u8>);

/// The arguments of one job of a batch, as they were given.
pub(crate) struct WrittenSpec(pub Map<String, Value>);

argument_types! {
    String: Type::Text, |text: String| Ok(text);
    Script: Type::Script, |script: String| Ok(Self(script));
    OsString: Type::Path, |path: String| Ok(path.into());
    JobRef: Type::Job, |job: String| Ok(job.into());
    Key: Type::Text, |name: String| name.parse();
    Signal: Type::Word, |name: String| name.parse();
    Encoding: Type::Word, |label: String| label.parse();
    bool: Type::Flag, |flag: bool| Ok(flag);
    Count: Type::Count, |number: u64| Ok(Self(number));
    u32: Type::Count, |number: u64| Ok(number.try_into().unwrap_or(Self::MAX));
    Cursor: Type::Number, |offset: u64| Ok(Self::new(offset));
    Duration: Type::Number, |millis: u64| Ok(Self::from_millis(millis));
    EnvPolicy: Type::Word, |word: String| word.parse();
    BTreeMap<String, String>: Type::Map, |texts: Self| Ok(texts);
    Variables: Type::Variables, |given: WrittenVariables| variables(given);
    Bytes: Type::Bytes, |given: WrittenBytes| bytes(given).map(Self);
    WrittenSpec: Type::Spec, |given: Map<String, Value>| Ok(Self(given));
}

impl<T: Argument> Argument for Option<T> {
    const TYPE: Type = Type::Maybe(&T::TYPE);
    type Json = Option<T::Json>;

    fn from_json(json: Self::Json) -> Result<Self> {
        json.map(T::from_json).transpose()
    }
}

impl<T: Argument> Argument for Vec<T> {
    const TYPE: Type = Type::List(&T::TYPE);
    type Json = Vec<T::Json>;

    fn from_json(json: Self::Json) -> Result<Self> {
        json.into_iter().map(T::from_json).collect()
    }
}

fn bytes(given: WrittenBytes) -> Result<Vec<u8>> {
    match given {
        WrittenBytes::Text(text) => Ok(text.into_bytes()),
        WrittenBytes::Encoded { base64 } => {
            BASE64_STANDARD.decode(base64).map_err(|cause| invalid(format!("bad base64: {cause}")))
        }
    }
}

fn variables(given: WrittenVariables) -> Result<Variables> {
    let split = |variable: String| match variable.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Err(invalid(format!("{} has no value: use NAME=value", quoted(&variable)))),
    };
    let mut variables = Variables::default();
    match given {
        WrittenVariables::List(list) => {
            variables.set = list.into_iter().map(split).collect::<Result<_>>()?;
        }
        WrittenVariables::Object(object) => {
            for (name, value) in object {
                match value {
                    Some(value) => variables.set.push((name.into(), value.into())),
                    None => variables.removed.push(name.into()),
                }
            }
        }
    }
    Ok(variables)
}

/// A call's arguments, each of which its tool is known to take.
pub(crate) struct Given<'a> {
    tool: &'a str,
    fields: &'a [Field],
    pub values: Map<String, Value>,
}

impl<'a> Given<'a> {
    pub fn new(tool: &'a str, fields: &'a [Field], arguments: Value) -> Result<Self> {
        let mut given = Self { tool, fields, values: Map::new() };
        given.values = match arguments {
            Value::Object(values) => values,
            Value::Null => Map::new(),
            other => {
                let found = describe(&other);
                return Err(given.refuse(format!("the arguments must be an object, not {found}")));
            }
        };
        match given.values.keys().find(|name| fields.iter().all(|field| field.name != *name)) {
            Some(name) => Err(given.refuse(format!("{} is not an argument", quoted(name)))),
            None => Ok(given),
        }
    }

    /// Null is the same as absent.
    pub fn parse<T: Argument>(&self, name: &str) -> Result<T> {
        let absent = T::TYPE.when_absent();
        let value = self.values.get(name).filter(|value| !value.is_null()).or(absent.as_ref());
        let value = value.ok_or_else(|| self.refuse(format!("{name} is required")))?;
        let kind = T::TYPE.when_present();
        let is_other_word = matches!((kind, value.as_str()),
            (Type::Choice(words), Some(word)) if !words.contains(&word));
        match T::Json::deserialize(value) {
            Ok(json) if !is_other_word => T::from_json(json).map_err(|error| error.about(name)),
            _ => Err(self.refuse(format!(
                "{name} must be {}, not {}",
                expected(kind),
                describe(value)
            ))),
        }
    }

    fn refuse(&self, fault: String) -> Error {
        let listed = self.fields.iter().filter(|field| field.description != UNLISTED);
        let names: Vec<_> = listed.map(|field| field.name).collect();
        let valid = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
        invalid(format!("{fault}; {} takes {valid}", self.tool))
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::InvalidArgument.error(message)
}

/// The start of a text, in quotes and on one line.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn expected(kind: Type) -> String {
    match kind {
        Type::Choice(words) => format!("one of {}", words.join(", ")),
        Type::Number | Type::Count => "a whole number, 0 or more".into(),
        Type::Flag => "true or false".into(),
        Type::List(Type::Spec) => "a list of objects".into(),
        Type::List(_) => "a list of strings".into(),
        Type::Map => "an object of strings".into(),
        Type::Bytes => "text or bytes".into(),
        Type::Variables => "names with strings as their values, or a list of NAME=value".into(),
        _ => "a string".into(),
    }
}

fn describe(value: &Value) -> String {
    let holding = |what: &str, odd: Option<&Value>| match odd {
        Some(odd) => format!("{what} that holds {}", describe(odd)),
        None => what.to_owned(),
    };
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => holding("a list", items.iter().find(|it| !it.is_string())),
        Value::Object(items) => holding("an object", items.values().find(|it| !it.is_string())),
        scalar => scalar.to_string(),
    }
}
