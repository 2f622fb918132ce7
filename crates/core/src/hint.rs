//! The one table of hints. A hint is a sentence that names the likely cause of a disappointment,
//! and the argument that cures it. It stands beside a success only where that is misleading.

use std::time::Duration;

use crate::question::ends_in_question;
pub use crate::question::needs_raw;
use crate::script::Structure;
use crate::shell::MissingDefinition;
use crate::text::Text;
use crate::{Command, Exit, JobInfo, JobSpec, Reason, Signal, Status, Wait};

/// What the shell exits with when it cannot find a command.
const NOT_FOUND: i32 = 127;
/// What it exits with when KILL has ended its last command.
const KILLED: i32 = 137;

/// What programs say, in lower case, when a sandbox refuses them a file or the network.
const REFUSALS: &[&str] = &[
    "read-only file system",
    "operation not permitted",
    "permission denied",
    "network is unreachable",
    "could not resolve",
    "temporary failure in name resolution",
    "connect tunnel failed",
    "eai_again",
];

/// The note beside a port of a job whose sandbox has a network of its own.
pub const OWN_NETWORK: &str = "its sandbox has a network of its own, so other jobs reach this port \
    and the user's browser does not: start it with unsandboxed for that";

/// How the last note in the `detail` of a job begins, if daemons were ended with it.
pub const ENDED_DAEMONS: &str = "daemons that ";

/// The note for a wait that was shortened to `limit`, and ended for `reason`.
pub fn cut_wait_note(limit: Duration, reason: Option<Reason>) -> String {
    let again = if reason == Some(Reason::Deadline) { "; wait again to go on" } else { "" };
    format!("the wait was cut to max-wait, {} ms{again}", limit.as_millis())
}

/// A likely cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    /// A value in `env` refers to a variable.
    LiteralEnv,
    /// An earlier job changed its shell, and did not persist that.
    Persist,
    /// Either that, or the command is only on the profile's `PATH`.
    PersistOrLogin,
    /// The command may be only on the profile's `PATH`.
    Login,
    /// The command is a function or an alias of the profile, which the job did not get.
    Definition,
    /// The script looks for processes by a pattern that its own shell matches.
    MatchesItself,
    /// The command ended when it read the end of its stdin.
    Stdin,
    /// What would have met the condition was let go.
    Released,
    /// The command keeps its output in a buffer.
    Pty,
    /// No process of the job has the port, which a daemon may open for it.
    UntilOk,
    /// It listens, but not on the port that it was given.
    IgnoredPort,
    /// It has failed, and its next run is coming.
    Restarting,
    /// The prompt was judged by its looks alone.
    GuessedPrompt,
    /// An ended job has no new output, though the answer that had it may have been dropped.
    AlreadyDelivered,
    /// The output is text, and not UTF-8.
    Encoding,
    /// Its sandbox has refused it something.
    Sandbox,
    /// It got a KILL that jobwarden did not send.
    Memory,
    /// It asked a question, and read the end of its stdin as the answer.
    Question,
    /// The output has the byte order mark of little-endian UTF-16.
    Utf16Le,
    /// The output has that of big-endian UTF-16.
    Utf16Be,
    /// Its terminal closed under a child that it had put in the background.
    Nohup,
    /// A stage of its last pipeline has failed before a `head`.
    CutOff,
    /// It has not ended by itself, and a `tail` has all that it printed.
    HeldByTail,
}

impl Hint {
    /// The hint for a command that ended so, though jobwarden did not signal it.
    pub fn of_exit(exit: Exit) -> Option<Self> {
        matches!(exit, Exit::Signal(Signal::Kill) | Exit::Code(KILLED)).then_some(Self::Memory)
    }

    /// The hint for a job without a stdin whose last output this is. `raw` is the end of that
    /// output as it was written, if it [`needs_raw`].
    pub fn of_question(job: &JobInfo, text: &Text, raw: &str) -> Option<Self> {
        let has_met_end = job.status == Status::Exited && !job.interactive && !text.more;
        (has_met_end && ends_in_question(&text.output, raw, !job.success()))
            .then_some(Self::Question)
    }

    /// The hint for raw output with a line that begins with a byte order mark.
    pub fn of_byte_order_mark(raw: &[u8]) -> Option<Self> {
        raw.split(|byte| *byte == b'\n').find_map(|line| match line {
            // That is UTF-32, which cannot be read.
            [0xFF, 0xFE, 0, 0, ..] => None,
            [0xFF, 0xFE, ..] => Some(Self::Utf16Le),
            [0xFE, 0xFF, ..] => Some(Self::Utf16Be),
            _ => None,
        })
    }

    /// The hint for new output that is garbled. With control characters it is not text at all.
    pub fn of_output(text: &Text) -> Option<Self> {
        let is_garbled = text.lossy && text.output.contains(char::REPLACEMENT_CHARACTER);
        (is_garbled && !text.output.contains(|c| matches!(c, '␀'..='␟'))).then_some(Self::Encoding)
    }

