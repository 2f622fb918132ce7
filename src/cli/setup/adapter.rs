//! The JavaScript that Claude Code and opencode load in place of an MCP entry. It starts the server,
//! and lets the client judge each script.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::client::Client;
use super::file;
use crate::cli::exit::{Failure, Outcome};

const RPC: &str = include_str!("../../adapters/rpc.js");

const CLAUDE_FILES: &[(&str, &str)] = &[
    ("hooks/rpc.js", RPC),
    ("hooks/register.js", include_str!("../../adapters/claude/hooks/register.js")),
    ("hooks/hooks.json", include_str!("../../adapters/claude/hooks/hooks.json")),
    (
        ".claude-plugin/plugin.json",
        include_str!("../../adapters/claude/.claude-plugin/plugin.json"),
    ),
];

/// opencode takes each file directly in `plugins` for a plugin, so the others are in a folder.
const OPENCODE_FILES: &[(&str, &str)] = &[
    ("jobwarden/rpc.js", RPC),
    ("jobwarden.js", include_str!("../../adapters/opencode/jobwarden.js")),
];

/// What precedes the server's command in `server.js`.
const ARGV: &str = "export const argv = ";

pub struct Adapter {
    /// The client's word for it.
    pub kind: &'static str,
    pub folder: PathBuf,
    /// Each file's name and text. The one by which the client finds the adapter is written last.
    files: &'static [(&'static str, &'static str)],
    /// The file that holds the server's command.
    server: &'static str,
}

impl Adapter {
    pub fn of(client: Client) -> Outcome<Option<Self>> {
        let (kind, folder, files, server) = match client {
            Client::Claude => ("mod", "skills/jobwarden", CLAUDE_FILES, "hooks/server.js"),
            Client::Opencode => ("plugin", "plugins", OPENCODE_FILES, "jobwarden/server.js"),
            Client::Codex | Client::Gemini | Client::Cursor => return Ok(None),
        };
        Ok(Some(Self { kind, folder: client.folder()?.join(folder), files, server }))
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.contents(&[]).into_iter().map(|(path, _)| path)
    }

    /// Whether any of its files is there.
    pub fn is_installed(&self) -> bool {
        self.paths().any(|path| path.exists())
    }

    /// The server's command as it is installed, or nothing if that cannot be read.
    pub fn command(&self) -> Vec<String> {
        let text = fs::read_to_string(self.folder.join(self.server)).unwrap_or_default();
        let words = text.split_once(ARGV).map_or("", |(_, rest)| rest);
        serde_json::from_str(words.trim_end().trim_end_matches(';')).unwrap_or_default()
    }

    /// The files that are missing or hold something else, each with what it should hold.
    pub fn outdated(&self, command: &[String]) -> Vec<(PathBuf, String)> {
        let mut contents = self.contents(command);
        contents.retain(|(path, text)| fs::read_to_string(path).ok().as_ref() != Some(text));
        contents
    }

    /// Installs it and then takes the `next` step. If either fails, its files are put back, since
    /// the client would otherwise run it beside, or in place of, what the user had.
    pub fn install_and<T>(
        &self,
        command: &[String],
        next: impl FnOnce() -> Outcome<T>,
    ) -> Outcome<T> {
        let mut replaced = Vec::new();
        let installed = self.outdated(command).into_iter().try_for_each(|(path, text)| {
            let old = fs::read_to_string(&path).ok();
            let failure = format!("{} cannot be written", path.display());
            file::replace(&path, &text).map_err(Failure::of(&failure))?;
            replaced.push((path, old));
            Ok(())
        });
        installed.and_then(|()| next()).inspect_err(|_| {
            // The first failure is the one to report.
            for (path, old) in replaced.iter().rev() {
                let _ = match old {
                    Some(text) => file::replace(path, text),
                    None => self.remove_file(path),
                };
            }
        })
    }

    /// Removes its files. Files of the user's stay.
    pub fn remove(&self) -> Outcome<()> {
        self.paths().try_for_each(|path| {
            let failure = format!("{} cannot be removed", path.display());
            self.remove_file(&path).map_err(Failure::of(&failure))
        })
    }

    /// Removes the folders that this empties too.
    fn remove_file(&self, path: &Path) -> std::io::Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == NotFound => {}
            removed => removed?,
        }
        for folder in path.ancestors().skip(1).take_while(|it| it.starts_with(&self.folder)) {
            // This fails for a folder that still holds something.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn contents(&self, command: &[String]) -> Vec<(PathBuf, String)> {
        let server = format!("// Written by `jobwarden setup`.\n{ARGV}{};\n", json!(command));
        let files = [(self.server, server.as_str())].into_iter().chain(self.files.iter().copied());
        files.map(|(name, text)| (self.folder.join(name), text.to_owned())).collect()
    }
}
