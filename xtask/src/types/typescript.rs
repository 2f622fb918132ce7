//! The types as a TypeScript module.

use jobwarden::tools::schema::{Field, Type};

use super::table::WORDS;
use super::{Options, Record, Source, enum_of, events};

const HEAD: &str = r#"// Arguments, results and events. Written by `cargo xtask types`: do not edit.

import { bytesOf, type JobRef, type Json } from "./record.js";

"#;

const SUCCESS: &str = r#"json.status === "exited" && json.exit_code === 0"#;

pub fn module(options: &[Options], records: &[Record]) -> String {
    let mut text = HEAD.to_owned();
    for (name, words) in WORDS {
        let words: Vec<_> = words.iter().map(|word| format!("{word:?}")).collect();
        text += &format!("export type {name} = {};\n", words.join(" | "));
    }
    for Options { name, doc, fields } in options {
        text += &format!("\n/** {doc} */\nexport interface {name} {{\n");
        for Field { name, kind, description, .. } in fields {
            let (name, kind) = (camel(name), annotation(kind.when_present()));
            text += &format!("  /** {description} */\n  {name}?: {kind} | undefined;\n");
        }
        text += "}\n";
    }
    text.extend(records.iter().map(interface));
    let union: String = events(records).map(|(_, name)| format!("\n  | {name}")).collect();
    let decoders: String =
        events(records).map(|(kind, name)| format!("  {kind}: to{name},\n")).collect();
    text + &format!(
        "\nexport type Event ={union};\n\n\
         /** @internal */\n\
         export const EVENTS: Partial<Record<string, (json: Json) => Event>> = {{\n{decoders}}};\n"
    )
}

fn camel(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

fn interface(record: &Record) -> String {
    let Record { name, doc, .. } = record;
    let (mut members, mut values) = (String::new(), String::new());
    if let Some(kind) = &record.event {
        members += &format!("  readonly event: {kind:?};\n");
        values += &format!("    event: {kind:?},\n");
    }
    for &(Field { name, kind, description, .. }, source) in &record.members {
        let (annotation, value) = match source {
            Source::Sent => (annotation(kind), value(name, kind)),
            Source::Success => ("boolean".into(), SUCCESS.into()),
            Source::Bytes => ("Uint8Array".into(), "bytesOf(json)".into()),
        };
        members += &format!("  /** {description} */\n  readonly {}: {annotation};\n", camel(name));
        values += &format!("    {}: {value},\n", camel(name));
    }
    format!(
        "
/** {doc} */
export interface {name} {{
{members}}}

/** @internal */
export function to{name}(json: Json): {name} {{
  return {{
{values}  }};
}}
"
    )
}

fn annotation(kind: Type) -> String {
    match kind {
        Type::Text | Type::Script | Type::Word | Type::Path => "string".into(),
        Type::Number | Type::Count => "number".into(),
        Type::Flag => "boolean".into(),
        Type::Map => "Readonly<Record<string, string>>".into(),
        Type::List(item) => format!("readonly {}[]", annotation(*item)),
        Type::Maybe(kind) => format!("{} | undefined", annotation(*kind)),
        Type::Enum(name) => name.into(),
        Type::Choice(words) => enum_of(words).into(),
        Type::Record(record) => record.name.into(),
        Type::Group(_) => unreachable!("groups have been flattened"),
        Type::Job => "JobRef".into(),
        Type::Variables => {
            "Readonly<Record<string, string | null | undefined>> | readonly string[]".into()
        }
        Type::Bytes => "Uint8Array | string".into(),
        Type::Spec => "JobSpec".into(),
    }
}

fn value(name: &str, kind: Type) -> String {
    let or = |default| format!("(json.{name} ?? {default}) as {}", annotation(kind));
    match kind {
        Type::Flag => or("false"),
        Type::Count => or("0"),
        Type::Map => or("{}"),
        Type::List(Type::Record(of)) => {
            format!("((json.{name} ?? []) as Json[]).map(to{})", of.name)
        }
        Type::List(_) => or("[]"),
        Type::Maybe(Type::Record(of)) => {
            format!("json.{name} === undefined ? undefined : to{}(json.{name} as Json)", of.name)
        }
        _ => format!("json.{name} as {}", annotation(kind)),
    }
}