    /// The hint for a sandboxed job that has failed with this output.
    pub fn of_failure(job: &JobInfo, text: &Text) -> Option<Self> {
        let is_bad = !job.success() || !job.pipe_codes.is_empty();
        let has_failed = job.sandboxed && job.status == Status::Exited && is_bad;
        let output = has_failed.then(|| text.output.to_ascii_lowercase())?;
        REFUSALS.iter().any(|refusal| output.contains(refusal)).then_some(Self::Sandbox)
    }

    /// The sentence.
    pub fn text(self) -> &'static str {
        match self {
            Self::LiteralEnv => {
                "values in env are literal, so $NAME is not expanded: set it in the command instead"
            }
            Self::Persist => {
                "each job starts afresh: pass persist with a cd, export or source to keep it"
            }
            Self::PersistOrLogin => {
                "each job starts afresh: pass persist with a cd, export or source to keep it, \
                 or run jobwarden with --login for the PATH of your profile"
            }
            Self::Login => {
                "if only your shell's profile puts it on PATH, run jobwarden with --login"
            }
            Self::Definition => {
                "that command is a function or an alias of your login shell, and only a bash script \
                 gets those, from a bash profile: source the file that defines it, or run it in \
                 that shell, as in $SHELL -ic 'COMMAND'"
            }
            Self::MatchesItself => {
                "pgrep -f and pkill -f also find this job's own shell: put one letter of the pattern \
                 in brackets, as in '[s]erver'"
            }
            Self::Released => {
                "with release, nothing is watched once the command exits: leave release out, \
                 or await the daemon with another command"
            }
            Self::Stdin => {
                "it may have exited because its stdin was at its end: pass stdin to keep that open"
            }
            Self::Pty => "it has printed nothing, and may buffer its output on a pipe: pass pty",
            Self::AlreadyDelivered => {
                "it has no new output: read with cursor 0, tail or grep to see what it printed"
            }
            Self::Encoding => {
                "its output is not UTF-8: pass encoding, such as gbk, shift_jis or windows-1252"
            }
            Self::UntilOk => {
                "if a container's daemon opens the port, wait with until_ok, such as 'curl -fs localhost:PORT'"
            }
            Self::IgnoredPort => {
                "it listens, but not on the port that it was given: if it should, pass $PORT in its \
                 command, as in --port $PORT"
            }
            Self::Sandbox => {
                "its sandbox may have refused that: if it must run outside, pass unsandboxed, \
                 which takes the user's approval"
            }
            Self::Memory => {
                "it may have run out of memory, as KILL that jobwarden did not send often comes \
                 from the system: run less at once, or give it more memory"
            }
            Self::Question => {
                "it asked a question and had no stdin: pass pty and answer it, or give it a flag \
                 that skips its questions"
            }
            Self::Utf16Le => "its output is UTF-16: pass encoding utf-16le",
            Self::Utf16Be => "its output is UTF-16: pass encoding utf-16be",
            Self::Nohup => {
                "what it put in the background with & ends when its terminal closes: start that \
                 as a job of its own, or with nohup"
            }
            Self::CutOff => {
                "the stage that failed may only have been cut off by head: run it without head to know"
            }
            Self::HeldByTail => {
                "tail prints nothing until its input ends, and loses it all if the job is ended: \
                 run it without tail, as long output is shortened anyway"
            }
            Self::Restarting => "it is being started again, as a new job with the same name",
            Self::GuessedPrompt => {
                "it may only look like a prompt, as the system does not show whether it reads: \
                 wait again if nothing was asked"
            }
        }
    }
}

/// How much of what a job did to its shell was lost for want of `persist`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LostState {
    /// None.
    #[default]
    Nothing,
    /// It changed its shell on the way to something else.
    Incidental,
    /// Its last step was to change its shell, which can only have been meant for the next job.
    Intended,
}

impl LostState {
    /// What this job will lose.
    pub fn of(spec: &JobSpec) -> Self {
        let (Command::Shell(script) | Command::Sh(script)) = &spec.command else {
            return Self::Nothing;
        };
        let changes_shell = |step: &str| {
            let mut words = step.split_whitespace();
            matches!(
                (words.next(), words.next()),
                (Some("cd" | "." | "source" | "export" | "pushd"), _)
                    | (_, Some("activate" | "use"))
            )
        };
        let mut steps = script.split(['\n', ';', '&']).filter(|step| !step.trim().is_empty());
        if spec.persist {
            Self::Nothing
        } else if steps.next_back().is_some_and(changes_shell) {
            Self::Intended
        } else if steps.any(changes_shell) {
            Self::Incidental
        } else {
            Self::Nothing
        }
    }
}

