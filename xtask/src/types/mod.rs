//! `cargo xtask types`: writes the types of the Python and Node packages.
//!
//! The arguments come from the tools' own schemas, and the rest from [`table`]. The tests here
//! fail when a written file, or that table, has fallen behind the Rust code.

mod python;
mod table;
mod typescript;

use anyhow::{Context, Result, bail};
use jobwarden::tools::ToolSet;
use serde_json::Value;

use crate::program;

/// The arguments that decide which kind of result a call gives. The clients' signatures name them.
const SELECTORS: [&str; 6] = ["command", "argv", "commands", "job", "jobs", "all"];

#[derive(Debug, Clone, Copy)]
enum Type {
    Text,
    Number,
    /// False where the server leaves it out.
    Flag,
    /// 0 where the server leaves it out.
    Count,
    /// Texts by name. Empty where the server leaves it out.
    Map,
    /// Empty where the server leaves it out.
    List(&'static Type),
    Maybe(&'static Type),
    /// One of [`table::WORDS`].
    Word(&'static str),
    /// One of [`table::RECORDS`].
    Record(&'static str),
    /// Not sent: whether `exit_code` is 0 and `status` is `exited`.
    Success,
    /// Not sent: the bytes of `base64`, or else of `output`.
    Bytes,
    /// The rest are only arguments. A job's id or name, or a result that has one.
    Job,
    Path,
    /// A list of `NAME=value`, or a map.
    Variables,
}

/// A name, its type and what it means.
type Field = (&'static str, Type, &'static str);

/// An object that the server sends.
struct Record {
    name: &'static str,
    doc: &'static str,
    /// The value of its field `event`, if it is an event.
    event: Option<&'static str>,
    groups: &'static [&'static [Field]],
}

impl Record {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.groups.iter().copied().flatten()
    }
}

/// An object of which the caller gives any part.
struct Options {
    name: String,
    doc: String,
    fields: Vec<(String, Type, String)>,
}

pub fn run() -> Result<()> {
    for (path, text) in files()? {
        std::fs::write(program::root().join(path), text)
            .with_context(|| format!("{path} cannot be written"))?;
    }
    Ok(())
}

fn files() -> Result<[(&'static str, String); 2]> {
    let options = options()?;
    Ok([
        ("python/jobwarden/types.py", python::module(&options)),
        ("node/src/types.ts", typescript::module(&options)),
    ])
}

fn options() -> Result<Vec<Options>> {
    let own = |&(name, kind, doc): &Field| (name.to_owned(), kind, doc.to_owned());
    let mut all = vec![Options {
        name: "Settings".into(),
        doc: "The settings of a session. Each is the flag of the same name.".into(),
        fields: table::SETTINGS.iter().map(own).collect(),
    }];
    for tool in ToolSet::jobs().tools() {
        let (schema, mut fields) = (tool.schema(), Vec::new());
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_positional = tool.name() == "job_send" && name == "text";
            if !is_positional && !SELECTORS.contains(&name.as_str()) {
                let doc = property["description"].as_str().unwrap_or_default();
                fields.push((name.clone(), argument_type(name, property)?, doc.to_owned()));
            }
        }
        let verb = tool.name().trim_start_matches("job_");
        if verb == "start" {
            fields.push(own(&table::START_LABELS));
        }
        let name = format!("{}{}Arguments", verb[..1].to_uppercase(), &verb[1..]);
        all.push(Options { name, doc: format!("The arguments of `{}`.", tool.name()), fields });
    }
    Ok(all)
}

fn argument_type(name: &str, property: &Value) -> Result<Type> {
    if let Some(choices) = property.get("enum") {
        let named = table::WORDS.iter().find(|(_, words)| *choices == Value::from(*words));
        return Ok(Type::Word(named.with_context(|| format!("WORDS lacks {choices}"))?.0));
    }
    Ok(match (name, property["type"].as_str()) {
        ("cwd", _) => Type::Path,
        ("env", _) => Type::Variables,
        ("after", _) => Type::List(&Type::Job),
        (_, Some("string")) => Type::Text,
        (_, Some("integer")) => Type::Number,
        (_, Some("boolean")) => Type::Flag,
        (_, Some("array")) => Type::List(&Type::Text),
        _ => bail!("the clients have no type for {name}: {property}"),
    })
}

fn events() -> impl Iterator<Item = (&'static str, &'static str)> {
    table::RECORDS.iter().filter_map(|record| Some((record.event?, record.name)))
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
        for (path, text) in files().unwrap() {
            assert!(source(path) == text, "{path} is out of date: run `cargo xtask types`");
        }
    }

    #[test]
    fn the_table_has_the_fields_that_the_server_sends_and_no_others() {
        let files = ["fields.rs", "jobs/list.rs", "mcp/host/approver.rs"];
        let code = files.map(|file| source(&format!("crates/tools/src/{file}"))).concat();
        let setters = ["set(", "set_some(", "set_true(", "set_count(", "set_list(", "insert("];
        let sent: BTreeSet<_> = setters.iter().flat_map(|it| strings_after(&code, it)).collect();
        let fields = table::RECORDS.iter().flat_map(Record::fields);
        let known: BTreeSet<_> = fields
            .filter(|(_, kind, _)| !matches!(kind, Type::Success | Type::Bytes))
            .map(|(name, ..)| *name)
            .collect();
        for name in &sent {
            let is_known = known.contains(name) || table::UNTYPED.contains(name);
            assert!(is_known, "add `{name}` to xtask/src/types/table.rs");
        }
        for name in known {
            assert!(code.contains(&format!("\"{name}\"")), "the server sends no `{name}`");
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
        assert_eq!(kinds, events().map(|(kind, _)| kind.to_owned()).collect());
    }
}
