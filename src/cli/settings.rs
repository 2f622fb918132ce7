//! The settings that every command takes, each as a flag and as a variable.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use jobwarden::tools::mcp::Approver;
use jobwarden::{Config, EnvPolicy, ErrorKind, SessionName};
use jobwarden_core::text::Pattern;

use super::units::{parse_duration, parse_size};

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Settings", about = None, long_about = None)]
pub struct Settings {
    /// The session to use [default: default]
    #[arg(long, global = true, env = "JOBWARDEN_SESSION", value_name = "NAME")]
    pub session: Option<SessionName>,
    /// Reach the session over ssh
    #[arg(long, global = true, env = "JOBWARDEN_HOST")]
    pub host: Option<String>,
    /// Reach the session through a command that carries stdio, such as 'docker exec -i box'
    #[arg(long, global = true, env = "JOBWARDEN_VIA", value_name = "PREFIX", value_parser = parse_words)]
    pub via: Option<Words>,
    /// Where logs and records are kept [default: ~/.local/state/jobwarden]
    #[arg(long, global = true, env = "JOBWARDEN_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The most live jobs [default: 1024]
    #[arg(
        long,
        global = true,
        env = "JOBWARDEN_MAX_JOBS",
        value_name = "N",
        hide_short_help = true
    )]
    pub max_jobs: Option<usize>,
    /// The home's places for heavy jobs [default: a quarter of the cores]
    #[arg(long, global = true, env = "JOBWARDEN_MAX_HEAVY", value_name = "N")]
    #[arg(value_parser = parse_places, hide_short_help = true)]
    pub max_heavy: Option<usize>,
    /// Make each job heavy whose command matches this regular expression
    #[arg(long, global = true, env = "JOBWARDEN_HEAVY_IF", value_name = "REGEX")]
    #[arg(value_parser = parse_pattern, allow_hyphen_values = true, hide_short_help = true)]
    pub heavy_if: Option<String>,
    /// The cap on one job's log [default: 256MiB]
    #[arg(long, global = true, env = "JOBWARDEN_MAX_LOG_BYTES", value_name = "SIZE")]
    #[arg(value_parser = parse_size, hide_short_help = true)]
    pub max_log_bytes: Option<u64>,
    /// The cap on the whole home [default: 2GiB]
    #[arg(long, global = true, env = "JOBWARDEN_MAX_STORE_BYTES", value_name = "SIZE")]
    #[arg(value_parser = parse_size, hide_short_help = true)]
    pub max_store_bytes: Option<u64>,
    /// How long an ended job is kept [default: 7d]
    #[arg(long, global = true, env = "JOBWARDEN_KEEP", value_name = "DURATION")]
    #[arg(value_parser = parse_duration, hide_short_help = true)]
    pub keep: Option<Duration>,
    /// The timeout of a job that names none [default: none]
    #[arg(long, global = true, env = "JOBWARDEN_DEFAULT_TIMEOUT", value_name = "DURATION")]
    #[arg(value_parser = parse_duration, hide_short_help = true)]
    pub default_timeout: Option<Duration>,
    /// The longest that one call waits, or 0 for no limit [default: over MCP 55s or the client's, else none]
    #[arg(long, global = true, env = "JOBWARDEN_MAX_WAIT", value_name = "DURATION")]
    #[arg(value_parser = parse_duration, hide_short_help = true)]
    pub max_wait: Option<Duration>,
    /// Which variables jobs inherit: all, all but secrets, or only the basics [default: inherit]
    #[arg(long, global = true, env = "JOBWARDEN_ENV_POLICY", value_name = "POLICY")]
    #[arg(value_parser = PossibleValuesParser::new(["inherit", "scrub", "clean"]).try_map(|name| name.parse::<EnvPolicy>()))]
    #[arg(hide_short_help = true)]
    env_policy: Option<EnvPolicy>,
    /// Take the jobs' environment from your login shell
    #[arg(long, global = true, env = "JOBWARDEN_LOGIN", hide_short_help = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub login: bool,
    #[cfg_attr(unix, doc = "What runs a COMMAND [default: bash, or sh]")]
    #[cfg_attr(windows, doc = "What runs a COMMAND [default: Git Bash, or PowerShell]")]
    #[arg(
        id = "job_shell",
        long = "shell",
        global = true,
        env = "JOBWARDEN_SHELL",
        value_name = "PROGRAM"
    )]
    #[arg(hide_short_help = true)]
    pub shell: Option<PathBuf>,
    /// Run every job under this command, such as a sandbox
    #[arg(long, global = true, env = "JOBWARDEN_WRAP", value_name = "PREFIX")]
    #[arg(value_parser = parse_words, hide_short_help = true)]
    pub wrap: Option<Words>,
    /// Let jobs write only there, in the temporary directory and to devices; may be repeated
    #[arg(long, global = true, env = "JOBWARDEN_CONFINE", value_name = "DIR")]
    #[arg(value_delimiter = if cfg!(windows) { ';' } else { ':' }, hide_short_help = true)]
    pub confine: Vec<PathBuf>,
    /// Mask secrets in what `run` prints too, and for all clients of a server
    #[arg(long, global = true, env = "JOBWARDEN_REDACT", hide_short_help = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    redact: Option<bool>,
    /// Do not mask secrets in logs, records and results, as with JOBWARDEN_REDACT=false
    #[arg(long, global = true, hide_short_help = true)]
    no_redact: bool,
    /// Let jobs pass the rules and the sandbox of Claude Code, Codex, Gemini CLI or opencode
    #[arg(long, global = true, env = "JOBWARDEN_UNGUARDED", hide_short_help = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub unguarded: bool,
    /// Give a model test runs, installs and tracebacks as they were printed
    #[arg(long, global = true, env = "JOBWARDEN_NO_FOLD", hide_short_help = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub no_fold: bool,
    /// Run this when a job ends that no call is waiting for, with its fields in JOBWARDEN_ENDED_…
    #[arg(long, global = true, env = "JOBWARDEN_ON_END", value_name = "COMMAND")]
    #[arg(hide_short_help = true)]
    pub on_end: Option<String>,
    /// Where jobs start. Only `mcp` has a flag for it.
    #[arg(skip)]
    pub jobs_dir: Option<PathBuf>,
    /// Who allows starts and sends. Only `mcp` has a client to ask.
    #[arg(skip)]
    pub approver: Option<Approver>,
}

