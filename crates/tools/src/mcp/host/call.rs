//! What a host adds to a tool call, beside the model's arguments.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jobwarden_core::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::Context;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::mcp) struct Call {
    /// The set that has the tool, if not the one that is served.
    pub tools: Option<String>,
    /// Leave the text form out, which would double the size of the answer.
    pub fields_only: bool,
    /// The arguments come from a program, so a model's other spellings are not taken.
    strict: bool,
    budget: Option<usize>,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, Option<String>>,
    labels: BTreeMap<String, String>,
}

impl Call {
    /// Its key in a request's `_meta`.
    pub const KEY: &str = "jobwarden/call";

    pub fn parse(value: Value) -> Result<Self> {
        super::parse(Self::KEY, value)
    }

    pub fn apply(self, mut context: Context) -> Context {
        context.strict = self.strict;
        if self.strict {
            context.session = context.session.aside();
        }
        if let Some(bytes) = self.budget {
            context = context.budget(bytes);
        }
        if let Some(dir) = self.cwd {
            context = context.cwd(dir);
        }
        for (name, value) in self.env {
            context = match value {
                Some(value) => context.env(name, value),
                None => context.env_remove(name),
            };
        }
        for (key, value) in self.labels {
            context = context.label(key, value);
        }
        context
    }
}
