//! Commands that jobwarden runs for itself. They are contained as jobs are, but have no id, no
//! actor and no files.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use jobwarden_core::recipe::{Recipe, SandboxVariables};
use jobwarden_core::redact::Secrets;
use jobwarden_core::text::inert;
use jobwarden_core::{Exit, Result, Stream};
use jobwarden_process::{Program, Sink, Started, Tree};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::disk::Work;
use crate::engine::Engine;

/// How much of the end of each stream is kept, at the least.
const KEPT_BYTES: usize = 2 << 20;
const LAST_WORDS_CHARS: usize = 200;

/// What a command did.
#[derive(Default)]
pub(crate) struct Ran {
    /// `None` if its time ran out.
    pub exit: Option<Exit>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// What has outlived it. Dropping this ends that.
    pub leftovers: Option<Leftovers>,
}

/// The processes that have outlived a command. Dropping this ends them.
pub(crate) struct Leftovers {
    _tree: Box<dyn Tree>,
    /// Reads what they print, since a write to a closed pipe would end them.
    _reader: AbortOnDropHandle<()>,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.exit == Some(Exit::Code(0))
    }

    /// How it ended, as a clause.
    pub fn ending(&self) -> String {
        match self.exit {
            Some(Exit::Code(code)) => format!("exited with {code}"),
            Some(Exit::Signal(signal)) => format!("was ended by {signal}"),
            _ => "did not end in its time".into(),
        }
    }

    /// Its last line, as a clause to append to a sentence about it.
    pub fn last_words(&self, secrets: &Secrets) -> String {
        let last_line = |bytes: &[u8]| {
            let mut text = String::from_utf8_lossy(bytes).into_owned();
            secrets.mask(&mut text);
            Some(inert(text.lines().map(str::trim).rfind(|line| !line.is_empty())?))
        };
        let line = last_line(&self.stderr).or_else(|| last_line(&self.stdout));
        line.map(|line| format!(", saying \"{line:.LAST_WORDS_CHARS$}\"")).unwrap_or_default()
    }
}

impl Sink for Ran {
    fn has_room(&self) -> bool {
        true
    }

    fn accept(&mut self, stream: Stream, bytes: Vec<u8>) {
        let kept = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        if kept.len() > 2 * KEPT_BYTES {
            kept.drain(..kept.len() - KEPT_BYTES);
        }
        kept.extend(bytes);
    }
}

/// Runs a command until it exits. At the deadline, or if this is dropped, it is ended in the
/// background. `program` is called on a pool thread.
pub(crate) async fn run(
    engine: &Engine,
    program: impl FnOnce() -> Result<Program> + Send + 'static,
    deadline: Instant,
) -> Result<Ran> {
    let platform = engine.platform.clone();
    let spawn = engine.disk.run(Work::Spawn, move || platform.start(program()?));
    run_started(async { spawn.await? }, deadline).await
}

/// The same, in the sandbox of a job if that has one.
pub(crate) async fn run_beside(
    engine: &Engine,
    recipe: &Recipe,
    program: impl FnOnce(&SandboxVariables) -> Result<Program>,
    limit: Duration,
) -> Result<Ran> {
    let inside = engine.sandbox_of(recipe).await?;
    let variables = inside.as_ref().map(|inside| inside.variables.clone()).unwrap_or_default();
    let (program, deadline) = (program(&variables)?, Instant::now() + limit);
    match inside {
        Some(inside) => {
            run_started(async { Ok(inside.worker.start(program).await?.0) }, deadline).await
        }
        None => run(engine, move || Ok(program), deadline).await,
    }
}

/// The same, for the command that `start` gives.
async fn run_started(
    start: impl Future<Output = Result<Started>>,
    deadline: Instant,
) -> Result<Ran> {
    let mut ran = Ran::default();
    let running = async {
        let Started { mut tree, mut output, .. } = start.await?;
        let exit = poll_fn(|cx| {
            let exit = tree.poll_exit(cx);
            match exit {
                Poll::Ready(_) => output.drain(&mut ran),
                Poll::Pending => output.poll(&mut ran, cx),
            }
            exit
        });
        ran.exit = exit.await;
        tree.watch();
        if poll_fn(|cx| tree.poll_count(cx)).await == 0 {
            tree.reap();
            tree.release();
        } else {
            let discard = poll_fn(move |cx| {
                output.poll(&mut Ran::default(), cx);
                Poll::Pending
            });
            tree.reap();
            let _reader = AbortOnDropHandle::new(tokio::spawn(discard));
            ran.leftovers = Some(Leftovers { _tree: tree, _reader });
        }
        Ok(())
    };
    timeout_at(deadline, running).await.unwrap_or(Ok(())).map(|()| ran)
}
