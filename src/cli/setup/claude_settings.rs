//! The settings of Claude Code that turn jobwarden's mod off, or let commands past its protections.

use std::path::PathBuf;

use serde_json::Value;

use super::client::Client;
use super::json::{self, Syntax};
use crate::cli::exit::Outcome;

const MANAGED: &str = if cfg!(windows) {
    r"C:\Program Files\ClaudeCode\managed-settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

/// Each setting, as a JSON pointer, with the value at which the mod is not loaded.
const MOD_SWITCHES: [(&str, bool); 3] = [
    ("/disableAllHooks", true),
    ("/allowManagedHooksOnly", true),
    ("/enabledPlugins/jobwarden@skills-dir", false),
];

/// The variables of `--safe-mode` and `--bare`.
const MOD_VARIABLES: [&str; 2] = ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"];

/// The files that apply in the current folder. An earlier one overrides a later one.
pub struct ClaudeSettings(Vec<(PathBuf, Value)>);

impl ClaudeSettings {
    /// A file that cannot be parsed is left out, since Claude Code reports that itself.
    pub fn read() -> Outcome<Self> {
        let here = std::env::current_dir().unwrap_or_default();
        let mut paths = vec![
            MANAGED.into(),
            here.join(".claude/settings.local.json"),
            here.join(".claude/settings.json"),
            Client::Claude.folder()?.join("settings.json"),
        ];
        paths.dedup();
        let files = paths.into_iter().filter_map(|path: PathBuf| {
            let text = std::fs::read_to_string(&path).ok()?;
            Some((path, json::parse(text.trim_start_matches('\u{feff}'), Syntax::Plain).ok()?))
        });
        Ok(Self(files.collect()))
    }

    /// Why the mod is not loaded here, and the way out.
    pub fn mod_is_off(&self) -> Option<String> {
        let setting = MOD_SWITCHES.into_iter().find_map(|(pointer, off)| {
            let (path, value) = self.values(pointer).next()?;
            let name = pointer[1..].replace('/', ".");
            (*value == off).then(|| format!("{name} is {off} in {}", path.display()))
        });
        let is_on = |name: &&str| std::env::var(name).is_ok_and(|it| it == "1" || it == "true");
        let variable = MOD_VARIABLES.into_iter().find(is_on).map(|name| format!("{name} is set"));
        Some(format!(
            "{}, so the mod is not loaded and there are no tools: remove that, or give up Claude \
             Code's rules and sandbox with `jobwarden setup claude --unguarded`",
            setting.or(variable)?
        ))
    }

    /// The rules for jobwarden's command line through which any command can be run.
    pub fn loopholes(&self) -> Vec<String> {
        let lists = [
            ("/sandbox/excludedCommands", "", "", "takes any command out of the sandbox"),
            ("/permissions/allow", "Bash(", ")", "lets any command past your rules"),
        ];
        let mut found = Vec::new();
        for (pointer, before, after, effect) in lists {
            for (path, list) in self.values(pointer) {
                let rules = list.as_array().into_iter().flatten().filter_map(Value::as_str);
                let open = rules.filter(|rule| {
                    let pattern = rule.strip_prefix(before).and_then(|it| it.strip_suffix(after));
                    pattern.is_some_and(runs_any_command)
                });
                let (name, path) = (pointer[1..].replace('/', "."), path.display());
                found.extend(open.map(|rule| {
                    format!("{rule:?} in {name} of {path} {effect}: remove it, and use the tools")
                }));
            }
        }
        found
    }

    fn values<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = (&'a PathBuf, &'a Value)> {
        self.0.iter().filter_map(move |(path, content)| Some((path, content.pointer(pointer)?)))
    }
}

/// Whether a pattern such as `jobwarden run:*` leaves it open which command jobwarden runs.
fn runs_any_command(pattern: &str) -> bool {
    let Some(prefix) = pattern.strip_suffix('*') else { return false };
    let mut words = prefix.trim_end_matches(':').split_whitespace();
    let is_jobwarden = words.next().and_then(|it| it.rsplit('/').next()) == Some("jobwarden");
    is_jobwarden && matches!(words.collect::<Vec<_>>()[..], [] | ["run" | "start" | "up" | "send"])
}
