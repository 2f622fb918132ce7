//! jobwarden's entry among a client's servers, whatever the format of the file.

use serde_json::{Map, Value};

/// The server's name in every client.
pub const SERVER: &str = "jobwarden";

/// The field of Codex's entry that says whether it asks before each call.
pub const CODEX_APPROVAL: &str = "default_tools_approval_mode";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry(pub Map<String, Value>);

impl From<Value> for Entry {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(fields) => Self(fields),
            _ => Self::default(),
        }
    }
}

impl Entry {
    /// The program and its arguments. opencode has both in `command`.
    pub fn command(&self) -> Vec<String> {
        let parts = ["command", "args"].into_iter().filter_map(|field| self.0.get(field));
        let words = parts.flat_map(|part| match part {
            Value::Array(words) => words.as_slice(),
            word => std::slice::from_ref(word),
        });
        words.filter_map(Value::as_str).map(String::from).collect()
    }

    /// The names of the environment variables that it sets: jobwarden's own, and the others.
    pub fn variables(&self) -> (Vec<&str>, Vec<&str>) {
        let names = self.environments().flat_map(Map::keys).map(String::as_str);
        names.partition(|name| name.starts_with("JOBWARDEN_"))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environments().find_map(|table| table.get(name)?.as_str())
    }

    /// Whether it has Codex give the server this variable of Codex's own.
    pub fn passes_on(&self, name: &str) -> bool {
        let names = self.0.get("env_vars").and_then(Value::as_array);
        names.is_some_and(|names| names.iter().any(|it| it == name))
    }

    fn environments(&self) -> impl Iterator<Item = &Map<String, Value>> {
        ["env", "environment"].into_iter().filter_map(|field| self.0.get(field)?.as_object())
    }

    /// Whether Codex calls the tools without a question of its own.
    pub fn is_approved(&self) -> bool {
        self.0.get(CODEX_APPROVAL).is_some_and(|mode| mode == "approve")
    }

    pub fn is_remote(&self) -> bool {
        self.0.contains_key("url") || self.0.contains_key("httpUrl")
    }

    pub fn is_disabled(&self) -> bool {
        self.0.get("enabled") == Some(&Value::Bool(false))
            || self.0.get("disabled") == Some(&Value::Bool(true))
    }

    /// This entry with the fields of `wanted`. The command is replaced. Other lists and tables are
    /// only added to, so the user's own variables stay.
    pub fn merged(&self, wanted: Self) -> Self {
        let mut fields = self.0.clone();
        for (name, wanted) in wanted.0 {
            let is_command = name == "command" || name == "args";
            match (fields.entry(name).or_insert(Value::Null), wanted) {
                (Value::Array(items), Value::Array(mut wanted)) if !is_command => {
                    wanted.retain(|item| !items.contains(item));
                    items.extend(wanted);
                }
                (Value::Object(table), Value::Object(wanted)) => {
                    for (key, value) in wanted {
                        table.entry(key).or_insert(value);
                    }
                }
                (field, wanted) => *field = wanted,
            }
        }
        Self(fields)
    }
}
