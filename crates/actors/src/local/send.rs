//! Sends input, then waits for the answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jobwarden_core::lifecycle::START_PATIENCE;
use jobwarden_core::protocol::Reply;
use jobwarden_core::terminal::{Key, PipeKey, Screen};
use jobwarden_core::text::Source;
use jobwarden_core::{
    Cursor, Error, ErrorKind, Input, JobId, JobRef, Reason, Result, Signal, Wait,
};
use tokio::time::Instant;

use super::Local;
use super::find::{Answer, Target};

use super::served::Served;
use super::watch::{WaitOutcome, Watch};
use crate::job::{Accepted, JobMsg, Run, Sent, Snapshot, SnapshotRequest, Wake, Write};

/// The most of a send that is looked for as its echo.
const ECHO_BYTES: usize = 1 << 20;

/// How long a full-screen program may take to draw its answer. After an Escape, vim and ncurses
/// wait up to a second to see whether it begins a longer key.
const DRAW_PATIENCE: Duration = Duration::from_millis(1500);

/// After an Escape, vim first waits 25 ms for more without drawing, and then draws the keys before it.
const ESCAPE_PAUSE: Duration = Duration::from_millis(50);

enum Step {
    Signal(Signal),
    Write(Write),
}

impl Local {
    /// The job, if a caller in another process may send it this. That caller may be a sandboxed job,
    /// and what it typed to a job outside the sandbox would run there.
    pub(crate) async fn open_to_other_process(&self, job: JobRef, input: &Input) -> Result<JobRef> {
        let types = !input.text.is_empty() || !input.keys.is_empty() || input.eof;
        if !types || self.engine.workers.last_sandbox(&self.name).is_none() {
            return Ok(job);
        }
        let mut target = self.find(&job).await?;
        let id = target.id;
        if !self.snapshot(&mut target, SnapshotRequest::default()).await?.info.sandboxed {
            return Err(ErrorKind::Denied.error(format!(
                "nothing was sent, as {id} runs outside its session's sandbox and so takes input \
                 only from the client that started it: have that client send it"
            )));
        }
        // By id, since a name may pass to another job.
        Ok(id.into())
    }

    pub(super) async fn send(
        &self,
        job: JobRef,
        input: Input,
        wait: Option<Wait>,
    ) -> Result<Served> {
        let awaits_answer = wait.is_some();
        let mut watch = Watch::new(self, wait.unwrap_or_else(|| Wait::up_to(Duration::MAX)))?;
        input.validate()?;
        let mut target = self.find(&job).await?;
        let id = target.id;
        if target.is_queued() {
            return Err(ErrorKind::NotRunning
                .error(format!("{id} is queued, so nothing was sent: wait until it has started")));
        }
        let request = SnapshotRequest { skips_catch_up: !awaits_answer, ..Wake::Spawned.into() };
        let spawned = self.snapshot(&mut target, request);
        let before = tokio::time::timeout(START_PATIENCE, spawned).await.map_err(|_| {
            ErrorKind::NotRunning
                .error(format!("{id} is still starting, so nothing was sent: send it again"))
        })??;
        let processes = before.inspector.as_ref().ok_or_else(|| ended(id))?;
        let info = &before.info;
        // How text and an end-of-file are written depends on the terminal's mode.
        if info.pty && !input.typed {
            processes.refresh().await;
        }
        let echo = if watch.pattern().is_some() {
            echo_of(&input, &before, target.run.as_deref())
        } else {
            String::new()
        };
        let screen = before.screen.as_ref().map(|screen| screen.text.clone()).unwrap_or_default();
        watch.sent = Some(Sent { at: Cursor::new(before.view.end()), echo, screen });

        let (types, holds_back) =
            (!input.text.is_empty() || !input.keys.is_empty(), ends_in_escape(&input));
        let (cols, rows) = (input.cols, input.rows);
        let steps = steps_of(input, info.pty);
        if !info.interactive && steps.iter().any(|step| matches!(step, Step::Write(_))) {
            return Err(ErrorKind::NoStdin
                .error(format!("{id} has no stdin: start a job with stdin or pty to send to it")));
        }
        if cols.or(rows).is_some() {
            self.order(&mut target, |reply| JobMsg::Resize { cols, rows, reply }).await??;
        }
        let (mut taken, mut is_short) = (0, false);
        for step in steps {
            match step {
                Step::Signal(signal) => {
                    let message = |reply| JobMsg::Signal { signal, reply };
                    self.order(&mut target, message).await?.await?;
                }
                Step::Write(_) if is_short => {}
                Step::Write(write) => {
                    let (count, whole) = self.write(&mut target, write, watch.deadline()).await?;
                    taken += count;
                    is_short = !whole;
                }
            }
        }
        if !awaits_answer && is_short {
            return Err(ErrorKind::NoStdin
                .error(format!("{id} closed its stdin after it had taken {taken} bytes")));
        }
        if !awaits_answer {
            return Ok(Reply::Done.into());
        }
        let mut outcome = self.watch(target, &watch).await?;
        if holds_back && outcome.reason == Reason::Input && outcome.snapshot.screen.is_some() {
            tokio::time::sleep_until(watch.deadline().min(Instant::now() + ESCAPE_PAUSE)).await;
            outcome = self.watch(outcome.target, &watch).await?;
        }
        if types {
            // What is on the screen while an Escape is held back is not yet the whole answer.
            let stale = if holds_back { outcome.snapshot.screen.clone() } else { before.screen };
            outcome = self.await_drawing(outcome, &watch, stale).await?;
        }
        self.report_wait(outcome, &watch, is_short.then_some(taken)).await
    }

