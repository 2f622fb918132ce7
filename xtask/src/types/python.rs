//! The types as a Python module.

use jobwarden::tools::schema::{Field, Type};

use super::table::WORDS;
use super::{Options, Record, Source, enum_of, events};

const HEAD: &str = r#""""Arguments, results and events. Written by `cargo xtask types`: do not edit."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, Union

from ._record import JobRef, Json, Question, Record, bytes_of

"#;

const SUCCESS: &str = r#"json["status"] == "exited" and json.get("exit_code") == 0"#;

pub fn module(options: &[Options], records: &[Record]) -> String {
    let mut text = HEAD.to_owned();
    let names = WORDS.iter().map(|(name, _)| *name).chain(options.iter().map(|it| &*it.name));
    let names = names.chain(records.iter().map(|record| record.name)).chain(["Event"]);
    text += &format!("__all__ = [\n{}]\n\n", lines(names.map(|name| format!("{name:?},"))));
    for (name, words) in WORDS {
        text += &format!("{name} = Literal{words:?}\n");
    }
    for Options { name, doc, fields } in options {
        text += &format!("\n\nclass {name}(TypedDict, total=False):\n    \"\"\"{doc}\"\"\"\n\n");
        for Field { name, kind, description, .. } in fields {
            text += &member(
                name,
                &format!("{} | None", annotation(kind.when_present(), true)),
                description,
            );
        }
    }
    text.extend(records.iter().map(class));
    text += &format!(
        "\n\nEvent = Union[\n{}]\n",
        lines(events(records).map(|it| format!("{},", it.1)))
    );
    let decoders =
        lines(events(records).map(|(kind, name)| format!("{kind:?}: {name}.from_json,")));
    text + &format!("\nEVENTS: dict[str, Callable[[Json], Event]] = {{\n{decoders}}}\n")
}

fn lines(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("    {item}\n")).collect()
}

fn member(name: &str, annotation: &str, doc: &str) -> String {
    let name = if name == "from" { "from_" } else { name };
    format!("    {name}: {annotation}\n    {doc:?}\n")
}

fn class(record: &Record) -> String {
    let Record { name, doc, .. } = record;
    let base = if name.ends_with("Request") { "Question" } else { "Record" };
    let (mut members, mut values) = (String::new(), String::new());
    if let Some(kind) = &record.event {
        members += &format!("    event: Literal[{kind:?}]\n");
        values += &format!("            {kind:?},\n");
    }
    for &(Field { name, kind, description, .. }, source) in &record.members {
        let (annotation, value) = match source {
            Source::Sent => (annotation(kind, false), value(name, kind)),
            Source::Success => ("bool".into(), SUCCESS.into()),
            Source::Bytes => ("bytes".into(), "bytes_of(json)".into()),
        };
        members += &member(name, &annotation, description);
        values += &format!("            {value},\n");
    }
    format!(
        r#"

@dataclass(frozen=True, repr=False)
class {name}({base}):
    """{doc}"""

{members}
    @classmethod
    def from_json(cls, json: Json) -> {name}:
        return cls(
{values}        )
"#
    )
}

fn annotation(kind: Type, is_argument: bool) -> String {
    let inner = |kind: &Type| annotation(*kind, is_argument);
    match kind {
        Type::Text | Type::Script | Type::Word => "str".into(),
        Type::Number | Type::Count => "int".into(),
        Type::Flag => "bool".into(),
        Type::Map if is_argument => "Mapping[str, str]".into(),
        Type::Map => "dict[str, str]".into(),
        Type::List(item) if is_argument => format!("Sequence[{}]", inner(item)),
        Type::List(item) => format!("list[{}]", inner(item)),
        Type::Maybe(kind) => format!("{} | None", inner(kind)),
        Type::Enum(name) => name.into(),
        Type::Choice(words) => enum_of(words).into(),
        Type::Record(record) => record.name.into(),
        Type::Group(_) => unreachable!("groups have been flattened"),
        Type::Job => "JobRef".into(),
        Type::Path => "str | os.PathLike[str]".into(),
        Type::Variables => "Mapping[str, str | None] | Sequence[str]".into(),
        Type::Bytes => "bytes | str".into(),
        Type::Spec => "JobSpec".into(),
    }
}

fn value(name: &str, kind: Type) -> String {
    match kind {
        Type::Flag => format!("json.get({name:?}, False)"),
        Type::Count => format!("json.get({name:?}, 0)"),
        Type::Map => format!("json.get({name:?}, {{}})"),
        Type::List(Type::Record(of)) => {
            format!("[{}.from_json(item) for item in json.get({name:?}, ())]", of.name)
        }
        Type::List(_) => format!("json.get({name:?}, [])"),
        Type::Maybe(Type::Record(of)) => {
            format!("{}.from_json(json[{name:?}]) if {name:?} in json else None", of.name)
        }
        Type::Maybe(_) => format!("json.get({name:?})"),
        _ => format!("json[{name:?}]"),
    }
}
