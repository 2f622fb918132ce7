//! Writes the structs that [`results!`] declares as JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use jobwarden_core::{Cursor, JobId, Outcome, Reason, Signal, Status, Stream};
use serde_json::{Map, Value, json};

use crate::schema::{Count, Type};

/// A JSON object, whose fields keep their order.
pub type Fields = Map<String, Value>;

/// Declares the struct of a result, from which its JSON and the packages' types both follow.
///
/// The parameters are those of its `new`. A row is `name: Type = value => "description"`, in the
/// order of the JSON. A row with no description is a group: another such struct, whose fields stand
/// in its place.
macro_rules! results {
    ($(
        #[doc = $doc:literal]
        struct $name:ident($($parameter:ident: $source:ty),*) {
            $($field:ident: $type:ty = $value:expr $(=> $description:literal)?,)*
        }
    )*) => {$(
        #[doc = $doc]
        pub(crate) struct $name { $($field: $type,)* }

        impl $name {
            pub const RECORD: $crate::schema::Record = $crate::schema::Record {
                name: stringify!($name),
                description: $doc,
                fields: &[$($crate::output::results!(@describe $field: $type $(, $description)?),)*],
            };

            pub fn new($($parameter: $source),*) -> Self {
                Self { $($field: $value,)* }
            }

            pub fn add_to(self, fields: &mut $crate::output::Fields) {
                $($crate::output::results!(@add fields self.$field $($description)?);)*
            }
        }

        impl From<$name> for $crate::output::Fields {
            fn from(result: $name) -> Self {
                let mut fields = Self::with_capacity(14);
                result.add_to(&mut fields);
                fields
            }
        }

        impl $crate::output::Output for $name {
            const TYPE: $crate::schema::Type = $crate::schema::Type::Record(&Self::RECORD);

            fn into_json(self) -> serde_json::Value {
                serde_json::Value::Object(self.into())
            }
        }
    )*};
    (@describe $field:ident: $type:ty, $description:literal) => {
        $crate::schema::Field::new(
            stringify!($field), <$type as $crate::output::Output>::TYPE, $description,
        )
    };
    (@describe $field:ident: $type:ty) => { $crate::schema::Field::group(<$type>::RECORD.fields) };
    (@add $fields:ident $result:ident.$field:ident $description:literal) => {
        $crate::output::add($fields, const { $crate::schema::unraw(stringify!($field)) }, $result.$field)
    };
    (@add $fields:ident $result:ident.$field:ident) => { $result.$field.add_to($fields) };
}
pub(crate) use results;

/// The type of one field of a result.
pub(crate) trait Output {
    const TYPE: Type;

    fn into_json(self) -> Value;
}

/// Leaves out a field that does not apply: `None`, false, a [`Count`] of 0, an empty list or map.
/// So a `Some` is sent whatever it holds.
pub(crate) fn add<T: Output>(fields: &mut Fields, name: &str, value: T) {
    let value = value.into_json();
    let applies = match (T::TYPE, &value) {
        (Type::Flag, _) => value == true,
        (Type::Count, _) => value != 0,
        (Type::List(_), Value::Array(items)) => !items.is_empty(),
        (Type::Map, Value::Object(entries)) => !entries.is_empty(),
        _ => !value.is_null(),
    };
    if applies {
        fields.insert(name.to_owned(), value);
    }
}

macro_rules! output_types {
    ($($type:ty: $kind:expr, |$value:ident| $json:expr;)*) => {$(
        impl Output for $type {
            const TYPE: Type = $kind;

            fn into_json(self) -> Value {
                let $value = self;
                $json.into()
            }
        }
    )*};
}

output_types! {
    String: Type::Text, |text| text;
    &'static str: Type::Text, |word| word;
    JobId: Type::Text, |id| id.to_string();
    Signal: Type::Text, |signal| signal.to_string();
    PathBuf: Type::Text, |path| path.to_string_lossy();
    DateTime<Utc>: Type::Text, |time| timestamp(time);
    Status: Type::Enum("Status"), |status| status.as_str();
    Reason: Type::Enum("Reason"), |reason| reason.as_str();
    Outcome: Type::Enum("Outcome"), |outcome| outcome.as_str();
    Stream: Type::Enum("Stream"), |stream| stream.as_str();
    bool: Type::Flag, |flag| flag;
    u16: Type::Number, |number| number;
    i32: Type::Number, |number| number;
    u32: Type::Number, |number| number;
    u64: Type::Number, |number| number;
    Count: Type::Count, |count| count.0;
    Cursor: Type::Number, |cursor| cursor.offset();
    Duration: Type::Number, |duration| millis(duration);
    BTreeMap<String, String>: Type::Map, |texts| json!(texts);
}

impl<T: Output> Output for Option<T> {
    const TYPE: Type = Type::Maybe(&T::TYPE);

    fn into_json(self) -> Value {
        self.map_or(Value::Null, T::into_json)
    }
}

impl<T: Output> Output for Vec<T> {
    const TYPE: Type = Type::List(&T::TYPE);

    fn into_json(self) -> Value {
        self.into_iter().map(T::into_json).collect()
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
