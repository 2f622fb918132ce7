//! `jobwarden mcp`: the MCP server on stdio.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jobwarden::tools::{Profile, ToolSet, mcp};
use tokio::sync::SetOnce;

use super::exit::{Failure, Outcome, SUCCESS};
use super::parent;
use super::reach::{self, Held};
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};
use super::stdio;

const EXAMPLES: &str = "\
Examples:
  jobwarden mcp                     the jobs end when the client goes
  jobwarden mcp --client claude     results and waits that suit Claude Code
  jobwarden mcp --session agent     the jobs outlive it, and it finds them again
  jobwarden mcp --host build-box    the jobs run on another machine";

/// Serve the job tools to an MCP client on stdin and stdout
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Mcp {
    /// The set of tools to offer
    #[arg(long, env = "JOBWARDEN_TOOLS", value_name = "SET", default_value = "jobs")]
    #[arg(value_parser = PossibleValuesParser::new(ToolSet::names()).try_map(|name| name.parse::<ToolSet>()))]
    tools: ToolSet,
    /// The client to suit: the form of results, the longest wait and the most output
    #[arg(long, env = "JOBWARDEN_CLIENT", value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(Profile::names()).try_map(|name| name.parse::<Profile>()))]
    client: Option<Profile>,
    /// Where jobs start [default: here, or from ~ or / the client's first root]
    #[arg(long, env = "JOBWARDEN_CWD", value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Have the client allow each of these first; for a host that speaks jobwarden's own methods
    #[arg(long, value_name = "WHAT", value_delimiter = ',', hide_short_help = true)]
    ask: Vec<Question>,
    /// Tell a host's own calls, as a model's are told, what the last session here still had
    #[arg(long, hide_short_help = true)]
    earlier: bool,
    /// Exit when the parent process does, even if a fork of it keeps stdin open
    #[arg(long, hide_short_help = true)]
    exit_with_parent: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Question {
    Start,
    Send,
}

impl Mcp {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut options = mcp::Options::default();
        options.client = self.client;
        options.unguarded = settings.unguarded;
        options.no_fold = settings.no_fold;
        options.is_far = settings.is_far();
        options.earlier = settings.session.is_none() && !settings.is_far();
        options.earlier_for_host = self.earlier;
        options.program = Some(reach::program());
        let here = std::env::current_dir().ok().filter(|_| !settings.is_far());
        let is_nowhere =
            |dir: &PathBuf| dir.parent().is_none() || Some(dir) == std::env::home_dir().as_ref();
        options.prefer_root = self.cwd.is_none() && here.as_ref().is_some_and(is_nowhere);
        options.cwd = match (&self.cwd, here) {
            (Some(dir), Some(here)) if !dir.starts_with("~") => Some(here.join(dir)),
            (dir, here) => dir.clone().or(here),
        };
        let mut settings = settings.clone();
        settings.jobs_dir = self.cwd;
        for question in self.ask {
            let approver = options.approver.take().unwrap_or_default();
            options.approver = Some(match question {
                Question::Start => approver.starts(),
                Question::Send => approver.sends(),
            });
        }
        settings.approver.clone_from(&options.approver);
        let settings = &settings;
        options.max_wait =
            settings.max_wait.map(|limit| if limit.is_zero() { Duration::MAX } else { limit });
        let mut signals = Signals::catch(ENDINGS)?;
        #[cfg(unix)]
        let _flags = stdio::keep_flags();
        let read = stdio::reader().map_err(Failure::of("stdin cannot be used"))?;
        let write = stdio::writer().map_err(Failure::of("stdout cannot be used"))?;

        let tools = match &settings.shell {
            Some(shell) => self.tools.with_shell(shell),
            // The shell of this machine says nothing about the other's.
            None if settings.is_far() => self.tools.with_shell("bash"),
            None => self.tools,
        };

        let held = SetOnce::<Held>::new();
        let open = async {
            let opened = reach::hold(settings, "mcp").await?;
            let session = opened.session.clone();
            let _ = held.set(opened);
            Ok(session)
        };
        tokio::select! {
            () = mcp::serve_with(open, tools, options, read, write) => {}
            () = async { held.wait().await.stopped().await } => {}
            _ = signals.next() => {}
            () = parent::ended(), if self.exit_with_parent => {}
        }
        if let Some(held) = held.get() {
            held.release().await;
        }
        Ok(SUCCESS)
    }
}