/// A command, split as a shell would split it.
#[derive(Debug, Clone)]
pub struct Words(pub Vec<String>);

impl Settings {
    /// clap does not see a conflict between flags on either side of the subcommand.
    pub fn validate(&self) -> jobwarden::Result<()> {
        if self.host.is_some() && self.via.is_some() {
            let message = "--host and --via are two ways to one session: give one";
            return Err(ErrorKind::InvalidArgument.error(message));
        }
        Ok(())
    }

    pub fn session_name(&self) -> &str {
        self.session.as_ref().map_or("default", SessionName::as_str)
    }

    /// Whether the session is behind `--host` or `--via`.
    pub fn is_far(&self) -> bool {
        self.host.is_some() || self.via.is_some()
    }

    pub fn config(&self) -> Config {
        let mut config = self.home.clone().map_or_else(Config::default, Config::at);
        config.max_jobs = self.max_jobs.unwrap_or(config.max_jobs);
        config.max_heavy = self.max_heavy;
        config.heavy_if = self.heavy_if.clone().filter(|pattern| !pattern.is_empty());
        config.max_log_bytes = self.max_log_bytes.unwrap_or(config.max_log_bytes);
        config.max_store_bytes = self.max_store_bytes.unwrap_or(config.max_store_bytes);
        config.keep = self.keep.unwrap_or(config.keep);
        config.default_timeout = self.default_timeout.filter(|limit| !limit.is_zero());
        config.max_wait = self.max_wait.filter(|limit| !limit.is_zero());
        config.env_policy = self.env_policy.unwrap_or_default();
        config.on_end = self.on_end.clone().filter(|script| !script.is_empty());
        config.cwd.clone_from(&self.jobs_dir);
        config.no_redact = self.no_redact || self.redact == Some(false);
        config.redact = !config.no_redact && self.redact == Some(true);
        config.login = self.login;
        config.shell = self.shell.clone().map(Into::into);
        config.wrap = self.wrap.iter().flat_map(|words| &words.0).map(Into::into).collect();
        config.confine.clone_from(&self.confine);
        match self.approver.clone() {
            Some(approver) => config.policy(approver),
            None => config,
        }
    }
}

fn parse_places(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|places| *places > 0).ok_or("give a whole number, 1 or more")
}

fn parse_pattern(text: &str) -> Result<String, String> {
    Pattern::new(text).map(|_| text.into()).map_err(|error| error.message)
}

fn parse_words(text: &str) -> Result<Words, &'static str> {
    // On Windows a backslash is part of a path, and escapes nothing. No argument holds a NUL.
    let text = if cfg!(windows) { text.replace('\\', "\0") } else { text.into() };
    match shlex::split(&text) {
        None => Err("a quote is not closed"),
        Some(words) if words.is_empty() => Err("give a command, such as 'docker exec -i box'"),
        Some(words) => Ok(Words(words.iter().map(|word| word.replace('\0', "\\")).collect())),
    }
}
