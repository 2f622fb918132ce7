//! The command line: one file for each command, and what they share.

mod attach;
mod clean;
mod completions;
mod conditions;
mod describe;
mod doctor;
mod exit;
mod job_options;
mod json;
mod kill;
mod logs;
mod lookup;
mod ls;
mod man;
mod mcp;
mod output;
mod parent;
mod reach;
mod restart;
mod run;
#[cfg(unix)]
mod sandbox;
mod screen;
mod send;
mod serve;
mod sessions;
mod settings;
mod setup;
mod signals;
mod spinner;
mod start;
mod status;
mod stdio;
mod stop;
mod table;
mod terminal;
mod top;
mod units;
mod up;
mod wait;
mod worker;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use exit::{Failure, Outcome};
use settings::Settings;

const EXAMPLES: &str = "\
Examples:
  jobwarden setup claude
  jobwarden run --timeout 10m 'cargo test'
  jobwarden start --name web --until-port 8000 'python3 -m http.server'
  jobwarden logs -f web
  jobwarden top

Exit codes: 2 for a usage error, 124 for a timeout, 125 for a failure of jobwarden itself.
`run` and `wait` otherwise exit as the job did.";

/// Runs commands in the background for AI agents, and leaves nothing behind
#[derive(Debug, Parser)]
#[command(name = "jobwarden", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(run::Run),
    Start(start::Start),
    Up(up::Up),
    Ls(ls::Ls),
    Status(status::Status),
    Logs(logs::Logs),
    Wait(wait::Wait),
    Send(send::Send),
    Screen(screen::Screen),
    Kill(kill::Kill),
    Restart(restart::Restart),
    Attach(attach::Attach),
    Top(top::Top),
    Sessions(sessions::Sessions),
    Stop(stop::Stop),
    Clean(clean::Clean),
    Setup(setup::Setup),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
    Mcp(mcp::Mcp),
    Serve(serve::Serve),
    /// Print the manual page
    #[command(hide = true)]
    Man,
    /// Run a server's jobs inside a sandbox
    #[command(hide = true)]
    Worker(worker::Worker),
    /// Play a part in one of doctor's trials
    #[command(hide = true, subcommand, name = doctor::puppet::COMMAND)]
    Puppet(doctor::puppet::Part),
}

impl Command {
    async fn execute(self, settings: &Settings, flags: &ArgMatches) -> Outcome {
        match self {
            Self::Run(command) => command.execute(settings).await,
            Self::Start(command) => command.execute(settings).await,
            Self::Up(command) => command.execute(settings).await,
            Self::Ls(command) => command.execute(settings).await,
            Self::Status(command) => command.execute(settings).await,
            Self::Logs(command) => command.execute(settings).await,
            Self::Wait(command) => command.execute(settings).await,
            Self::Send(command) => command.execute(settings).await,
            Self::Screen(command) => command.execute(settings).await,
            Self::Kill(command) => command.execute(settings).await,
            Self::Restart(command) => command.execute(settings).await,
            Self::Attach(command) => command.execute(settings).await,
            Self::Top(command) => command.execute(settings).await,
            Self::Sessions(command) => command.execute(settings).await,
            Self::Stop(command) => command.execute(settings).await,
            Self::Clean(command) => command.execute(settings).await,
            Self::Setup(command) => command.execute(settings, flags),
            Self::Doctor(command) => command.execute(settings).await,
            Self::Completions(command) => command.execute(Cli::command()),
            Self::Mcp(command) => command.execute(settings).await,
            Self::Serve(command) => command.execute(settings).await,
            Self::Puppet(part) => part.execute().await,
            Self::Worker(command) => command.execute().await,
            Self::Man => man::execute(Cli::command()),
        }
    }

    /// A server spreads many clients over the cores. Everything else starts faster on one thread.
    fn runtime(&self) -> std::io::Result<tokio::runtime::Runtime> {
        let mut builder = match self {
            Self::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
            _ => tokio::runtime::Builder::new_current_thread(),
        };
        builder.enable_all().build()
    }
}

pub fn main() -> ! {
    #[cfg(windows)]
    terminal::heed_escape_sequences();
    let matches = Cli::command().get_matches();
    let outcome = execute(&matches);
    let wants_json = |flags: &ArgMatches| matches!(flags.try_get_one("json"), Ok(Some(true)));
    if let Err(Failure::Error(error)) = &outcome
        && matches.subcommand().is_some_and(|(_, flags)| wants_json(flags))
    {
        let _ = json::print(json::error(error));
    }
    let code = outcome.unwrap_or_else(Failure::report);
    #[cfg(unix)]
    signals::die_if_interrupted(code);
    std::process::exit(code)
}

fn execute(flags: &ArgMatches) -> Outcome {
    let Cli { command, settings } = Cli::from_arg_matches(flags).unwrap_or_else(|it| it.exit());
    settings.validate()?;
    trace_to_stderr();
    jobwarden::raise_open_file_limit();
    if matches!(
        command,
        Command::Run(_) | Command::Up(_) | Command::Mcp(_) | Command::Serve(_) | Command::Worker(_)
    ) {
        jobwarden::adopt_orphans();
    }
    let runtime = command.runtime().map_err(Failure::of("the runtime cannot start"))?;
    // Dropping a start that is still in flight would end a job of the detached session.
    let keeps_calls = matches!(command, Command::Mcp(_));
    let outcome = runtime.block_on(async {
        signals::prepare_for_children().map_err(Failure::of("signals cannot be caught"))?;
        command.execute(&settings, flags).await
    });
    if keeps_calls {
        std::mem::forget(runtime);
    } else {
        // A thread may be blocked for ever on a pipe that nobody reads.
        runtime.shutdown_background();
    }
    #[cfg(unix)]
    let outcome = outcome.map_err(|failure| sandbox::explain(failure, &settings));
    outcome
}

fn trace_to_stderr() {
    let Ok(filter) = std::env::var("JOBWARDEN_LOG") else { return };
    match filter.parse::<Targets>() {
        Ok(targets) => {
            let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
            tracing_subscriber::registry()
                .with(lines.log_internal_errors(false))
                .with(targets)
                .init();
        }
        Err(error) => output::note(format!("JOBWARDEN_LOG is ignored: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent_and_each_is_in_the_reference() {
        Cli::command().debug_assert();
        let (program, reference) = (Cli::command(), include_str!("../../docs/cli.md"));
        let commands = program.get_subcommands().chain([&program]);
        for flag in
            commands.flat_map(clap::Command::get_arguments).filter(|flag| !flag.is_hide_set())
        {
            let name = flag.get_long().map(|long| format!("--{long}")).unwrap_or_default();
            assert!(reference.contains(&name), "docs/cli.md lacks {name}");
        }
    }
}
