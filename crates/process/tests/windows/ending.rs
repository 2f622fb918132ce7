//! Nothing is left behind, and an ending is gentle first.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use jobwarden_core::{ErrorKind, Exit, Signal};
use jobwarden_process::{Program, native};

use crate::puppet::{Job, argv, ends, ends_within, program, soon};

#[tokio::test]
async fn term_is_ctrl_c_for_that_job_alone() {
    let (mut job, mut other) = (Job::start(program(&["tidy"])), Job::start(program(&["tidy"])));
    job.says("ready").await;
    let bystander = other.number_after("ready").await;
    job.started.tree.sweep(Signal::Term);
    assert_eq!(job.exit().await, Some(Exit::Code(5)));
    assert!(job.heard.stdout.contains("tidied"));
    while job.count().await > 0 {}
    assert!(!ends_within(bystander, Duration::ZERO));
}

#[tokio::test]
async fn kill_ends_a_job_that_ignores_ctrl_c_and_other_signals_are_unsupported() {
    let mut job = Job::start(program(&["stubborn"]));
    job.says("ready").await;
    soon(job.started.tree.signal(Signal::Int)).await.unwrap();
    job.says("ignored").await;
    let refusal = job.started.tree.signal(Signal::Stop).await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Unsupported);
    assert_eq!(job.platform.check_signal(Signal::Stop), Err(refusal));
    job.started.tree.sweep(Signal::Kill);
    assert_eq!(job.exit().await, Some(Exit::Signal(Signal::Kill)));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "Wine runs no handler for Ctrl+Break")]
async fn quit_is_ctrl_break() {
    let mut job = Job::start(program(&["tidy"]));
    job.says("ready").await;
    soon(job.started.tree.signal(Signal::Quit)).await.unwrap();
    assert_eq!(job.exit().await, Some(Exit::Code(5)));
}

#[tokio::test]
async fn a_leftover_is_counted_and_gets_its_ctrl_c() {
    let mut job = Job::start(program(&["leave", "tidy"]));
    let pid = job.number_after("ready").await;
    assert_eq!(job.exit().await, Some(Exit::Code(0)));
    job.started.tree.watch();
    assert_eq!((job.count().await, job.started.tree.pids()), (1, vec![pid]));
    job.started.tree.sweep(Signal::Term);
    job.says("tidied").await;
    while job.count().await > 0 {}
}

#[tokio::test]
async fn a_dropped_tree_is_ended_by_force_after_its_grace() {
    let mut job =
        Job::start(Program { grace: Duration::from_millis(50), ..program(&["leave", "stubborn"]) });
    let pid = job.number_after("ready").await;
    drop(job.started.tree);
    soon(job.platform.all_gone()).await;
    assert!(ends_within(pid, Duration::ZERO));
}

#[tokio::test]
async fn a_released_process_outlives_its_job() {
    let mut job = Job::start(Program { release: true, ..program(&["leave", "stay"]) });
    let pid = job.number_after("ready").await;
    job.exit().await;
    job.started.tree.watch();
    assert_eq!(job.count().await, 0);
    job.started.tree.release();
    let has_survived = !ends_within(pid, Duration::from_millis(500));
    Command::new("taskkill").args(["/f", "/pid", &pid.to_string()]).output().unwrap();
    assert!(has_survived);
}

#[test]
fn the_death_of_a_host_ends_the_grandchild_of_its_job() {
    let argv = argv(&["host"]);
    let mut host = Command::new(&argv[0]).args(&argv[1..]).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(host.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let pid = line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
    assert!(!ends_within(pid, Duration::ZERO));
    host.kill().unwrap();
    host.wait().unwrap();
    assert!(ends(pid));
}

#[test]
fn a_host_lives_in_its_home_and_is_dead_once_its_pid_has_another_start() {
    let (platform, homes) = (native().unwrap(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let host = platform.host(homes[0].path());
    assert!(host.is_beside(host) && !host.is_beside(platform.host(homes[1].path())));
    assert!(!platform.has_died(host));
    assert!(platform.has_died(jobwarden_process::HostId(host.0 ^ 1 << 40)));
}

#[tokio::test]
async fn int_is_refused_for_a_job_that_has_inherited_the_ignoring_of_ctrl_c() {
    let mut job = Job::start(program(&["deaf", "tidy"]));
    job.says("ready").await;
    let refusal = soon(job.started.tree.signal(Signal::Int)).await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Unsupported);
    assert!(refusal.message.contains("set to ignore Ctrl+C"), "{refusal}");
    job.started.tree.sweep(Signal::Kill);
    assert_eq!(job.exit().await, Some(Exit::Signal(Signal::Kill)));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "Wine runs no handler for Ctrl+Break")]
async fn term_is_ctrl_break_for_a_job_that_ignores_ctrl_c() {
    let mut job = Job::start(program(&["deaf", "tidy"]));
    job.says("ready").await;
    job.started.tree.sweep(Signal::Term);
    job.says("tidied").await;
}

#[tokio::test]
async fn a_program_of_a_store_package_is_in_its_job_with_all_that_it_starts() {
    let own = std::env::current_exe().unwrap();
    let dir = tempfile::tempdir_in(own.parent().unwrap()).unwrap();
    let packaged = dir.path().join(r"WindowsApps\puppet.exe");
    std::fs::create_dir(packaged.parent().unwrap()).unwrap();
    std::fs::hard_link(own, &packaged).unwrap();
    let mut words = argv(&["leave", "stay"]);
    words[0] = packaged.into();
    let command = jobwarden_core::Command::Argv(words);
    let mut job = Job::start(Program { command, ..program(&[]) });
    let pid = job.number_after("ready").await;
    job.started.tree.sweep(Signal::Kill);
    assert!(ends(pid));
}
