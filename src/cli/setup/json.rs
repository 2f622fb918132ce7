//! Edits JSON and keeps its comments, order and layout.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::entry::{Entry, SERVER};

/// What a client accepts beyond JSON.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    Plain,
    Comments,
    CommentsAndTrailingCommas,
}

/// A file without a value is null.
pub fn parse(text: &str, syntax: Syntax) -> Result<Value, String> {
    Ok(Tree::parse(text, syntax)?.root.to_serde_value().unwrap_or_default())
}

pub fn set(text: &str, syntax: Syntax, key: &str, entry: &Entry) -> Result<String, String> {
    let tree = Tree::parse(text, syntax)?;
    let servers = object_at(&tree.root.object_value_or_set(), key);
    update(&object_at(&servers, SERVER), &entry.0);
    Ok(tree.text())
}

pub fn remove(text: &str, syntax: Syntax, key: &str) -> Result<String, String> {
    let tree = Tree::parse(text, syntax)?;
    let top = tree.root.object_value_or_set();
    let servers = object_at(&top, key);
    while let Some(entry) = property(&servers, SERVER) {
        entry.remove();
    }
    // The list goes too if nothing is in it, unless that would uncover an earlier one.
    let is_bare =
        servers.children().iter().all(|node| !node.is_comment()) && servers.properties().is_empty();
    if let [list] = properties(&top, key).as_slice()
        && is_bare
    {
        list.clone().remove();
    }
    Ok(tree.text())
}

/// JSON allows half of a surrogate pair, which JavaScript writes when it cuts a string, and the
/// parser does not. So in the tree a character that the file lacks stands in for its backslash.
struct Tree {
    root: CstRootNode,
    stand_in: Option<char>,
}

impl Tree {
    fn parse(text: &str, syntax: Syntax) -> Result<Self, String> {
        let escapes = r"(?i)\\ud[89ab]..\\ud[c-f]..|\\(ud[89a-f][0-9a-f]{2})|\\.";
        let escapes = Regex::new(escapes).map_err(|error| error.to_string())?;
        let mut stand_in = None;
        let readable = escapes.replace_all(text, |escape: &Captures| {
            let Some(half) = escape.get(1) else { return escape[0].to_owned() };
            let unused = || ('\u{f0000}'..=char::MAX).find(|&it| !text.contains(it));
            stand_in = stand_in.or_else(unused);
            format!("{}{}", stand_in.unwrap_or('\\'), half.as_str())
        });
        Ok(Self { root: parse_root(&readable, syntax)?, stand_in })
    }

    fn text(&self) -> String {
        self.root.to_string().replace(self.stand_in.as_slice(), "\\")
    }
}

fn parse_root(text: &str, syntax: Syntax) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_comments: syntax != Syntax::Plain,
        allow_trailing_commas: syntax == Syntax::CommentsAndTrailingCommas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    // The parser that keeps the layout accepts comments whatever the options say.
    jsonc_parser::parse_to_value(text, &options)
        .and_then(|_| CstRootNode::parse(text, &options))
        .map_err(|error| error.to_string())
}

fn properties(object: &CstObject, name: &str) -> Vec<CstObjectProp> {
    let all = object.properties().into_iter();
    all.filter(|property| property.decoded_name().as_deref() == Some(name)).collect()
}

/// Of a key that is there twice, the clients take the last.
fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    properties(object, name).pop()
}

fn object_at(parent: &CstObject, name: &str) -> CstObject {
    let empty = || parent.append(name, CstInputValue::Object(Vec::new()));
    property(parent, name).unwrap_or_else(empty).object_value_or_set()
}

/// Touches only the values that differ.
fn update(object: &CstObject, fields: &Map<String, Value>) {
    for (name, value) in fields {
        match (property(object, name), value) {
            (Some(old), _) if old.to_serde_value().as_ref() == Some(value) => {}
            (Some(old), Value::Object(inner)) => update(&old.object_value_or_set(), inner),
            (Some(old), _) => old.set_value(input(value)),
            (None, _) => _ = object.append(name, input(value)),
        }
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
