//! Whether a script's output was asked for as content, as that of `cat` or `git diff` is.

use super::{SimpleCommand, Structure};

/// Programs that print files, or the parts of them that their arguments choose.
const PRINTERS: &[&str] = &[
    "cat",
    "tac",
    "nl",
    "bat",
    "zcat",
    "head",
    "tail",
    "sed",
    "awk",
    "cut",
    "sort",
    "uniq",
    "jq",
    "yq",
    "diff",
    "less",
    "more",
    "xxd",
    "od",
    "hexdump",
    "strings",
    "column",
    "ls",
    "find",
    "tree",
    "type",
    "Get-Content",
];
/// Programs that print the lines that were asked for, wherever they come from.
const SEARCHERS: &[&str] = &["grep", "egrep", "fgrep", "zgrep", "rg", "ag", "Select-String"];
const GIT_PRINTERS: &[&str] = &["diff", "show", "log", "blame", "grep", "cat-file", "status"];
/// Commands that stand around those and add little or nothing.
const BYSTANDERS: &[&str] =
    &["cd", "pwd", "echo", "printf", "true", "exit", "test", "[", "wc", "tr", "set", "export"];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash"];
/// How many shells deep a script is followed.
const DEEPEST_SHELL: usize = 3;

/// How much of a script's output was asked for as content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "there is no other share")]
pub enum Content {
    /// None of it, or the script cannot be parsed.
    None,
    /// It prints files or searches, and runs something else too.
    Part,
    /// It only prints files.
    All,
}

impl Content {
    /// Judges a script for bash.
    pub fn of(script: &str) -> Self {
        match survey(script, DEEPEST_SHELL) {
            Found { prints: false, .. } => Self::None,
            Found { runs: true, .. } => Self::Part,
            Found { runs: false, .. } => Self::All,
        }
    }
}

#[derive(Default)]
struct Found {
    prints: bool,
    runs: bool,
}

fn survey(script: &str, depth: usize) -> Found {
    let Some(structure) = Structure::of(script) else { return Found { prints: false, runs: true } };
    let each = structure.commands.iter().map(|command| survey_command(command, depth));
    each.fold(Found::default(), |all, one| Found {
        prints: all.prints || one.prints,
        runs: all.runs || one.runs,
    })
}

fn survey_command(command: &SimpleCommand, depth: usize) -> Found {
    let words: Vec<&str> = command.arguments.iter().map(String::as_str).collect();
    let Some((program, arguments)) = words.split_first() else { return Found::default() };
    let program = program.rsplit('/').next().unwrap_or(program);
    let printing = |prints: bool| Found { prints: prints && !command.is_captured, runs: false };
    match arguments {
        _ if BYSTANDERS.contains(&program) => Found::default(),
        // After a pipe, `grep -v` takes out noise and `grep -A` cuts out a stretch, as `tail` does.
        _ if SEARCHERS.contains(&program) => {
            let trims =
                |word: &&str| ["-v", "-A", "-B", "-C"].iter().any(|it| word.starts_with(it));
            printing(!(command.reads_pipe && arguments.iter().any(trims)))
        }
        _ if PRINTERS.contains(&program) => {
            let edits = program == "sed" && arguments.iter().any(|it| it.starts_with("-i"));
            printing(!command.reads_pipe && !edits)
        }
        _ if program == "git" && GIT_PRINTERS.contains(&git_subcommand(arguments)) => {
            printing(true)
        }
        ["-c" | "-lc" | "-ec", script, ..] if SHELLS.contains(&program) && depth > 0 => {
            survey(script, depth - 1)
        }
        _ => Found { prints: false, runs: true },
    }
}

fn git_subcommand<'a>(mut arguments: &[&'a str]) -> &'a str {
    loop {
        arguments = match arguments {
            ["-C" | "-c", _, rest @ ..] => rest,
            [option, rest @ ..] if option.starts_with('-') => rest,
            _ => return arguments.first().copied().unwrap_or_default(),
        };
    }
}
