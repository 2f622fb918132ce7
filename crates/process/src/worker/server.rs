//! The worker: takes the host's messages, and gives each job a task.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use jobwarden_core::{Cause, Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{Semaphore, mpsc};

use super::frames::{self, GREETING, MOST_FROM_HOST};
use super::messages::{Opening, Order, Surroundings, ToHost, ToWorker, network};
use super::served_job;
use crate::Platform;
use crate::pool::Lane;

/// How many jobs may be starting at once.
const START_THREADS: usize = 8;

/// Serves a host until it closes `input`, then ends the jobs and waits until they are gone.
pub async fn serve(input: impl AsyncRead + Unpin, output: impl AsyncWrite + Unpin) {
    // The window of each job is what bounds this queue.
    let (outbox, mut unsent) = mpsc::channel(Semaphore::MAX_PERMITS);
    let _ = outbox.try_send(GREETING.into());
    let (mut input, mut platform) = (BufReader::new(input), None);
    let serving = async {
        let Opening { canary } = frames::read(&mut input, MOST_FROM_HOST).await?;
        take_orders(input, platform.insert(settle_in(canary.as_ref())), outbox).await
    };
    tokio::select! {
        _ = serving => {}
        _ = frames::write_all(output, &mut unsent) => {}
    }
    if let Some(Ok(platform)) = platform {
        platform.all_gone().await;
        platform.shut_down();
    }
}

/// Protects the home where the sandbox does not, and lets the host see whether it can be written.
fn settle_in(canary: &Path) -> Result<Arc<dyn Platform>> {
    #[cfg(target_os = "linux")]
    if let Some(home) = canary.parent() {
        crate::unix::shield(home, is_writable(home))
            .map_err(|cause| jobwarden_core::ErrorKind::Denied.error(cause.to_string()))?;
    }
    let _ = File::create_new(canary);
    crate::native().map_err(with_way_out)
}

async fn take_orders(
    mut input: impl AsyncRead + Unpin,
    platform: &Result<Arc<dyn Platform>>,
    outbox: mpsc::Sender<Vec<u8>>,
) -> io::Result<()> {
    let _ = outbox.try_send(frames::encode(&platform.as_ref().map(|it| surroundings(&**it))));

    let (mut jobs, starts) = (HashMap::new(), Lane::new(START_THREADS));
    loop {
        match (frames::read(&mut input, MOST_FROM_HOST).await?, platform) {
            (ToWorker::Start(job, program), Ok(platform)) => {
                let (port, orders) = mpsc::unbounded_channel();
                jobs.insert(job, port);
                let (platform, starts, outbox) = (platform.clone(), starts.clone(), outbox.clone());
                tokio::spawn(served_job::run(job, *program, platform, starts, orders, outbox));
            }
            (ToWorker::Job(job, order), _) => {
                let is_last = matches!(order, Order::Release | Order::Abandon);
                let _ = jobs.get(&job).map(|port| port.send(order));
                if is_last {
                    jobs.remove(&job);
                }
            }
            (ToWorker::Ping, _) => _ = outbox.try_send(frames::encode(&ToHost::Pong)),
            (ToWorker::Start(..), Err(_)) => return Ok(()),
        }
    }
}

fn is_writable(directory: &Path) -> bool {
    let trial = directory.join(format!("jobwarden-{}", uuid::Uuid::now_v7()));
    File::create_new(&trial).and_then(|_| std::fs::remove_file(&trial)).is_ok()
}

fn surroundings(platform: &dyn Platform) -> Surroundings {
    let candidates = [std::env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
    Surroundings {
        env: std::env::vars_os().collect(),
        temporary: candidates.into_iter().find(|it| is_writable(it)).map(Into::into),
        network: network(),
        tag_prefix: platform.tag_prefix(),
    }
}

/// A new `/proc` would uncover what the sandbox has hidden in the old one, so none is mounted.
fn with_way_out(mut error: Error) -> Error {
    if error.cause == Some(Cause::ForeignProc) {
        error.message = "it shows the /proc of another pid namespace, so no job could be found or \
                         ended in it. Some sandboxes do that for root: run the client as another user"
            .into();
    }
    error
}
