//! A host's `run` and `spawn`: jobs whose exact input and output travel in frames.
//!
//! Each stream has a window, which its receiver opens again as it takes the bytes. So a slow reader
//! slows only its own job, and costs neither side more memory than that.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use jobwarden_actors::{CancellationToken, Follow, Job};
use jobwarden_core::lock::locked;
use jobwarden_core::{Error, ErrorKind, Input, JobInfo, JobSpec, Result, Status, Stream};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::frame::{self, Frame, MOST_BODY_BYTES};
use super::incoming::{MOST_VALUES, has_more_values_than};
use super::opening::{Opening, opened};
use super::outbox::Outbox;
use crate::arguments::invalid;
use crate::{fields, jobs};

/// How many bytes of a stream may be on their way, or wait to be taken.
const WINDOW_BYTES: usize = 1 << 20;
/// How many bytes one `…-taken` frame stands for. No page of output is longer.
const STEP_BYTES: usize = 256 << 10;
/// How long after a job has begun to refuse input its end may be announced.
const END_PATIENCE: Duration = Duration::from_secs(10);

/// The open pipes of one client.
pub(super) struct Pipes {
    open: Arc<Mutex<HashMap<u64, Handle>>>,
    session: Opening,
    outbox: Outbox,
    gone: CancellationToken,
}

/// Where a pipe's frames go. Dropping it ends the pipe and its job, without a word to the client.
struct Handle {
    windows: Arc<Windows>,
    /// `None` once the input has ended.
    input: Option<mpsc::UnboundedSender<Vec<u8>>>,
    /// Ends the pipe with an error.
    refuse: oneshot::Sender<Error>,
}

/// How many more bytes may be sent on each stream.
struct Windows {
    stdin: Semaphore,
    stdout: Semaphore,
    stderr: Semaphore,
}

impl Pipes {
    /// All of them end when `gone` is cancelled.
    pub fn new(session: Opening, outbox: Outbox, gone: CancellationToken) -> Self {
        Self { open: Arc::default(), session, outbox, gone }
    }

    /// This never waits, so no pipe holds up the messages behind its frame.
    pub fn receive(&self, frame: Frame) {
        let (id, mut open) = (frame.pipe, locked(&self.open));
        match open.get_mut(&id) {
            None if matches!(&*frame.kind, "run" | "spawn") => {
                _ = open.insert(id, self.begin(frame))
            }
            // The client had not heard of the pipe's end yet.
            None => {}
            Some(_) if frame.kind == "close" => _ = open.remove(&id),
            Some(handle) => {
                if let Err(error) = handle.receive(frame)
                    && let Some(handle) = open.remove(&id)
                {
                    let _ = handle.refuse.send(error);
                }
            }
        }
    }

    fn begin(&self, frame: Frame) -> Handle {
        let ((input, given), (refuse, refused)) = (mpsc::unbounded_channel(), oneshot::channel());
        let [stdin, stdout, stderr] = [WINDOW_BYTES; 3].map(Semaphore::new);
        let windows = Arc::new(Windows { stdin, stdout, stderr });
        let (id, outbox, is_spawn) = (frame.pipe, self.outbox.clone(), frame.kind == "spawn");
        let pipe = Pipe { id, outbox, is_spawn, windows: windows.clone() };
        let (session, open) = (self.session.clone(), self.open.clone());
        let work = async move {
            let running = AssertUnwindSafe(pipe.run(frame, session, given)).catch_unwind();
            let fault = |_| {
                Err(ErrorKind::NotRunning.error("jobwarden failed in this call: see its stderr"))
            };
            let outcome = tokio::select! {
                biased;
                refusal = refused => Err(refusal.ok()?),
                outcome = running => outcome.unwrap_or_else(fault),
            };
            locked(&open).remove(&id);
            match outcome {
                Ok(job) => pipe.tell("ended", fields::exit(&job).into()).await,
                Err(error) => pipe.tell("failed", fields::error(&error).into()).await,
            }
            Some(())
        };
        tokio::spawn(self.gone.clone().run_until_cancelled_owned(Box::pin(work)));
        Handle { windows, input: Some(input), refuse }
    }
}

impl Handle {
    fn receive(&mut self, frame: Frame) -> Result<()> {
        let widen = |window: &Semaphore| {
            window.add_permits(
                STEP_BYTES.min(WINDOW_BYTES.saturating_sub(window.available_permits())),
            );
        };
        match &*frame.kind {
            "stdout-taken" => widen(&self.windows.stdout),
            "stderr-taken" => widen(&self.windows.stderr),
            "eof" => self.input = None,
            "stdin" => {
                let room = self.windows.stdin.try_acquire_many(frame.body.len() as u32);
                let fault = "the input is more than 1 MiB ahead of the job: wait for stdin-taken";
                let room = room.ok().filter(|_| !frame.is_too_long);
                room.ok_or_else(|| ErrorKind::Limit.error(fault))?.forget();
                if let Some(input) = self.input.as_ref().filter(|_| !frame.body.is_empty()) {
                    let _ = input.send(frame.body);
                }
            }
            kind => {
                return Err(invalid(format!("an open pipe takes no frame of the kind {kind:.60}")));
            }
        }
        Ok(())
    }
}

/// The side of a pipe that runs its job.
struct Pipe {
    id: u64,
    outbox: Outbox,
    /// A `run` keeps all its output, so that has no windows, and it is not told of its start.
    is_spawn: bool,
    windows: Arc<Windows>,
}

