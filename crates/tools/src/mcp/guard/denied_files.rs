//! Tells when a file that Claude Code's sandbox protects has been created or replaced.
//!
//! On Linux that sandbox mounts over each such file as it starts. A later file has no mount, and
//! a replaced one, as when an editor saves it, loses its own. Bash gets a new sandbox for each
//! command, so the next job needs a new worker.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

/// What in a project decides what may run, and is protected without a rule.
const ALWAYS_DENIED: [&str; 5] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".git/config",
    ".git/hooks",
];

/// When each protected file was made, for the sandbox that the mod describes so.
pub(super) async fn identities(description: &str) -> Vec<Option<SystemTime>> {
    let description = serde_json::from_str(description).unwrap_or_default();
    let paths = paths(&description, &std::env::home_dir().unwrap_or_default());
    let identities = move || paths.iter().map(|path| identity(path)).collect();
    tokio::task::spawn_blocking(identities).await.unwrap_or_default()
}

fn identity(path: &Path) -> Option<SystemTime> {
    // The sandbox itself puts an empty file in the place of a missing one.
    let file = path.metadata().ok().filter(|file| file.is_dir() || file.len() > 0)?;
    // Where the time of birth is not kept, that of a change would differ for each new entry of a folder.
    let changed = || if file.is_dir() { Ok(SystemTime::UNIX_EPOCH) } else { file.modified() };
    file.created().or_else(|_| changed()).ok()
}

/// A pattern counts as the one path that is left without `**`. A path too many does no harm.
fn paths(description: &Value, home: &Path) -> Vec<PathBuf> {
    let list =
        |pointer| description.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let ruled = list("/rules").filter(|rule| rule["behavior"] == "deny").filter_map(|rule| {
        let (_tool, pattern) = rule["rule"].as_str()?.strip_suffix(')')?.split_once('(')?;
        Some(pattern)
    });
    let listed =
        list("/settings/filesystem/denyRead").chain(list("/settings/filesystem/denyWrite"));
    let root = Path::new(description["root"].as_str().unwrap_or_default());
    let mut paths = Vec::new();
    for pattern in ruled.chain(listed.filter_map(Value::as_str)).chain(ALWAYS_DENIED) {
        let path = pattern.trim_end_matches("/**").replace("**/", "");
        if let Some(in_home) = path.strip_prefix("~/") {
            paths.push(home.join(in_home));
        } else {
            // A leading slash means the project in a rule, and the root in the sandbox's settings.
            paths.extend([root.join(path.trim_start_matches('/')), root.join(path)]);
        }
    }
    paths.dedup();
    paths
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_deny_a_path_is_watched() {
        let deny = |rule| json!({"behavior": "deny", "rule": rule});
        let description = json!({
            "root": "/project",
            "rules": [deny("Read(**/.env)"), deny("Edit(/keys/**)"), deny("Read(//etc/key)")],
            "settings": {"filesystem": {"denyRead": ["~/.netrc"], "denyWrite": ["./lock"]}},
        });
        let watched = paths(&description, Path::new("/home"));
        for path in ["/project/.env", "/project/keys", "/etc/key", "/home/.netrc", "/project/lock"]
        {
            assert!(watched.contains(&path.into()), "{path} is not in {watched:?}");
        }
    }
}
