//! Whether the installed client is new enough to guard jobs.

use std::process::Command;

use super::arguments::find_program;
use super::client::Client;

type Version = [u32; 3];

/// Claude Code loads mods by default since this version.
const CLAUDE_WITH_MODS: Version = [2, 1, 287];

/// Why this client cannot guard jobs at all, and the way out.
pub fn too_old(client: Client) -> Option<String> {
    let found = (client == Client::Claude).then(|| installed(client))??;
    (found < CLAUDE_WITH_MODS).then(|| {
        format!(
            "Claude Code {} is too old to load jobwarden's mod, which needs {}: run `claude update`, \
             or give up its rules and sandbox with `jobwarden setup claude --unguarded`",
            shown(found),
            shown(CLAUDE_WITH_MODS),
        )
    })
}

/// A warning for a client that is older than the one with which its guard is tested.
pub fn untried(client: Client) -> Option<String> {
    let tried = match client {
        Client::Claude => [2, 1, 358],
        Client::Codex => [0, 177, 3],
        Client::Opencode => [1, 19, 5],
        Client::Gemini | Client::Cursor => return None,
    };
    let found = installed(client).filter(|&found| found < tried)?;
    Some(format!(
        "{} {} is older than {}, with which the guard is tested: update it if the tools are \
         missing or starts are refused",
        client.title(),
        shown(found),
        shown(tried),
    ))
}

/// `None` if the client is not in `PATH`, as when it is part of an editor, or names no version.
fn installed(client: Client) -> Option<Version> {
    let printed = Command::new(find_program(client.name())?).arg("--version").output().ok()?.stdout;
    String::from_utf8_lossy(&printed).split([' ', '-', '+', '\r', '\n']).find_map(|word| {
        let numbers: Option<Vec<u32>> = word.split('.').map(|part| part.parse().ok()).collect();
        numbers?.try_into().ok()
    })
}

fn shown([major, minor, patch]: Version) -> String {
    format!("{major}.{minor}.{patch}")
}
