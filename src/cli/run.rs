//! `jobwarden run`: a job in the foreground.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use jobwarden::{
    ErrorKind, Exit, Follow, Input, Job, JobInfo, JobSpec, Kill, Session, Signal, Status, Wait,
};

use super::exit::{self, Failure, Outcome};
use super::job_options::JobOptions;
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};
use super::terminal::{self, Keyboard, Mode, Relay};
use super::{describe, output, reach, stdio};

/// How long the last output of a job that was told to end may wait for a slow reader.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const SIGNALLED: &str = "jobwarden run was signalled";

const EXAMPLES: &str = "\
Examples:
  jobwarden run --timeout 10m 'make -j8 test'
  jobwarden run -- python3 -c 'print(1)'
  sort names | jobwarden run 'uniq -c'

Ctrl+C goes to the job. A second one sends TERM, and a third KILL.";

/// Run a command in the foreground, and leave nothing behind
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
#[command(
    override_usage = "jobwarden run [OPTIONS] COMMAND\n       jobwarden run [OPTIONS] -- PROGRAM [ARG]..."
)]
pub struct Run {
    #[command(flatten)]
    job: JobOptions,
    /// Pass stdin on to the job, which is the default
    #[arg(long, overrides_with = "no_stdin")]
    stdin: bool,
    /// Leave stdin unread: the job reads end-of-file
    #[arg(short, long)]
    no_stdin: bool,
}

impl Run {
    pub async fn execute(mut self, settings: &Settings) -> Outcome {
        let mut spec = self.job.spec(settings, terminal::size().unwrap_or_default())?;
        // A program such as rg searches a pipe on its stdin, and files if it has a device there.
        spec.stdin_is_terminal = std::io::stdin().is_terminal();
        self.no_stdin |= !self.job.pty && stdio::stdin_is_null();
        spec.split = !self.job.pty;
        spec.stdin = !self.no_stdin;
        let mut signals = Signals::catch(ENDINGS.into_iter().chain([Signal::Winch]))?;
        let held = tokio::select! {
            held = reach::hold(settings, "run") => held?,
            signal = signals.next_ending() => return Ok(exit::of_signal(signal)),
        };
        let outcome = self.supervise(&held.session, spec, signals).await;
        held.release().await;
        match outcome {
            Err(Failure::ClosedPipe) => Ok(exit::of_signal(Signal::Pipe)),
            outcome => outcome,
        }
    }

    async fn supervise(&self, session: &Session, spec: JobSpec, mut signals: Signals) -> Outcome {
        let mut follow = session.pipe(spec).await?;
        let job = follow.job().clone();
        job.notes().iter().for_each(output::note);
        tokio::select! {
            biased;
            started = await_start(&job) => started?,
            signal = signals.next_ending() => {
                job.kill(Kill::default().reason(SIGNALLED).max_bytes(0).peek()).await?;
                return Ok(exit::of_signal(signal));
            }
        }
        let on_screen = self.job.pty && std::io::stdout().is_terminal();
        let typing = on_screen && !self.no_stdin && terminal::is_foreground();
        let mode = typing.then(Mode::raw).transpose()?;
        if !self.no_stdin {
            tokio::spawn(pass_stdin(job.clone()));
        }
        let resizes = self.job.pty && !self.job.has_fixed_size();
        let mut relay = on_screen.then(Relay::default);
        let ended = tokio::select! {
            ended = pass_output(&mut follow, relay.as_mut()) => ended,
            ended = pass_signals(&job, signals, resizes) => ended,
        };
        drop((relay, mode));
        if ended.is_err() {
            let _ = job.cancel().await;
        }
        let ended = ended?;
        // Whoever signalled this process knows why the job ended, and gets the job's own answer.
        let was_signalled = ended.kill_reason.as_deref() == Some(SIGNALLED);
        if was_signalled && ended.exit == Some(Exit::Code(exit::SUCCESS)) {
            return Ok(exit::SUCCESS);
        }
        let is_news = !was_signalled && (ended.status != Status::Exited || self.job.persist);
        if let Some(detail) = ended.detail.as_ref().filter(|_| is_news) {
            output::note(detail);
        }
        if ended.status == Status::Exited && !ended.success() {
            name_port_holder(&job).await;
        }
        Ok(exit::of_job(&ended))
    }
}

