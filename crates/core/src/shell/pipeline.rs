//! Has bash report the exit codes of a script's last pipeline, and judges them.
//!
//! A line after the script makes the report, so the script's own traps stay as they are. Only a
//! script that `set -e` may end before that line, and that sets no trap, gets an exit trap too.

use memchr::memmem;

use crate::script::{Pipeline, Program, SimpleCommand, Structure};

/// What `pipeline.bash` writes before its report.
const MARK: &[u8] = b"\0jobwarden-pipeline\0";
/// The exit code that bash gives a stage which SIGPIPE has ended.
const BROKEN_PIPE: i32 = 141;
/// Programs that exit with 1 when they have found nothing.
const SEARCHES: [&str; 6] = ["grep", "egrep", "fgrep", "zgrep", "pgrep", "rg"];
/// What `xargs` exits with when a search has found nothing, and when a signal such as SIGPIPE has ended it.
const XARGS_CODES: [i32; 2] = [123, 125];
/// By these a trap would notice the line after the script.
const SEEN_BY_TRAPS: [&str; 5] = ["DEBUG", "PIPESTATUS", "BASH_COMMAND", "$_", "${_}"];

/// A script that ends in a pipeline of several stages.
#[derive(Debug)]
pub struct PipedScript {
    /// The stages of each pipeline that its shell runs.
    pipelines: Vec<Vec<Stage>>,
    /// Where those of its last statement begin.
    last_statement: usize,
    needs_exit_trap: bool,
}

/// A pipeline in which a stage before the last has failed.
#[derive(Debug, PartialEq, Eq)]
pub struct PipeFailure {
    /// The exit code of each stage.
    pub codes: Vec<i32>,
    /// Each stage that has failed comes before a `head`, which may have stopped reading.
    pub may_be_cut_off: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Search,
    SearchUnderXargs,
    Head,
    Other,
}

impl PipedScript {
    /// The line after the script. Without the variable it only keeps the exit code.
    pub(crate) const LAST_LINE: &str =
        "\n{ eval \"${__jobwarden_codes-(exit $?)}\" && :; } 2>/dev/null";

    /// `None` for any other script, and for one that would notice the report.
    pub fn of(script: &str) -> Option<Self> {
        // A last backslash would join the next line to the script.
        if !script.contains('|') || script.trim_end_matches('\n').ends_with('\\') {
            return None;
        }
        let structure = Structure::of(script).filter(|it| it.ends_in_pipeline)?;
        let has_trap = structure.commands.iter().any(|command| runs(command, "trap"));
        let sets = |letter, name| structure.commands.iter().any(|it| sets_option(it, letter, name));
        if sets('v', "verbose")
            || script.contains("BASH_XTRACEFD")
            || (has_trap && SEEN_BY_TRAPS.iter().any(|word| script.contains(word)))
        {
            return None;
        }
        let stages = |Pipeline(stages): &Pipeline| stages.iter().map(|it| Stage::of(it)).collect();
        Some(Self {
            pipelines: structure.pipelines.iter().map(stages).collect(),
            last_statement: structure.pipelines_before_last_statement,
            needs_exit_trap: sets('e', "errexit") && !has_trap,
        })
    }

    /// What bash runs before the script. With `saves_state`, the exit trap also does that of `save.sh`.
    pub(super) fn preamble(&self, saves_state: bool) -> String {
        let mut code = include_str!("pipeline.bash").to_owned();
        if self.needs_exit_trap {
            let save = if saves_state { "__jobwarden_save;" } else { "" };
            code += &format!(
                "builtin trap '{{ __jobwarden_early=early eval \"$__jobwarden_codes\" && :; {save} }} 2>/dev/null' EXIT\n"
            );
        }
        format!("if [ -n \"${{BASH_VERSION-}}\" ]; then\n{code}fi\n")
    }

    /// Takes the shell's report out of all that it has written, and judges it.
    pub fn take_failure(&self, written: &mut Vec<u8>) -> Option<PipeFailure> {
        let start = memmem::find(written, MARK)?;
        let length = memchr::memchr(0, &written[start + MARK.len()..])?;
        let report: Vec<u8> = written.drain(start..=start + MARK.len() + length).collect();
        let mut words = str::from_utf8(&report[MARK.len()..][..length]).ok()?.split(' ');
        let first = if words.next()? == "end" { self.last_statement } else { 0 };
        // The shell's own exit code comes before those of the stages.
        let codes: Vec<i32> = words.skip(1).map(|word| word.parse().ok()).collect::<Option<_>>()?;

        // bash does not say which pipeline ran last, so a failure must be one in each that could have.
        let candidates: Vec<&Vec<Stage>> =
            self.pipelines.iter().skip(first).filter(|it| it.len() == codes.len()).collect();
        let has_failed = |at: &usize| match codes[*at] {
            0 | BROKEN_PIPE => false,
            1 => candidates.iter().all(|stages| stages[*at] != Stage::Search),
            code if XARGS_CODES.contains(&code) => {
                candidates.iter().all(|stages| stages[*at] != Stage::SearchUnderXargs)
            }
            _ => true,
        };
        let last_failed = (0..candidates.first()?.len() - 1).rfind(has_failed)?;
        let may_be_cut_off =
            candidates.iter().any(|it| it[last_failed + 1..].contains(&Stage::Head));
        Some(PipeFailure { codes, may_be_cut_off })
    }
}

impl Stage {
    fn of(words: &[String]) -> Self {
        let Some(program) = Program::of(words) else { return Self::Other };
        let name = program.git_subcommand().unwrap_or(&program.name);
        match (SEARCHES.contains(&name), program.is_under_xargs) {
            (true, false) => Self::Search,
            (true, true) => Self::SearchUnderXargs,
            (false, false) if name == "head" => Self::Head,
            _ => Self::Other,
        }
    }
}

fn runs(command: &SimpleCommand, builtin: &str) -> bool {
    command.words.first().is_some_and(|word| word == builtin)
}

fn sets_option(command: &SimpleCommand, letter: char, name: &str) -> bool {
    let is_option =
        |word: &String| word == name || (word.starts_with('-') && word.contains(letter));
    runs(command, "set") && command.words.iter().any(is_option)
}
