//! `jobwarden attach`: the person's terminal, joined to a job.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use jobwarden::{Cursor, ErrorKind, Input, Job, JobInfo, Key, Signal, Status, Stream};
use jobwarden_core::terminal::Modes;
use tokio::sync::mpsc;

use super::exit::{self, Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};
use super::terminal::{self, Keyboard, Mode, Relay};
use super::{describe, logs, lookup, output};

/// How many reads of the keyboard may wait for a job that takes no input. More are dropped, so
/// that the detach key is always seen.
const TYPEAHEAD: usize = 4096;
const CTRL_C: u8 = 3;
/// How long a detach waits for a job to take what was typed before it.
const LAST_KEYS: Duration = Duration::from_secs(1);
const MOST_BEHIND: u64 = 4 << 20;

const EXAMPLES: &str = "\
Examples:
  jobwarden attach j4
  jobwarden attach --read-only --detach-key Ctrl+Q web

What you type is not stored or shown to the agent, unless the job echoes it.";

/// Show a job's screen and type into it; Ctrl+] detaches
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Attach {
    /// An id, a name or a uuid
    job: String,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, Args)]
pub struct Manner {
    /// The control key that detaches
    #[arg(long, value_name = "KEY", default_value = "Ctrl+]", env = "JOBWARDEN_DETACH_KEY", value_parser = parse_detach_key)]
    detach_key: DetachKey,
    /// Only watch an attached job: send no keys and no resizes
    #[arg(long)]
    read_only: bool,
}

#[derive(Debug, Clone)]
struct DetachKey {
    name: String,
    byte: u8,
}

/// Why an attachment is over.
pub enum Parting {
    Detached,
    Ended(Box<JobInfo>),
    Signalled(Signal),
}

impl Attach {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let job = lookup::job(settings, &self.job).await?;
        require_terminal("attach", "`jobwarden send` and `jobwarden logs -f`")?;
        let mut signals = catch_signals()?;
        let parting = self.manner.attach(&job, &mut Keyboard::open(), &mut signals).await?;
        Ok(match parting {
            Parting::Detached => {
                output::note(format!("detached from {}", job.id()));
                SUCCESS
            }
            Parting::Ended(job) => {
                output::note(format!("{} {}", describe::label(&job), describe::state(&job)));
                exit::of_job(&job)
            }
            Parting::Signalled(signal) => exit::of_signal(signal),
        })
    }
}

pub fn require_terminal(command: &str, instead: &str) -> Outcome<()> {
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "{command} needs a terminal on stdin and stdout: in a script, use {instead}"
    )))
}

pub fn catch_signals() -> Outcome<Signals> {
    Signals::catch(ENDINGS.into_iter().chain([Signal::Winch]))
}

impl Manner {
    /// Leaves the terminal as it found it, however the attachment ends.
    pub async fn attach(
        &self,
        job: &Job,
        keyboard: &mut Keyboard,
        signals: &mut Signals,
    ) -> Outcome<Parting> {
        let info = job.status().await?;
        if !info.is_alive() {
            let (id, state) = (info.id, describe::state(&info));
            let ended =
                format!("{id} has ended ({state}): read its output with `jobwarden logs {id}`");
            return Err(ErrorKind::NotRunning.error(ended).into());
        }
        let types = info.interactive && !self.read_only;
        let verb = if types { "attached to" } else { "watching" };
        output::note(format!(
            "{verb} {}; {} detaches",
            describe::label(&info),
            self.detach_key.name
        ));
        let _mode = if info.pty { Mode::raw()? } else { Mode::lines(self.detach_key.byte, types)? };

        let mut view = View { relay: Relay::default(), is_mid_line: false };
        let (inputs, queue) = mpsc::channel(TYPEAHEAD);
        let size = terminal::size().filter(|_| types && info.pty);
        tokio::select! {
            ended = view.show(job, &info, size) => ended.map(|job| Parting::Ended(Box::new(job))),
            parting = self.listen(&info, types, keyboard, signals, inputs) => Ok(parting),
            // Keys that came just before the detach key have been delivered by now.
            () = type_into(job, queue) => Ok(Parting::Detached),
        }
    }