impl Pipe {
    /// Gives the job once all its processes are gone and all its output is sent.
    async fn run(
        &self,
        start: Frame,
        session: Opening,
        input: mpsc::UnboundedReceiver<Vec<u8>>,
    ) -> Result<JobInfo> {
        let session = opened(session).await?;
        let spec = spec_of(start).map_err(|mut error| {
            error.message = session.redact(error.message);
            error
        })?;
        let has_stdin = spec.stdin;
        let follow = session.pipe(spec).await?;
        let job = follow.job().clone();
        if self.is_spawn {
            let pid = job.status().await?.pid;
            self.tell("started", json!({"job": job.id().to_string(), "pid": pid})).await;
        }
        let ended = tokio::select! {
            biased;
            ended = self.pass_output(follow) => ended?,
            Err(error) = self.pass_input(&job, input), if has_stdin => return Err(error),
        };
        if ended.status == Status::Failed && ended.pid.is_none() {
            let mut error = ErrorKind::SpawnFailed.error(ended.detail.unwrap_or_default());
            error.job = Some(ended.id);
            return Err(error);
        }
        Ok(ended)
    }

    async fn pass_output(&self, mut follow: Follow) -> Result<JobInfo> {
        let job = follow.job().clone();
        // This ends what the command leaves. It costs two calls, so it begins only when it is needed.
        let mut sweep = pin!(async { job.await_end().await.and(job.cancel().await) }.fuse());
        let mut has_leftovers = false;
        loop {
            let page = tokio::select! {
                biased;
                swept = &mut sweep, if has_leftovers => {
                    swept?;
                    continue;
                }
                page = follow.next() => page?,
            };
            let Some(page) = page else { return job.status().await };
            if page.skipped > 0 {
                let lost =
                    format!("{} bytes of output were lost when the session closed", page.skipped);
                return Err(ErrorKind::NotRunning.error(lost));
            }
            has_leftovers |= page.job.leftover > 0;
            for chunk in page.chunks {
                let (kind, window) = match chunk.stream {
                    Stream::Stderr => ("stderr", &self.windows.stderr),
                    _ => ("stdout", &self.windows.stdout),
                };
                // Once the processes are gone the rest is bounded, and must not keep the end from a
                // client that does not read.
                if self.is_spawn && !sweep.is_terminated() {
                    tokio::select! {
                        biased;
                        Ok(room) = window.acquire_many(chunk.bytes.len() as u32) => room.forget(),
                        swept = &mut sweep => drop(swept?),
                    }
                }
                self.send(kind, chunk.bytes).await;
            }
            if page.done {
                return Ok(page.job);
            }
        }
    }

    /// Input for a job that has closed its stdin, or has ended, is thrown away.
    async fn pass_input(
        &self,
        job: &Job,
        mut input: mpsc::UnboundedReceiver<Vec<u8>>,
    ) -> Result<()> {
        job.await_start().await?;
        let (mut is_open, mut taken) = (true, 0);
        while let Some(mut bytes) = input.recv().await {
            // Behind a link, each send is a round trip.
            while bytes.len() < STEP_BYTES
                && let Ok(more) = input.try_recv()
            {
                bytes.extend(more);
            }
            taken += bytes.len();
            is_open = is_open && feed(job, Input::typed(bytes)).await?;
            while taken >= STEP_BYTES {
                taken -= STEP_BYTES;
                self.windows.stdin.add_permits(STEP_BYTES);
                self.send("stdin-taken", Vec::new()).await;
            }
        }
        if is_open {
            feed(job, Input::default().eof()).await?;
        }
        Ok(())
    }

    async fn tell(&self, kind: &str, fields: Value) {
        self.send(kind, fields.to_string().into_bytes()).await;
    }

    async fn send(&self, kind: &str, body: Vec<u8>) {
        self.outbox.send(frame::head(self.id, kind, body.len()), body).await;
    }
}

/// Says whether the job's stdin was still open.
async fn feed(job: &Job, input: Input) -> Result<bool> {
    match job.feed(input).await {
        Ok(()) => Ok(true),
        Err(error) if error.kind == ErrorKind::NoStdin => Ok(false),
        // Only the job's end excuses this kind of error. Otherwise input would be lost in silence.
        Err(error) if error.kind == ErrorKind::NotRunning => {
            match tokio::time::timeout(END_PATIENCE, job.await_end()).await {
                Ok(Ok(_)) => Ok(false),
                _ => Err(error),
            }
        }
        Err(error) => Err(error),
    }
}

fn spec_of(start: Frame) -> Result<JobSpec> {
    let Frame { kind, body, is_too_long, .. } = start;
    if is_too_long || has_more_values_than(&body, MOST_VALUES) {
        return Err(ErrorKind::Limit.error(format!(
            "nothing ran, as the arguments of {kind} have more than {} MiB or {MOST_VALUES} values: \
             pass them as input, or in a file",
            MOST_BODY_BYTES >> 20
        )));
    }
    let arguments = serde_json::from_slice(&body).map_err(|cause| {
        invalid(format!(
            "the arguments of {kind} are not JSON with valid Unicode in each string ({cause}): \
             pass other bytes as input, or have a script make them with printf"
        ))
    })?;
    jobs::piped_spec(&kind, arguments)
}