/// Says who holds the port, if the job has failed because that was taken.
async fn name_port_holder(job: &Job) {
    if let Ok(report) = job.wait(Wait::up_to(Duration::ZERO).max_bytes(0).peek()).await {
        report.port_holder.iter().for_each(output::note);
    }
}

/// Returns when the job is not queued any more. Until then it can take neither input nor a signal.
async fn await_start(job: &Job) -> Outcome<()> {
    let info = job.status().await?;
    // A person would otherwise see nothing happen. A script gets only the job's own bytes.
    if info.status == Status::Queued && std::io::stderr().is_terminal() {
        output::note(describe::state(&info));
    }
    job.await_start().await?;
    Ok(())
}

async fn pass_output(follow: &mut Follow, mut relay: Option<&mut Relay>) -> Outcome<JobInfo> {
    let (job, mut is_sweeping) = (follow.job().clone(), false);
    while let Some(mut page) = follow.next().await? {
        if page.skipped > 0 {
            let lost =
                format!("{} bytes of output were lost when the session closed", page.skipped);
            return Err(ErrorKind::NotRunning.error(lost).into());
        }
        // Leftovers may write as they end, so the reading goes on beside this.
        if page.job.status.has_ended() && !page.done && !is_sweeping {
            let job = job.clone();
            tokio::spawn(async move { job.cancel().await });
            is_sweeping = true;
        }
        if let Some(relay) = &mut relay {
            page.chunks.iter_mut().for_each(|chunk| chunk.bytes = relay.filter(&chunk.bytes));
        }
        output::pass_on(page.chunks).await?;
        if page.done {
            return Ok(page.job);
        }
    }
    Ok(job.status().await?)
}

async fn pass_stdin(job: Job) {
    let mut keyboard = Keyboard::open();
    while let Some(bytes) = keyboard.next().await {
        let input = if bytes.is_empty() { Input::default().eof() } else { Input::typed(bytes) };
        if job.feed(input).await.is_err() {
            return;
        }
    }
}

/// Returns only if a signal ended the job and its output is stuck behind a reader.
async fn pass_signals(job: &Job, mut signals: Signals, resizes: bool) -> Outcome<JobInfo> {
    let mut suspends = Signals::catch([Signal::Tstp])?;
    let mut escalation = [Signal::Term, Signal::Kill].into_iter();
    let (mut kills, mut was_interrupted) = (tokio::task::JoinSet::new(), false);
    loop {
        let signal = tokio::select! {
            signal = signals.next() => signal,
            signal = suspends.next() => signal,
            Some(Ok(ended)) = kills.join_next() => return ended,
        };
        let first = match signal {
            Signal::Winch => {
                if let Some(size) = terminal::size().filter(|_| resizes) {
                    let _ = job.feed(Input::default().resize(size)).await;
                }
                continue;
            }
            #[cfg(unix)]
            Signal::Tstp => {
                suspend(job).await;
                continue;
            }
            Signal::Int if !std::mem::replace(&mut was_interrupted, true) => {
                if job.feed(Input::default().signal(signal)).await.is_ok() {
                    continue;
                }
                Signal::Term
            }
            Signal::Int => escalation.next().unwrap_or(Signal::Kill),
            signal => signal,
        };
        let (job, kill) = (job.clone(), Kill::default().signal(first).reason(SIGNALLED));
        kills.spawn(async move {
            let ended = job.kill(kill.max_bytes(0).peek()).await?.job;
            tokio::time::sleep(LAST_OUTPUT).await;
            Ok(ended)
        });
    }
}

/// The job is in a session of its own, where the terminal's Ctrl+Z does not reach it.
#[cfg(unix)]
async fn suspend(job: &Job) {
    let _ = job.feed(Input::default().signal(Signal::Stop)).await;
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
    let _ = job.feed(Input::default().signal(Signal::Cont)).await;
}
