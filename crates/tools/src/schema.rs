//! The arguments that a tool takes: one list, which gives both its JSON Schema and its checks.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

/// What an argument holds, which decides the other spellings that are taken for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Free text. A number or a boolean stands for its own text.
    Text,
    /// A script or a path, which only a string can be.
    Script,
    /// A word of a vocabulary, such as a signal's name. `"null"` is not one.
    Word,
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    /// A whole number from 0.
    Number,
    /// A whole number for which 0 means absent.
    Positive,
    Flag,
    /// A list of texts.
    List,
    /// A list of `NAME=value`, or an object.
    Variables,
}

#[derive(Debug, Clone)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    /// `None` for one that is taken, and that no model is told about.
    description: Option<Cow<'static, str>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Schema(Vec<Parameter>);

impl Schema {
    pub fn required(self, name: &'static str, kind: Kind, description: &'static str) -> Self {
        self.with(Parameter { name, kind, required: true, description: Some(description.into()) })
    }

    pub fn optional(self, name: &'static str, kind: Kind, description: &'static str) -> Self {
        self.with(Parameter { name, kind, required: false, description: Some(description.into()) })
    }

    pub fn unlisted(self, name: &'static str, kind: Kind) -> Self {
        self.with(Parameter { name, kind, required: false, description: None })
    }

    fn with(mut self, parameter: Parameter) -> Self {
        self.0.push(parameter);
        self
    }

    /// Says of `command` which shell's script it is. A dialect that always uses `sh` has other
    /// words for it, and keeps them.
    pub fn name_shell(&mut self, shell: &str) {
        let is_script = |each: &&mut Parameter| {
            each.name == "command"
                && each.description.as_ref().is_some_and(|it| it.ends_with(" script"))
        };
        if let Some(command) = self.0.iter_mut().find(is_script) {
            command.description = Some(format!("{shell} script").into());
        }
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.0
    }

    /// The parameters that a model is told about.
    pub fn listed(&self) -> impl Iterator<Item = &Parameter> {
        self.0.iter().filter(|each| each.description.is_some())
    }

    /// Only the keywords that every client and model API takes.
    pub fn to_json(&self) -> Map<String, Value> {
        let properties = self.listed().map(|each| (each.name.to_owned(), each.to_json()));
        let required: Vec<_> =
            self.0.iter().filter(|each| each.required).map(|each| each.name).collect();
        let mut schema = Map::new();
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), Value::Object(properties.collect()));
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        schema
    }
}

impl Parameter {
    fn to_json(&self) -> Value {
        let mut property = match self.kind {
            Kind::Text | Kind::Script | Kind::Word => json!({"type": "string"}),
            Kind::Choice(words) => json!({"type": "string", "enum": words}),
            Kind::Number | Kind::Positive => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::List | Kind::Variables => json!({"type": "array", "items": {"type": "string"}}),
        };
        property["description"] = self.description.as_deref().into();
        property
    }
}
