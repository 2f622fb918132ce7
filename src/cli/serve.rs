//! `jobwarden serve`: a session's server, in the foreground, detached, or at the far end of a link.

use std::fs::File;
use std::time::Duration;

use clap::Args;
use jobwarden::{CancellationToken, JobSystem, Link, Listener, Result};

use super::exit::{FAILED, Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};
use super::units::parse_duration;
use super::{output, reach, stdio};

const DETACHED_IDLE: Duration = Duration::from_secs(60);
/// How long the last frames may wait for a link that has stopped taking them.
const LAST_FRAMES: Duration = Duration::from_secs(2);

const EXAMPLES: &str = "\
Examples:
  jobwarden serve --session builds --max-jobs 8
  jobwarden serve --idle 10m

`start` launches a server by itself when there is none. TERM, HUP or Ctrl+C ends the jobs, then the server.";

/// Serve a session in the foreground
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// Exit after this long without a live job or a client, or 0 for never
    /// [default: never, and 1m for a server that was launched]
    #[arg(long, env = "JOBWARDEN_IDLE", value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,
    /// Tell the launcher on stdout whether the server is ready
    #[arg(long, hide = true)]
    detached: bool,
    /// Be the far end of --host or --via
    #[arg(long, hide = true, conflicts_with = "detached")]
    stdio: bool,
}

impl Serve {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut signals = Signals::catch(ENDINGS)?;
        // The command of a link may pass on the very variables that chose it.
        if self.stdio {
            return answer_stdio(settings, signals).await;
        }
        if settings.is_far() {
            return Err(Failure::usage("serve runs on this machine: leave out --host and --via"));
        }
        let (system, listener) = match open(settings).await {
            Ok(opened) => opened,
            Err(error) if self.detached => {
                output::print(Link::launch_outcome(Err(&error)))?;
                return Ok(FAILED);
            }
            Err(error) => return Err(error.into()),
        };
        if self.detached {
            // The launcher may be gone already, and others still want the server.
            let _ = output::print(Link::launch_outcome(Ok(())));
            leave_launcher(&system, settings.session_name());
        } else {
            output::note(format!("serving the session {}", settings.session_name()));
        }
        let idle = self.idle.or(self.detached.then_some(DETACHED_IDLE));
        tokio::select! {
            _ = signals.next() => listener.close().await,
            () = listener.closed() => {}
            () = listener.idle(idle.filter(|idle| !idle.is_zero()).unwrap_or(Duration::MAX)) => {}
        }
        system.shutdown().await;
        Ok(SUCCESS)
    }
}

async fn open(settings: &Settings) -> Result<(JobSystem, Listener)> {
    let system = JobSystem::open(settings.config()).await?;
    let listener = system.session(settings.session_name()).await?.listen().await?;
    Ok((system, listener))
}

/// From here on a panic, or what `JOBWARDEN_LOG` asks for, goes to a file beside the socket.
fn leave_launcher(system: &JobSystem, session: &str) {
    let log = system.session_dir(session).and_then(|dir| File::create(dir.join("server.log")).ok());
    if let Some(log) = log.or_else(|| File::create(stdio::NULL).ok()) {
        stdio::redirect_output(log);
    }
}

async fn answer_stdio(settings: &Settings, mut signals: Signals) -> Outcome {
    let (link, written) =
        stdio::stdio_socket().map_err(Failure::of("the link cannot be set up"))?;
    let stop = CancellationToken::new();
    let stopping = stop.clone().drop_guard();
    tokio::spawn(async move { (signals.next().await, stopping).0 });
    Link::answer(link, &reach::program(), settings.config(), stop).await;
    let _ = tokio::time::timeout(LAST_FRAMES, written).await;
    Ok(SUCCESS)
}
