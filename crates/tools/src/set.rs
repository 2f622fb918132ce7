//! A vocabulary of tools, and its definitions for the model APIs.

use std::ffi::OsStr;
use std::str::FromStr;
use std::sync::Arc;

use jobwarden_core::{Error, Result, shell};
use serde_json::{Value, json};

use crate::arguments::{invalid, quoted};
use crate::{Api, Context, Tool, ToolResult};

type Make = fn() -> ToolSet;

/// Every set that parses, by its name.
const SETS: &[(&str, Make)] = &[
    ("jobs", ToolSet::jobs),
    ("bash", ToolSet::bash),
    ("shells", ToolSet::shells),
    ("channels", ToolSet::channels),
    ("process", ToolSet::process),
    ("anthropic", ToolSet::anthropic),
    ("openai", ToolSet::openai),
];

/// The tools that a model is given together. It parses from a set's name, such as `jobs`.
///
/// It is cheap to clone. Clones share what the set remembers between calls.
#[derive(Debug, Clone)]
pub struct ToolSet {
    name: &'static str,
    instructions: &'static str,
    tools: Arc<[Tool]>,
    /// The shell that the tools name.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "only a server makes siblings"))]
    shell: Option<Arc<OsStr>>,
}

impl ToolSet {
    pub(crate) fn new(name: &'static str, instructions: &'static str, tools: Vec<Tool>) -> Self {
        let set = Self { name, instructions, tools: tools.into(), shell: None };
        match jobwarden_actors::usual_shell() {
            Some(shell) => set.with_shell(shell),
            None => set,
        }
    }

    /// Tells the model that its commands are scripts for `program`. Give it the session's
    /// [`shell`](jobwarden_actors::Config::shell), if that is set: by default the tools name the
    /// usual shell of this machine.
    pub fn with_shell(self, program: impl AsRef<OsStr>) -> Self {
        let title = shell::title(program.as_ref());
        Self {
            tools: self.tools.iter().map(|tool| tool.clone().with_shell(&title)).collect(),
            shell: Some(program.as_ref().into()),
            ..self
        }
    }

    /// The shell that its tools name, unless that is the usual one of Unix.
    #[cfg(feature = "mcp")]
    pub(crate) fn shell(&self) -> Option<&OsStr> {
        self.shell.as_deref()
    }

    /// A new set of this name, for the same shell.
    #[cfg(feature = "mcp")]
    pub(crate) fn sibling(&self, name: &str) -> Result<Self> {
        let set: Self = name.parse()?;
        Ok(match &self.shell {
            Some(shell) => set.with_shell(shell),
            None => set,
        })
    }

    /// The names that parse.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SETS.iter().map(|(name, _)| *name)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Whether it is the native set, and not a dialect.
    #[cfg(feature = "mcp")]
    pub(crate) fn is_native(&self) -> bool {
        self.name == "jobs"
    }

    /// How to use the tools together, for a system prompt.
    pub fn instructions(&self) -> &str {
        self.instructions
    }

    /// Its tools.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// The tool with this name or portable name. The error lists the valid ones.
    pub fn tool(&self, name: &str) -> Result<&Tool> {
        self.tools.iter().find(|tool| tool.answers_to(name)).ok_or_else(|| {
            let names: Vec<_> = self.tools.iter().map(Tool::portable_name).collect();
            invalid(format!("{} is not a tool: use {}", quoted(name), names.join(", ")))
        })
    }

    /// Calls a tool by name, as [`Tool::call`] does. An unknown name is an error result.
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        context: &Context,
    ) -> Option<ToolResult> {
        match self.tool(name) {
            Ok(tool) => tool.call(arguments, context).await,
            Err(error) => Some(error.into()),
        }
    }

    /// The list to send as `tools` in a request to `api`.
    pub fn definitions(&self, api: Api) -> Vec<Value> {
        let definitions = self.tools.iter().map(|tool| definition(tool, api)).collect();
        match api {
            Api::Gemini => vec![json!({"functionDeclarations": definitions})],
            _ => definitions,
        }
    }
}

fn definition(tool: &Tool, api: Api) -> Value {
    if let Some((_, definition)) = tool.built_in.as_ref().filter(|(own, _)| *own == api) {
        return definition.clone();
    }
    let (name, description, schema) = (tool.portable_name(), tool.description(), tool.schema());
    match api {
        Api::Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
        Api::OpenAiChat => json!({
            "type": "function",
            "function": {"name": name, "description": description, "parameters": schema},
        }),
        // Strict mode would make every argument required.
        Api::OpenAiResponses => json!({
            "type": "function", "name": name, "description": description,
            "parameters": schema, "strict": false,
        }),
        // Gemini refuses an object without properties.
        Api::Gemini if schema["properties"] == json!({}) => {
            json!({"name": name, "description": description})
        }
        Api::Gemini => json!({"name": name, "description": description, "parameters": schema}),
    }
}

impl Default for ToolSet {
    fn default() -> Self {
        Self::jobs()
    }
}

impl FromStr for ToolSet {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        SETS.iter().find(|(own, _)| *own == name).map(|(_, make)| make()).ok_or_else(|| {
            let names: Vec<_> = Self::names().collect();
            invalid(format!("{} is not a set of tools: use {}", quoted(name), names.join(", ")))
        })
    }
}