    /// A full-screen program looks as if it waited for input before it has drawn its answer too. So
    /// the wait goes on for a while, as long as the screen is the `stale` one.
    async fn await_drawing(
        &self,
        mut outcome: WaitOutcome,
        watch: &Watch,
        stale: Option<Screen>,
    ) -> Result<WaitOutcome> {
        let until = watch.deadline().min(Instant::now() + DRAW_PATIENCE);
        while outcome.reason == Reason::Input && stale.is_some() && outcome.snapshot.screen == stale
        {
            let wake = Wake::On { past: Some(outcome.snapshot.view.end()), end: true };
            let drawing = self.snapshot(&mut outcome.target, wake.into());
            if Instant::now() >= until || tokio::time::timeout_at(until, drawing).await.is_err() {
                break;
            }
            outcome = self.watch(outcome.target, watch).await?;
        }
        Ok(outcome)
    }

    /// Calls the job's actor with one step of a send, which fails if the job has ended.
    async fn order<T>(
        &self,
        target: &mut Target,
        message: impl Fn(tokio::sync::oneshot::Sender<T>) -> JobMsg,
    ) -> Result<T> {
        match self.call(target, message).await? {
            Answer::Live(answer) => Ok(answer),
            Answer::Ended(_) => Err(ended(target.id)),
        }
    }

    /// How many bytes the job took by the deadline, and whether that was all.
    async fn write(
        &self,
        target: &mut Target,
        write: Write,
        deadline: Instant,
    ) -> Result<(u64, bool)> {
        let id = target.id;
        let message = |reply| JobMsg::Write { write: write.clone(), reply };
        let Accepted { taken, mut done } = self.order(target, message).await??;
        let mut outcome =
            tokio::time::timeout_at(deadline, &mut done).await.ok().and_then(Result::ok);
        if outcome.is_none() {
            // Once the actor has answered again, it has seen the withdrawal and the count is final.
            done.close();
            self.snapshot(target, SnapshotRequest::default()).await?;
            outcome = done.try_recv().ok();
        }
        match (outcome, taken.load(Ordering::Relaxed)) {
            (Some(false), 0) => {
                Err(ErrorKind::NoStdin
                    .error(format!("{id} has closed its stdin, so nothing was sent")))
            }
            (outcome, taken) => Ok((taken, outcome == Some(true))),
        }
    }
}

fn ends_in_escape(input: &Input) -> bool {
    match input.keys.last() {
        Some(key) => "Escape".parse().is_ok_and(|escape: Key| escape == *key),
        None => input.text.ends_with(b"\x1b"),
    }
}

fn ended(id: JobId) -> Error {
    ErrorKind::NotRunning
        .error(format!("{id} has ended, so nothing was sent: read its output, or start it again"))
}

/// A pipe has no echo, and nor has a password prompt. A line editor echoes by itself.
fn echo_of(input: &Input, job: &Snapshot, run: Option<&Run>) -> String {
    let mode = job.inspector.as_ref().and_then(|processes| processes.line_mode());
    let echoes = mode.is_some_and(|mode| mode.echo || !mode.canonical);
    let length = if echoes { input.text.len().min(ECHO_BYTES) } else { 0 };
    let mut echo = String::from_utf8_lossy(&input.text[..length]).into_owned();
    if let Some(run) = run {
        run.recipe.secrets.mask(&mut echo);
    }
    echo
}

/// A terminal acts on Ctrl+C and Ctrl+D itself. For a pipe they become steps of their own.
fn steps_of(input: Input, terminal: bool) -> Vec<Step> {
    let mut steps: Vec<Step> = input.signal.map(Step::Signal).into_iter().collect();
    let mut write = Write { text: Arc::new(input.text), typed: input.typed, ..Write::default() };
    let push = |steps: &mut Vec<Step>, write: Write| {
        steps.extend(
            (write.eof || !write.text.is_empty() || !write.keys.is_empty())
                .then_some(Step::Write(write)),
        );
    };
    let mut eof = input.eof;
    for key in input.keys {
        match key.for_pipe() {
            PipeKey::Interrupt if !terminal => {
                push(&mut steps, std::mem::take(&mut write));
                steps.push(Step::Signal(Signal::Int));
            }
            PipeKey::Eof if !terminal => {
                push(&mut steps, Write { eof: true, ..std::mem::take(&mut write) });
                eof = false;
            }
            _ => write.keys.push(key),
        }
    }
    push(&mut steps, Write { eof, ..write });
    steps
}