/// What is known at a job's start, and is not in its [`JobInfo`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Circumstances {
    /// A value in its `env` looks as if it were meant to be expanded.
    pub has_literal_variable: bool,
    /// Its environment is not that of the user's login shell.
    pub lacks_login: bool,
    /// It names a function or an alias of the profile that it does not get.
    pub missing_definition: Option<MissingDefinition>,
    /// What its client's earlier jobs lost.
    pub lost_state: LostState,
    /// It is started again if it fails.
    pub restarts: bool,
    /// What outlives its command is let go.
    pub releases: bool,
}

impl Circumstances {
    /// Those of a job with this spec.
    pub fn new(spec: &JobSpec, has_login: bool, lost_state: LostState) -> Self {
        let has_literal_variable = spec.env.iter().any(|(name, value)| {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let refers_to = |other: &str| {
                value.contains(&format!("${other}")) || value.contains(&format!("${{{other}"))
            };
            [&*name, "PATH", "HOME", "PWD"].into_iter().any(refers_to)
        });
        Self {
            has_literal_variable,
            lacks_login: !has_login,
            missing_definition: None,
            lost_state,
            restarts: spec.restart > 0,
            releases: spec.release,
        }
    }

    /// The hint for a wait on this job that ended for `reason`. The first row that holds counts.
    pub fn hint(self, job: &JobInfo, wait: &Wait, reason: Reason) -> Option<Hint> {
        let code = job.exit_code().filter(|_| job.status == Status::Exited);
        let failed = reason == Reason::Exit && job.status == Status::Exited && code != Some(0);
        let not_found = failed && code == Some(NOT_FOUND);
        let lost_state = not_found && self.lost_state > LostState::Nothing;
        let is_stuck =
            reason == Reason::Deadline && job.status != Status::Queued && !wait.limit.is_zero();
        let was_ended = job.signal().is_some() && job.status != Status::Killed;
        let wants_sign = wait.grep.is_none() && (wait.until.is_some() || wait.until_port.is_some());
        let quit = reason == Reason::Exit && code == Some(0) && job.leftover == 0;
        let has_hung_up = reason == Reason::Exit && code.is_some() && job.pty && job.leftover == 0;
        let is_cut_short = is_stuck || job.status == Status::TimedOut;
        let table = [
            (failed && self.has_literal_variable, Hint::LiteralEnv),
            ((is_stuck || was_ended) && matches_itself(&job.command), Hint::MatchesItself),
            (failed && self.restarts, Hint::Restarting),
            (not_found && self.missing_definition.is_some(), Hint::Definition),
            (
                failed && self.missing_definition == Some(MissingDefinition::Activation),
                Hint::Definition,
            ),
            (failed && self.lost_state == LostState::Intended, Hint::Persist),
            (lost_state && self.lacks_login, Hint::PersistOrLogin),
            (lost_state, Hint::Persist),
            (not_found && self.lacks_login, Hint::Login),
            (has_hung_up && leaves_bare_child(&job.command), Hint::Nohup),
            (is_cut_short && job.bytes == 0 && pipes_to_tail(&job.command), Hint::HeldByTail),
            (quit && wants_sign && self.releases, Hint::Released),
            (quit && wants_sign && !job.interactive, Hint::Stdin),
            (
                is_stuck && wants_sign && wait.until.is_some() && !job.pty && job.bytes == 0,
                Hint::Pty,
            ),
        ];
        table.into_iter().find_map(|(holds, hint)| holds.then_some(hint))
    }
}

/// Whether a script puts something in the background, and neither protects it nor sees to its end.
fn leaves_bare_child(script: &str) -> bool {
    let Some(structure) = script.contains('&').then(|| Structure::of(script)).flatten() else {
        return false;
    };
    let mut words = structure.commands.iter().flat_map(|command| &command.words);
    let sees_to_it = ["nohup", "setsid", "disown", "trap", "wait", "kill", "fg"];
    structure.has_background && !words.any(|word| sees_to_it.contains(&word.as_str()))
}

fn pipes_to_tail(script: &str) -> bool {
    let structure = script.contains("tail").then(|| Structure::of(script)).flatten();
    let mut commands = structure.iter().flat_map(|it| &it.commands);
    commands.any(|it| it.reads_pipe && it.words.first().is_some_and(|word| word == "tail"))
}

/// Whether a script has a `pgrep -f` or `pkill -f` whose pattern has no bracket. The shell of a
/// script of one command becomes that command, and so is not there to be found.
fn matches_itself(script: &str) -> bool {
    let mut steps = script.split(['\n', ';', '&', '|']);
    let finds_itself = |step: &str| {
        let mut words = step.split_whitespace();
        let is_full =
            |word: &str| word == "--full" || (word.starts_with('-') && word.contains('f'));
        words.any(|word| word.ends_with("pgrep") || word.ends_with("pkill"))
            && words.clone().any(is_full)
            && !words.any(|word| word.contains(['[', '^']))
    };
    steps.clone().count() > 1 && steps.any(finds_itself)
}
