//! Output, input, consoles, and what a job holds.

use std::future::poll_fn;
use std::time::Duration;

use jobwarden_core::Exit;
use jobwarden_core::terminal::Size;
use jobwarden_process::{Program, Stdio};

use crate::puppet::{Job, output_of, program, soon};

fn with(stdio: Stdio, words: &[&str]) -> Job {
    Job::start(Program { stdio, ..program(words) })
}

#[tokio::test]
async fn a_flood_arrives_whole_on_its_own_stream_with_the_true_exit_code() {
    let mut job = with(Stdio::Pipes { stdin: false, split: true }, &["flood", "5000000"]);
    assert_eq!(job.exit().await, Some(Exit::Code(300)));
    assert_eq!((job.heard.stdout.len(), &*job.heard.stderr), (5_000_000, "last"));
}

#[tokio::test]
async fn a_drain_takes_all_that_an_ended_command_wrote_even_past_a_waiting_read() {
    let mut job = Job::start(program(&["flood", "30000"]));
    let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
    job.started.output.poll(&mut job.heard, &mut cx);
    soon(poll_fn(|cx| job.started.tree.poll_exit(cx))).await;
    job.started.output.drain(&mut job.heard);
    assert_eq!(job.heard.stdout, "x".repeat(30_000) + "last");
}

#[tokio::test]
async fn all_input_arrives_before_its_end_and_a_job_without_input_reads_the_end() {
    let (mut job, text) =
        (with(Stdio::Pipes { stdin: true, split: false }, &["cat"]), "abc\n".repeat(200_000));
    job.send(text.as_bytes()).await;
    job.started.input = None;
    assert_eq!(job.exit().await, Some(Exit::Code(0)));
    assert!(job.heard.stdout == text);
    assert_eq!(output_of(program(&["cat"])).await, "");
}

#[tokio::test]
async fn a_console_takes_keys_and_its_last_output_comes_before_the_count() {
    let mut job = with(Stdio::Terminal(Size::default()), &["ask"]);
    job.says("name?").await;
    job.send(b"Ada\r").await;
    assert_eq!(job.exit().await, Some(Exit::Code(0)));
    job.started.tree.watch();
    assert_eq!(job.count().await, 0);
    assert!(job.heard.stdout.contains("hello-Ada!"), "{:?}", job.heard.stdout);
}

#[tokio::test]
#[cfg_attr(wine, ignore = "Wine's pseudoconsole lacks standard handles, resizing and Ctrl+C")]
async fn a_console_is_the_stdio_of_its_job_and_can_be_resized_and_interrupted() {
    let mut job = with(Stdio::Terminal(Size::default()), &["tidy"]);
    job.says("ready").await;
    job.started.input.as_mut().unwrap().resize(Size::new(100, 30).unwrap()).unwrap();
    job.send(b"\x03").await;
    assert_eq!(job.exit().await, Some(Exit::Code(5)));
}

#[tokio::test]
async fn the_port_the_memory_and_the_command_of_a_leftover_are_its_jobs() {
    let mut job = Job::start(program(&["leave", "server"]));
    let (port, pid) = (job.number_after("port").await as u16, job.number_after("ready").await);
    job.exit().await;
    let inspector = job.started.tree.inspector();
    let (usage, _) = inspector.usage(Duration::ZERO).await.unwrap();
    assert_eq!(usage.ports, [port]);
    assert!(job.platform.taken_ports()(port));
    assert_eq!(usage.processes.iter().map(|process| process.pid).collect::<Vec<_>>(), [pid]);
    assert!(usage.processes[0].command.contains(".exe"), "{usage:?}");
    assert!(inspector.memory_over(60 << 20).await.is_some(), "{usage:?}");
    assert_eq!(inspector.memory_over(1 << 30).await, None);
}

#[tokio::test]
#[cfg_attr(wine, ignore = "Wine keeps no CPU time for a job object")]
async fn the_cpu_time_of_an_ended_job_is_known() {
    let mut job = Job::start(program(&["flood", "500000000"]));
    job.exit().await;
    job.started.tree.watch();
    job.count().await;
    assert!(job.started.tree.cpu() > Duration::ZERO);
}

#[tokio::test]
async fn the_stdin_of_a_job_without_input_cannot_be_written() {
    assert_eq!(output_of(program(&["write-stdin"])).await, "false");
}
