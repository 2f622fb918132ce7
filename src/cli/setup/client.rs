//! Where each client keeps its MCP servers, and what it needs in jobwarden's entry.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;

use super::entry::{CODEX_APPROVAL, Entry, SERVER};
use super::file::{ConfigFile, Format};
use super::json::Syntax;
use super::server;
use crate::cli::exit::{Failure, Outcome};

/// What Codex withholds from a server, and a login shell cannot give back: the desktop session's
/// variables, and the directory in which `codex queue` finds the thread.
const CODEX_VARIABLES: [&str; 6] = [
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "CODEX_HOME",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Gemini,
    Cursor,
    Opencode,
}

impl Client {
    /// The name of its profile, as `mcp --client` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
            Self::Opencode => "opencode",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
            Self::Opencode => "opencode",
        }
    }

    /// `old` as setup leaves it for this command. Codex's tools are approved while the guard asks in
    /// Codex's place, unless the user has chosen otherwise, and never without the guard.
    pub fn updated(self, old: &Entry, command: &[String]) -> Entry {
        let mut new = old.merged(self.entry(command));
        if self == Self::Codex {
            if !server::is_unguarded(&new) {
                new.0.entry(CODEX_APPROVAL).or_insert("approve".into());
            } else if new.is_approved() {
                new.0.shift_remove(CODEX_APPROVAL);
            }
        }
        new
    }

    /// The fields that setup owns.
    fn entry(self, command: &[String]) -> Entry {
        let (program, args) = (command.first(), command.get(1..));
        Entry::from(match self {
            Self::Claude | Self::Cursor => {
                json!({ "type": "stdio", "command": program, "args": args })
            }
            // Without `omit_tools_from`, the tools are hidden behind a search, and are called from
            // scripts, which return to the model after 30 s whatever the wait.
            Self::Codex => json!({
                "command": program,
                "args": args,
                "env_vars": CODEX_VARIABLES,
                "omit_tools_from": ["deferred", "code_mode"],
            }),
            // Gemini takes this name for a secret's, and withholds it unless the entry asks.
            Self::Gemini => json!({
                "command": program,
                "args": args,
                "env": { "SSH_AUTH_SOCK": "$SSH_AUTH_SOCK" },
            }),
            Self::Opencode => json!({ "type": "local", "command": command }),
        })
    }

    /// The folder of the user's settings.
    pub fn folder(self) -> Outcome<PathBuf> {
        Ok(match self {
            Self::Claude => directory("CLAUDE_CONFIG_DIR", ".claude")?,
            Self::Codex => directory("CODEX_HOME", ".codex")?,
            Self::Gemini => directory("GEMINI_CLI_HOME", "")?.join(".gemini"),
            Self::Cursor => user_home()?.join(".cursor"),
            Self::Opencode => directory("XDG_CONFIG_HOME", ".config")?.join("opencode"),
        })
    }

    /// The user's files, whether they exist or not. There is at least one, and the first wins.
    pub fn read_files(self) -> Outcome<Vec<ConfigFile>> {
        let folder = self.folder()?;
        let paths = match self {
            Self::Claude => vec![directory("CLAUDE_CONFIG_DIR", "")?.join(".claude.json")],
            Self::Codex => vec![folder.join("config.toml")],
            Self::Gemini => vec![folder.join("settings.json")],
            Self::Cursor => vec![folder.join("mcp.json")],
            Self::Opencode => {
                ["opencode.jsonc", "opencode.json", "config.json"].map(|n| folder.join(n)).into()
            }
        };
        paths.into_iter().map(|path| ConfigFile::read(path, self.format())).collect()
    }

    /// The place of an entry for the current folder, which the client prefers to the user's.
    pub fn folder_registration(self, user_files: &[ConfigFile]) -> Option<String> {
        let folder = std::env::current_dir().ok()?;
        let names: &[&str] = match self {
            Self::Claude => &[".mcp.json"],
            Self::Codex => &[".codex/config.toml"],
            Self::Gemini => &[".gemini/settings.json"],
            Self::Cursor => &[".cursor/mcp.json"],
            Self::Opencode => &["opencode.jsonc", "opencode.json"],
        };
        // This is where `claude mcp add` puts a server if it is given no scope.
        let user_file = ConfigFile::in_force(user_files);
        if user_file.content["projects"][&*folder.to_string_lossy()]["mcpServers"][SERVER]
            .is_object()
        {
            return Some(format!("the \"projects\" of {}", user_file.path.display()));
        }
        let users = user_file.path.canonicalize().ok();
        let paths = names.iter().map(|name| folder.join(name));
        paths
            .filter(|path| path.canonicalize().ok() != users)
            .filter_map(|path| ConfigFile::read(path, self.format()).ok())
            .find(|file| file.entry.is_some())
            .map(|file| file.path.display().to_string())
    }

    /// Each syntax is what the client accepts: an entry in a file that it rejects is no use.
    fn format(self) -> Format {
        match self {
            Self::Claude => Format::Json("mcpServers", Syntax::Plain),
            Self::Codex => Format::Toml("mcp_servers"),
            Self::Gemini => Format::Json("mcpServers", Syntax::Comments),
            Self::Cursor => Format::Json("mcpServers", Syntax::CommentsAndTrailingCommas),
            Self::Opencode => Format::Json("mcp", Syntax::CommentsAndTrailingCommas),
        }
    }
}

/// The directory that `variable` names, or else `usual` in the user's home.
fn directory(variable: &str, usual: &str) -> Outcome<PathBuf> {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(named) => Ok(named.into()),
        None => Ok(user_home()?.join(usual)),
    }
}

pub fn user_home() -> Outcome<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(|| {
        Failure::usage("the client's files cannot be found: set HOME to a full path")
    })
}
