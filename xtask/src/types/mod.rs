//! `cargo xtask types`: writes the types of the Python and Node packages.
//!
//! They follow from the structs of the tools' arguments and results, and the rest from [`table`].
//! The tests here fail when a written file, or that table, has fallen behind the Rust code.

mod python;
mod table;
mod typescript;

use anyhow::{Context, Result};
use jobwarden::tools::mcp::Approver;
use jobwarden::tools::schema::{self, Field, Type};
use jobwarden::tools::{ToolSet, piped_arguments, spec_arguments};

use crate::program;

/// The arguments that decide which kind of result a call gives. The clients' signatures name them.
const SELECTORS: [&str; 8] =
    ["command", "argv", "commands", "specs", "stack", "job", "jobs", "all"];

/// An object that the server sends, as the packages give it.
struct Record {
    name: &'static str,
    doc: &'static str,
    /// The value of its field `event`, if it is an event.
    event: Option<String>,
    members: Vec<(Field, Source)>,
}

/// Where a package gets a member of a record.
#[derive(Clone, Copy)]
enum Source {
    /// From the field of the same name.
    Sent,
    /// Whether `exit_code` is 0 and `status` is `exited`.
    Success,
    /// The bytes of `base64`, or else of `output`.
    Bytes,
}

/// An object of which the caller gives any part.
struct Options {
    name: String,
    doc: String,
    fields: Vec<Field>,
}

pub fn run() -> Result<()> {
    for (path, text) in files() {
        std::fs::write(program::root().join(path), text)
            .with_context(|| format!("{path} cannot be written"))?;
    }
    Ok(())
}

fn files() -> [(&'static str, String); 2] {
    let (options, records) = (options(), records());
    [
        ("python/jobwarden/types.py", python::module(&options, &records)),
        ("node/src/types.ts", typescript::module(&options, &records)),
    ]
}

fn options() -> Vec<Options> {
    let mut all = vec![Options {
        name: "Settings".into(),
        doc: "The settings of a session. Each is the flag of the same name.".into(),
        fields: table::SETTINGS
            .iter()
            .map(|&(name, kind, doc)| Field::new(name, kind, doc))
            .collect(),
    }];
    for tool in ToolSet::jobs().tools() {
        let verb = tool.name().trim_start_matches("job_");
        let is_in_signature = |name| {
            SELECTORS.contains(&name) || (verb == "send" && ["text", "data"].contains(&name))
        };
        let fields: Vec<Field> =
            tool.typed_arguments().filter(|field| !is_in_signature(field.name)).copied().collect();
        let name = format!("{}{}Arguments", verb[..1].to_uppercase(), &verb[1..]);
        all.push(Options { name, doc: format!("The arguments of `{}`.", tool.name()), fields });
    }
    let doc = "One job of a batch. It needs `command` or `argv`.".into();
    all.push(Options { name: "JobSpec".into(), doc, fields: spec_arguments().to_vec() });
    // The packages set the last two themselves.
    let is_given = |it: &&Field| !["command", "argv", "stdin", "split"].contains(&it.name);
    let fields =
        piped_arguments().iter().filter(is_given).chain([&table::MERGE]).copied().collect();
    let doc = "The arguments of `run` and `spawn`.".into();
    all.push(Options { name: "RunArguments".into(), doc, fields });
    all
}

fn records() -> Vec<Record> {
    let mut all = Vec::new();
    for sent in [schema::RESULTS, Approver::REQUESTS, schema::EVENTS].into_iter().flatten() {
        collect(sent, &mut all);
    }
    all
}

/// Adds a record and those that it holds, each once.
fn collect(sent: &schema::Record, all: &mut Vec<Record>) {
    if all.iter().any(|record| record.name == sent.name) {
        return;
    }
    let fields = schema::flatten(sent.fields);
    all.push(Record {
        name: sent.name,
        doc: sent.description.trim(),
        event: sent.name.strip_suffix("Event").map(snake_case),
        members: fields.iter().flat_map(members).collect(),
    });
    for field in fields {
        if let Type::Record(held) | Type::List(&Type::Record(held)) = field.kind.when_present() {
            collect(held, all);
        }
    }
}

/// What the packages make of one field.
fn members(&field: &Field) -> Vec<(Field, Source)> {
    let Field { name, kind, description, .. } = field;
    let success = Field::new("success", Type::Flag, "Whether the command exited by itself with 0");
    match (name, kind.when_present()) {
        ("event", _) => Vec::new(),
        ("base64", _) => vec![(Field::new("data", kind, description), Source::Bytes)],
        ("exit_code", _) => vec![(field, Source::Sent), (success, Source::Success)],
        // Only a lost job lacks it, which is not worth a check wherever it is read.
        ("runtime_ms", _) => vec![(Field::new(name, Type::Count, description), Source::Sent)],
        // These are false or empty where the server leaves them out.
        (_, kind @ (Type::Flag | Type::List(_) | Type::Map)) => {
            vec![(Field::new(name, kind, description), Source::Sent)]
        }
        _ => vec![(field, Source::Sent)],
    }
}

fn snake_case(name: &str) -> String {
    let marked =
        |letter: char| if letter.is_uppercase() { format!("_{letter}") } else { letter.into() };
    name.chars().map(marked).collect::<String>()[1..].to_lowercase()
}

/// The enum that has exactly these words.
fn enum_of(words: &[&str]) -> &'static str {
    let named = table::WORDS.iter().find(|(_, own)| *own == words);
    named.unwrap_or_else(|| panic!("add {words:?} to WORDS in xtask/src/types/table.rs")).0
}

/// The kind and the record's name of each event.
fn events(records: &[Record]) -> impl Iterator<Item = (&str, &str)> {
    records.iter().filter_map(|record| Some((record.event.as_deref()?, record.name)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn source(path: &str) -> String {
        std::fs::read_to_string(program::root().join(path)).unwrap().replace("\r\n", "\n")
    }

    /// The string that follows each `opener`.
    fn strings_after<'a>(text: &'a str, opener: &str) -> impl Iterator<Item = &'a str> {
        let strings = text.split(opener).skip(1);
        strings.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
    }

    #[test]
    fn the_written_types_are_those_of_the_tools() {
        if std::env::var_os("JOBWARDEN_UPDATE_SNAPSHOTS").is_some() {
            run().unwrap();
        }
        for (path, text) in files() {
            assert!(source(path) == text, "{path} is out of date: run `cargo xtask types`");
        }
    }

    #[test]
    fn the_table_has_each_word_of_the_enums() {
        let files = ["status.rs", "error.rs", "report.rs"];
        let code = files.map(|file| source(&format!("crates/core/src/{file}"))).concat();
        let words_of = |code: &str, name: &str| -> BTreeSet<String> {
            let block = code.split_once(&format!("impl {name} {{")).unwrap().1;
            let body = block.split_once("fn as_str").unwrap().1.split_once("\n    }").unwrap().0;
            strings_after(body, "=>").map(str::to_owned).collect()
        };
        for (name, words) in table::WORDS {
            let listed = words.iter().map(ToString::to_string).collect();
            assert_eq!(words_of(&code, name), listed, "{name} in xtask/src/types/table.rs");
        }
        let kinds = words_of(&source("crates/actors/src/handle/events.rs"), "EventKind");
        assert_eq!(kinds, events(&records()).map(|(kind, _)| kind.to_owned()).collect());
    }
}
