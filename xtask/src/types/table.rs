//! What the tools' structs do not say: the words of the enums, and the settings.

use jobwarden::tools::schema::Field;
use jobwarden::tools::schema::Type::{self, Flag, List, Number, Path, Text};

/// Each is named for its enum in `jobwarden-core`.
#[rustfmt::skip]
pub const WORDS: &[(&str, &[&str])] = &[
    ("Status", &["queued", "running", "exited", "killed", "timed_out", "failed", "lost"]),
    ("Reason", &["exit", "pattern", "port", "quiet", "ok", "alert", "input", "deadline"]),
    ("Outcome", &["ok", "error", "killed"]),
    ("Stream", &["stdout", "stderr"]),
    ("ErrorKind", &[
        "invalid_argument", "not_found", "wrong_session", "name_in_use", "spawn_failed",
        "not_running", "no_stdin", "limit", "denied", "storage", "unsupported",
    ]),
];

/// Each has a name, a type and a meaning.
pub const SETTINGS: &[(&str, Type, &str)] = &[
    ("session", Text, "A detached session of this name, whose jobs outlive the host"),
    ("home", Path, "Where logs and records are kept"),
    ("cwd", Path, "Where jobs start"),
    ("host", Text, "Run the jobs on this machine, over ssh"),
    ("via", List(&Text), "Run the jobs behind a command that carries stdio"),
    ("max_jobs", Number, "The most live jobs"),
    ("max_heavy", Number, "The home's places for heavy jobs, as this session counts"),
    ("heavy_if", Text, "Make each job heavy whose command matches this regular expression"),
    ("max_log_bytes", Number, "The cap on one job's log"),
    ("max_store_bytes", Number, "The cap on the whole home"),
    ("keep_ms", Number, "How long an ended job is kept"),
    ("default_timeout_ms", Number, "The timeout of a job that names none"),
    ("max_wait_ms", Number, "The longest that one call waits. There is no limit by default"),
    ("env_policy", Text, "Which variables jobs inherit: inherit, scrub or clean"),
    ("login", Flag, "Take the jobs' environment from the login shell"),
    ("shell", Path, "What runs a command"),
    ("wrap", List(&Text), "Run every job under this command"),
    ("confine", List(&Path), "Let jobs write only there"),
    ("redact", Flag, "False turns the masking of secrets off"),
    (
        "earlier",
        Flag,
        "Have the first result tell what the last session in this directory still had",
    ),
    ("on_end", Text, "Run this when a job ends that no call is waiting for"),
];

pub const MERGE: Field =
    Field::new("merge", Flag, "Send stderr to stdout too, which keeps the order of the two");
