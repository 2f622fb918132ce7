//! The user's rules for commands, as `codex execpolicy check` applies them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::lock::locked;
use jobwarden_core::script::Structure;
use serde::Deserialize;

use super::turn::{Turn, codex_home};

const SYSTEM: &str = if cfg!(windows) { r"C:\ProgramData\OpenAI\Codex" } else { "/etc/codex" };
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_REMEMBERED: usize = 4096;

/// From the mildest to the strictest, which is what counts for a script of several commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decision {
    Allow,
    /// No rule matches.
    #[serde(skip)]
    Unlisted,
    Prompt,
    Forbidden,
}

/// Earlier decisions, since each takes Codex 30 ms. The key is a hash of the rules and the command.
#[derive(Clone, Default)]
pub(in crate::mcp::guard) struct Decisions(Arc<Mutex<HashMap<u64, Decision>>>, RandomState);

/// Its path and its contents.
type RuleFile = (PathBuf, Vec<u8>);

/// The rules as they are at one call.
#[derive(Clone)]
pub(super) struct Rules {
    codex: PathBuf,
    /// The files of the user and of the system.
    own: Arc<[RuleFile]>,
    /// Those of the project. Only Codex knows whether it trusts that, so these allow nothing.
    of_project: Arc<[RuleFile]>,
    decisions: Decisions,
}

impl Rules {
    pub async fn of(turn: &Turn, decisions: Decisions) -> Result<Self, String> {
        let (codex, cwd) = (turn.codex.clone(), turn.cwd.clone());
        blocking(move || {
            let requirements = Path::new(SYSTEM).join("requirements.toml");
            if std::fs::read_to_string(&requirements).is_ok_and(|it| it.contains("prefix_rules")) {
                let cause = "has rules that only Codex's own shell can apply";
                return Err(io::Error::other(format!("{} {cause}", requirements.display())));
            }
            let own = read_rules(codex_home().into_iter().chain([SYSTEM.into()]))?;
            let of_project = read_rules(project_directories(cwd.as_deref()))?;
            Ok(Self { codex, own, of_project, decisions })
        })
        .await
    }

    pub async fn decide(&self, script: &str) -> Result<Decision, String> {
        if self.own.is_empty() && self.of_project.is_empty() {
            return Ok(Decision::Unlisted);
        }
        let (rules, script) = (self.clone(), script.to_owned());
        blocking(move || {
            // Codex splits only a script of plain words, and judges any other as one call of a shell.
            let commands = match Structure::of(&script).filter(|it| !it.is_complex) {
                Some(plain) => plain.commands.into_iter().map(|command| command.words).collect(),
                // No rule names so long a script, and no argument could hold it.
                None => vec![vec!["bash".into(), "-lc".into(), format!("{script:.20000}")]],
            };
            let mut strictest = None;
            for command in &commands {
                let of_project = rules.check(&rules.of_project, command)?;
                let of_project = Some(of_project).filter(|it| *it > Decision::Unlisted);
                strictest = strictest.max(of_project).max(Some(rules.check(&rules.own, command)?));
            }
            Ok(strictest.unwrap_or(Decision::Unlisted))
        })
        .await
    }

    fn check(&self, files: &[RuleFile], command: &[String]) -> io::Result<Decision> {
        #[derive(Deserialize)]
        struct Checked {
            decision: Option<Decision>,
            /// Any other JSON is not taken for a check that found no rule.
            #[serde(rename = "matchedRules")]
            _matched: serde::de::IgnoredAny,
        }
        if files.is_empty() {
            return Ok(Decision::Unlisted);
        }
        let Decisions(known, hasher) = &self.decisions;
        let key = hasher.hash_one((files, command));
        if let Some(decision) = locked(known).get(&key) {
            return Ok(*decision);
        }
        let mut check = Command::new(&self.codex);
        check.args(["execpolicy", "check", "--resolve-host-executables"]);
        for (file, _) in files {
            check.arg("--rules").arg(file);
        }
        let output = check.arg("--").args(command).stdin(Stdio::null()).output()?;
        let checked = serde_json::from_slice::<Checked>(&output.stdout).ok();
        let Some(checked) = checked.filter(|_| output.status.success()) else {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("its check failed, saying {:.500}", said.trim())));
        };
        let (decision, mut known) = (checked.decision.unwrap_or(Decision::Unlisted), locked(known));
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(key, decision);
        Ok(decision)
    }
}

/// `.codex` in each directory from Codex's own up to the root of its repository.
fn project_directories(cwd: Option<&Path>) -> Vec<PathBuf> {
    let above: Vec<&Path> = cwd.into_iter().flat_map(Path::ancestors).collect();
    let root = above.iter().position(|dir| dir.join(".git").exists()).unwrap_or(0);
    above.iter().take(root + 1).map(|dir| dir.join(".codex")).collect()
}

fn read_rules(settings: impl IntoIterator<Item = PathBuf>) -> io::Result<Arc<[RuleFile]>> {
    let mut files = Vec::new();
    for dir in settings.into_iter().map(|settings| settings.join("rules")) {
        let about = |error: io::Error| io::Error::other(format!("{}: {error}", dir.display()));
        let entries = match std::fs::read_dir(&dir) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                continue;
            }
            entries => entries.map_err(about)?,
        };
        for entry in entries {
            let file = entry.map_err(about)?.path();
            if file.extension().is_some_and(|it| it == "rules") && file.is_file() {
                files.push((file.clone(), std::fs::read(file).map_err(about)?));
            }
        }
    }
    files.sort();
    Ok(files.into())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let cause = match tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(work)).await {
        Ok(Ok(Ok(outcome))) => return Ok(outcome),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(panic)) => panic.to_string(),
        Err(_) => format!("that took more than {} s", PATIENCE.as_secs()),
    };
    Err(format!(
        "nothing ran, as Codex's rules cannot be applied: {cause}. Use Codex's own shell, or ask the user to mend that"
    ))
}
