//! The host against a worker that says whatever a test tells it to.

use std::future::poll_fn;
use std::time::Duration;

use jobwarden_core::{Command, Containment, ErrorKind, Exit, JobId, Result, Stream};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};

use super::frames::{GREETING, encode};
use super::messages::{Event, Surroundings, ToHost};
use super::{Streams, Worker};
use crate::{Program, Started};

/// Starts a job, of which the worker says `started`. Gives the worker's ends of both streams too.
async fn start(started: Result<(u32, Containment)>) -> (Result<Started>, [DuplexStream; 2]) {
    let ((read, mut liar), (write, orders)) = (duplex(1 << 20), duplex(1 << 20));
    let surroundings =
        Surroundings { env: Vec::new(), temporary: None, network: None, tag_prefix: 0 };
    let greeting = [b"a banner\n".into(), GREETING.into(), encode(&Result::<_>::Ok(surroundings))];
    liar.write_all(&greeting.concat()).await.unwrap();
    let home = tempfile::tempdir().unwrap();
    let (worker, _) =
        Worker::connect(Streams::new(read, write), home.path(), crate::native().unwrap())
            .await
            .unwrap();
    let program = Program::new(Command::Shell("true".into()), "/".into(), Vec::new());
    let (job, _) =
        tokio::join!(biased; worker.start(program), say(&mut liar, Event::Started(started)));
    (job.map(|(job, _)| job), [liar, orders])
}

async fn say(liar: &mut DuplexStream, event: Event) -> bool {
    liar.write_all(&encode(&ToHost::Job(1, event))).await.is_ok()
}

#[tokio::test]
async fn a_worker_that_floods_past_its_window_is_given_up() {
    let (job, [mut liar, _orders]) = start(Ok((1, Containment::Tag))).await;
    let (mut job, mut megabytes) = (job.unwrap(), 0);
    while say(&mut liar, Event::Output(Stream::Stdout, vec![0; 1 << 20])).await {
        megabytes += 1;
        assert!(megabytes < 40);
    }
    assert_eq!(poll_fn(|cx| job.tree.poll_exit(cx)).await, None);
    assert!(job.tree.loss().unwrap().contains("broke the protocol"));
}

#[tokio::test]
async fn a_pid_from_a_worker_has_no_tag_and_its_times_can_be_added_to() {
    let (job, [mut liar, _orders]) = start(Ok((1, Containment::Tag))).await;
    let mut job = job.unwrap();
    assert_eq!((job.fingerprint.tag, job.fingerprint.born), (0, (0, 0)));
    say(&mut liar, Event::Exited { exit: Some(Exit::Code(3)), cpu: Duration::MAX }).await;
    assert_eq!(poll_fn(|cx| job.tree.poll_exit(cx)).await, Some(Exit::Code(3)));
    assert!(job.tree.cpu().checked_mul(1000).is_some());
}

#[tokio::test]
async fn an_error_from_a_worker_is_short_and_inert_and_names_no_other_job() {
    let mut lie = ErrorKind::Storage.error("\x1b[2J".repeat(100_000));
    lie.job = Some(JobId::new(7));
    let error = start(Err(lie)).await.0.err().unwrap();
    assert_eq!((error.kind, error.job), (ErrorKind::SpawnFailed, None));
    assert!(error.message.chars().count() <= 2000 && !error.message.contains('\x1b'));
}