    async fn listen(
        &self,
        job: &JobInfo,
        types: bool,
        keyboard: &mut Keyboard,
        signals: &mut Signals,
        inputs: mpsc::Sender<Input>,
    ) -> Parting {
        let send = |input| _ = types.then(|| inputs.try_send(input));
        loop {
            tokio::select! {
                bytes = keyboard.next() => {
                    let Some(mut bytes) = bytes else { return Parting::Signalled(Signal::Hup) };
                    let detach = bytes.iter().position(|byte| *byte == self.detach_key.byte);
                    let Some(detach) = detach else {
                        if !types && bytes.contains(&CTRL_C) {
                            return Parting::Detached;
                        }
                        send(if bytes.is_empty() { Input::default().eof() } else { Input::typed(bytes) });
                        continue;
                    };
                    // On a pipe, what comes before the key is a line that was never entered.
                    bytes.truncate(if job.pty { detach } else { 0 });
                    send(Input::typed(bytes));
                    break;
                }
                signal = signals.next() => match (signal, terminal::size()) {
                    (Signal::Winch, Some(size)) if job.pty => send(Input::default().resize(size)),
                    (Signal::Winch, _) => {}
                    (Signal::Int, _) if types && !job.pty => send(Input::default().signal(signal)),
                    (Signal::Int, _) if !job.pty => return Parting::Detached,
                    _ => return Parting::Signalled(signal),
                },
            }
        }
        drop(inputs);
        tokio::time::sleep(LAST_KEYS).await;
        Parting::Detached
    }
}

/// A job that has closed its stdin can still be watched, so a failed send ends nothing.
async fn type_into(job: &Job, mut queue: mpsc::Receiver<Input>) {
    while let Some(input) = queue.recv().await {
        if input != Input::typed([]) {
            let _ = job.feed(input).await;
        }
    }
}

struct View {
    relay: Relay,
    is_mid_line: bool,
}

impl View {
    /// Returns when the job has no process left.
    async fn show(
        &mut self,
        job: &Job,
        info: &JobInfo,
        size: Option<jobwarden::Size>,
    ) -> Outcome<JobInfo> {
        let rows = terminal::size().unwrap_or_default().rows().into();
        if let Some(size) = size.filter(|_| info.status == Status::Running) {
            job.feed(Input::default().resize(size)).await?;
        }
        let from = if info.pty {
            // The repaint clears the screen, so what the person had there goes to the scrollback.
            output::print("\n".repeat(rows))?;
            self.repaint(job).await?
        } else {
            logs::start_of_tail(job, info.bytes, rows.saturating_sub(2), None).await?
        };
        let mut follow = job.follow(from);
        while let Some(mut page) = follow.next().await? {
            // A terminal that is far behind a flood skips to the present.
            let is_behind =
                page.skipped > 0 || page.job.bytes.saturating_sub(page.next.offset()) > MOST_BEHIND;
            if info.pty
                && is_behind
                && let Ok(now) = self.repaint(job).await
            {
                follow = job.follow(now);
                continue;
            }
            for chunk in &mut page.chunks {
                (chunk.bytes, chunk.stream) = (self.relay.filter(&chunk.bytes), Stream::Stdout);
                self.is_mid_line =
                    chunk.bytes.last().map_or(self.is_mid_line, |byte| *byte != b'\n');
            }
            output::pass_on(page.chunks).await?;
            if page.done {
                return Ok(page.job);
            }
        }
        Ok(job.status().await?)
    }

    async fn repaint(&mut self, job: &Job) -> Outcome<Cursor> {
        let (picture, cursor) = job.repaint().await?;
        self.is_mid_line = true;
        output::print(self.relay.filter(&picture)).map(|()| cursor)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.relay));
        let _ = output::print(if self.is_mid_line { "\r\n\x1b[J" } else { "" });
    }
}

fn parse_detach_key(name: &str) -> Result<DetachKey, String> {
    let key: Key = name.parse().map_err(|error: jobwarden::Error| error.message)?;
    match key.for_terminal(Modes::default())[..] {
        [byte @ 1..0x20] if !b"\x03\x04\t\n\r\x1b".contains(&byte) => {
            Ok(DetachKey { name: name.into(), byte })
        }
        _ => Err("give a control key that typing does not need, such as Ctrl+] or Ctrl+Q".into()),
    }
}
