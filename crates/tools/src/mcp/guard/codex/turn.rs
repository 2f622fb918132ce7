//! What Codex tells a server with each call: its sandbox, and the program that sets one up.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use jobwarden_actors::CommandSandbox;
use serde_json::{Map, Value};

use crate::mcp::roots::path_of;

/// A server that declares this gets the sandbox's state under the same key.
pub(in crate::mcp) const CAPABILITY: &str = "codex/sandbox-state-meta";

pub(super) struct Turn {
    /// Codex's own program.
    pub codex: PathBuf,
    /// The directory that Codex works in.
    pub cwd: Option<PathBuf>,
    pub has_sandbox: bool,
    state: Value,
    /// The short name of the turn's sandbox, such as `read-only`.
    mode: String,
}

impl Turn {
    pub fn of(meta: &Map<String, Value>) -> Result<Self, String> {
        let text = |key: &str, field: &str| meta.get(key)?[field].as_str();
        let (Some(state), Some(codex), Some(mode)) = (
            meta.get(CAPABILITY).filter(|state| state["permissionProfile"]["type"].is_string()),
            text("codex/sandbox-launcher", "codexExecutable"),
            text("x-codex-turn-metadata", "sandbox_mode"),
        ) else {
            return Err("Codex did not say which sandbox applies, and may need an upgrade".into());
        };
        let kind = &state["permissionProfile"]["type"];
        Ok(Self {
            codex: codex.into(),
            cwd: state["sandboxCwd"].as_str().and_then(path_of),
            has_sandbox: kind != "disabled" && kind != "external",
            state: state.clone(),
            mode: mode.to_owned(),
        })
    }

    /// After the user has changed the sandbox, Codex sometimes sends the old state with the new mode.
    pub fn check(&self) -> Result<(), String> {
        let entries = self.state["permissionProfile"]["file_system"]["entries"].as_array();
        let can_write = entries.into_iter().flatten().any(|entry| entry["access"] == "write");
        let agrees = match self.mode.as_str() {
            "danger-full-access" | "external-sandbox" => !self.has_sandbox,
            "read-only" => self.has_sandbox && !can_write,
            _ => self.has_sandbox,
        };
        if agrees {
            return Ok(());
        }
        Err(format!(
            "nothing ran, as Codex is in the mode {} and still describes its earlier sandbox: call \
             again, if need be in the next turn",
            self.mode
        ))
    }

    /// `program` is jobwarden's own.
    pub fn sandbox(&self, program: &Path) -> CommandSandbox {
        let state = self.state.to_string();
        let enter = ["sandbox", "--sandbox-state-json", &state, "--"].map(OsString::from);
        let argv = [&[self.codex.clone().into()], &enter[..], &[program.into(), "worker".into()]];
        let home = codex_home().map(|home| ("CODEX_HOME".into(), home.into()));
        let env = std::env::vars_os().filter(|(name, _)| name != "CODEX_HOME").chain(home);
        CommandSandbox::new(&state, argv.concat(), env)
    }
}

/// Where Codex keeps its user's settings. It withholds `CODEX_HOME` from a server whose entry does
/// not ask for that, but puts `CODEX_HOME/tmp/arg0…/codex-arg0…` on every server's `PATH`.
pub(super) fn codex_home() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_codexs = |dir: &PathBuf| {
        dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"codex-arg0"))
    };
    let on_path = || Some(std::env::split_paths(&path).find(is_codexs)?.ancestors().nth(3)?.into());
    let named = std::env::var_os("CODEX_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    named.or_else(on_path).or_else(|| Some(std::env::home_dir()?.join(".codex")))
}
