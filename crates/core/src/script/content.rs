//! Whether a script's output was asked for as content, as that of `cat` or `git diff` is.

use super::program::Program;
use super::structure::{SimpleCommand, Structure};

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
            // With nothing else to run, the script can only pass on what it has read.
            Found { reads: true, runs: false, .. } => Self::All,
            Found { prints: false, .. } => Self::None,
            Found { runs: true, .. } => Self::Part,
            Found { runs: false, .. } => Self::All,
        }
    }
}

#[derive(Default)]
struct Found {
    prints: bool,
    /// It takes in a file's text, as `$(cat log)` and `read` do.
    reads: bool,
    runs: bool,
}

impl Found {
    const RUNS: Self = Self { prints: false, reads: false, runs: true };
}

fn survey(script: &str, depth: usize) -> Found {
    let Some(structure) = Structure::of(script) else { return Found::RUNS };
    let each = structure.commands.iter().map(|command| survey_command(command, depth));
    each.fold(Found::default(), |all, one| Found {
        prints: all.prints || one.prints,
        reads: all.reads || one.reads,
        runs: all.runs || one.runs,
    })
}

fn survey_command(command: &SimpleCommand, depth: usize) -> Found {
    let Some(started) = Program::of(&command.arguments) else { return Found::default() };
    let program = &*started.name;
    let arguments: Vec<&str> = started.arguments.iter().map(String::as_str).collect();
    let reads_pipe = command.reads_pipe && !started.is_under_xargs;
    let printing =
        |reads: bool| Found { prints: reads && !command.is_captured, reads, runs: false };
    match arguments[..] {
        _ if BYSTANDERS.contains(&program) => Found::default(),
        _ if program == "read" => Found { reads: true, ..Found::default() },
        // After a pipe, `grep -v` takes out noise and `grep -A` cuts out a stretch, as `tail` does.
        _ if SEARCHERS.contains(&program) => {
            let trims =
                |word: &&str| ["-v", "-A", "-B", "-C"].iter().any(|it| word.starts_with(it));
            printing(!(reads_pipe && arguments.iter().any(trims)))
        }
        _ if PRINTERS.contains(&program) => {
            let edits = program == "sed" && arguments.iter().any(|it| it.starts_with("-i"));
            printing((!reads_pipe || chooses_lines(program, &arguments)) && !edits)
        }
        _ if started.git_subcommand().is_some_and(|it| GIT_PRINTERS.contains(&it)) => {
            printing(true)
        }
        ["-c" | "-lc" | "-ec", script, ..] if SHELLS.contains(&program) && depth > 0 => {
            survey(script, depth - 1)
        }
        _ => Found::RUNS,
    }
}

/// Whether `sed` or `awk` chooses lines by their text, as `grep` does, and not by their number.
fn chooses_lines(program: &str, arguments: &[&str]) -> bool {
    let has = |test: fn(&str) -> bool| arguments.iter().copied().any(test);
    let is_quiet = |word: &str| {
        matches!(word, "--quiet" | "--silent")
            || (word.starts_with('-') && !word.starts_with("--") && word.contains('n'))
    };
    match program {
        "sed" => has(|it| it.contains("/!d")) || (has(is_quiet) && has(|it| it.contains('/'))),
        "awk" => has(|it| it.contains(['/', '$']) && !it.starts_with('!')),
        _ => false,
    }
}
