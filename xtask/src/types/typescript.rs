//! The types as a TypeScript module.

use super::table::{RECORDS, WORDS};
use super::{Options, Record, Type, events};

const HEAD: &str = r#"// Arguments, results and events. Written by `cargo xtask types`: do not edit.

import { bytesOf, type JobRef, type Json } from "./record.js";

"#;

pub fn module(options: &[Options]) -> String {
    let mut text = HEAD.to_owned();
    for (name, words) in WORDS {
        let words: Vec<_> = words.iter().map(|word| format!("{word:?}")).collect();
        text += &format!("export type {name} = {};\n", words.join(" | "));
    }
    for Options { name, doc, fields } in options {
        text += &format!("\n/** {doc} */\nexport interface {name} {{\n");
        for (name, kind, doc) in fields {
            let (name, kind) = (camel(name), annotation(*kind));
            text += &format!("  /** {doc} */\n  {name}?: {kind} | undefined;\n");
        }
        text += "}\n";
    }
    text.extend(RECORDS.iter().map(interface));
    let union: String = events().map(|(_, name)| format!("\n  | {name}")).collect();
    let decoders: String = events().map(|(kind, name)| format!("  {kind}: to{name},\n")).collect();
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
    if let Some(kind) = record.event {
        members += &format!("  readonly event: {kind:?};\n");
        values += &format!("    event: {kind:?},\n");
    }
    for (name, kind, doc) in record.fields() {
        members += &format!("  /** {doc} */\n  readonly {}: {};\n", camel(name), annotation(*kind));
        values += &format!("    {}: {},\n", camel(name), value(name, *kind));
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
        Type::Text | Type::Path => "string".into(),
        Type::Number | Type::Count => "number".into(),
        Type::Flag | Type::Success => "boolean".into(),
        Type::Map => "Readonly<Record<string, string>>".into(),
        Type::List(item) => format!("readonly {}[]", annotation(*item)),
        Type::Maybe(kind) => format!("{} | undefined", annotation(*kind)),
        Type::Word(name) | Type::Record(name) => name.into(),
        Type::Bytes => "Uint8Array".into(),
        Type::Job => "JobRef".into(),
        Type::Variables => "Readonly<Record<string, string>> | readonly string[]".into(),
    }
}

fn value(name: &str, kind: Type) -> String {
    let or = |default| format!("(json.{name} ?? {default}) as {}", annotation(kind));
    match kind {
        Type::Flag => or("false"),
        Type::Count => or("0"),
        Type::Map => or("{}"),
        Type::List(Type::Record(of)) => format!("((json.{name} ?? []) as Json[]).map(to{of})"),
        Type::List(_) => or("[]"),
        Type::Maybe(Type::Record(of)) => {
            format!("json.{name} === undefined ? undefined : to{of}(json.{name} as Json)")
        }
        Type::Success => r#"json.status === "exited" && json.exit_code === 0"#.into(),
        Type::Bytes => "bytesOf(json)".into(),
        _ => format!("json.{name} as {}", annotation(kind)),
    }
}
