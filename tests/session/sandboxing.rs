//! Jobs in real sandboxes, and workers that die, stop or lie.

use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use jobwarden::*;
use rustix::process::{Pid, Signal as Os, kill_process};

use crate::bubblewrap::{sandbox, worker_command};
use crate::rig::*;

const APART: &[&str] = &["--unshare-pid", "--unshare-net", "--proc", "/proc"];

async fn rig() -> Rig {
    Rig::new(Transport::Embedded, |_| ()).await
}

fn within(rig: &Rig, flags: &[&str]) -> Session {
    rig.session.clone().with_sandbox(sandbox(&rig.config.home, flags))
}

/// A handle whose jobs see `name` in `$BOX`.
fn named(rig: &Rig, name: &str) -> Session {
    within(rig, &["--setenv", "BOX", name])
}

async fn output(session: &Session, spec: impl Into<JobSpec>) -> String {
    session.run(spec, long()).await.unwrap().text.output
}

fn signal(pid: u32, signal: Os) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Starts a job with a process that has left its session. Gives it, its worker and those processes.
async fn spread(session: &Session) -> (JobId, u32, Vec<u32>) {
    let script = "setsid sleep 600 & echo $PPID $$ $! ready; wait";
    let report = session.run(script, long().until("ready")).await.unwrap();
    let mut pids = pids(report.output());
    (report.job.id, pids.remove(0), pids)
}

/// Approves everything, and notes whether each job asked to leave the sandbox.
#[derive(Clone, Default)]
struct Approver(Arc<Mutex<Vec<bool>>>);

impl Policy for Approver {
    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        self.0.lock().unwrap().extend(jobs.iter().map(|job| job.leaves_sandbox));
        Ok(())
    }
}

#[tokio::test]
async fn a_job_cannot_write_the_home_and_its_failure_names_the_way_out() {
    let rig = rig().await;
    let forged = rig.config.home.join("forged");
    let touch = JobSpec::argv(["touch".as_ref(), forged.as_os_str()]).env("LC_ALL", "C");
    let report = within(&rig, APART).run(touch, long()).await.unwrap();
    assert!(report.job.sandboxed && !report.job.success() && !forged.exists());
    assert!(report.notes[0].contains("pass unsandboxed"), "{report:?}");
}

#[tokio::test]
async fn a_sandboxed_job_has_the_profile_and_persists_what_its_functions_do() {
    // The profile is found through this process's variables, so the test runs again with its own.
    if std::env::var_os("HAS_OWN_HOME").is_none() {
        let home = tempfile::tempdir().unwrap();
        let profile = "export STAGE=prod WITHHELD=profile SHOP_TOKEN=Zq81mVx0Lr7TnB4c
            pick() { export PICKED=$1; cd /usr; }";
        std::fs::write(home.path().join(".bashrc"), profile).unwrap();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.arg("a_sandboxed_job_has_the_profile").env("HOME", home.path());
        again.envs([("HAS_OWN_HOME", "1"), ("SHELL", "/bin/bash"), ("STAGE", "staging")]);
        let ran = again.env("WITHHELD", "launch").output().unwrap();
        let printed = String::from_utf8_lossy(&ran.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let rig = Rig::new(Transport::Embedded, |config| config.login = true).await;
    let session = within(&rig, &[APART, &["--unsetenv", "WITHHELD"]].concat());
    eventually(async || output(&session, "type -t pick").await == "function\n").await;
    assert_eq!(output(&session, JobSpec::shell("pick 18").persist()).await, "");
    let shown = output(&session, "echo $STAGE ${WITHHELD-none} $SHOP_TOKEN $PICKED $PWD").await;
    assert_eq!(shown, "staging none [redacted] 18 /usr\n");
}

#[tokio::test]
async fn a_job_can_neither_write_nor_move_a_home_that_its_sandbox_leaves_open() {
    let rig = rig().await;
    let home = rig.config.home.to_str().unwrap();
    let script =
        "cd $H/..; touch beside; umount -l $H; touch $H/forged; mv $H moved; mv $PWD $PWD.moved";
    output(&within(&rig, &["--bind", home, home]), JobSpec::shell(script).env("H", home)).await;
    assert!(rig.path("beside").exists() && rig.config.home.exists());
    assert!(!rig.config.home.join("forged").exists());
}

#[tokio::test]
async fn a_policy_that_decides_nothing_lets_no_job_out_of_a_sandbox() {
    struct Silent;
    impl Policy for Silent {}
    let (rig, job) = (rig().await, JobSpec::shell("echo ran").unsandboxed());
    let leaving = within(&rig, &[]).with_policy(Silent).run(job.clone(), long()).await;
    assert_error(leaving, ErrorKind::Denied, &["leave out unsandboxed"]);
    assert_eq!(output(&rig.session.clone().with_policy(Silent), job).await, "ran\n");
}

#[tokio::test]
async fn a_caller_on_the_socket_types_only_to_jobs_in_the_sandbox() {
    let rig = Rig::new(Transport::Socket, |_| ()).await;
    let host = rig.system.session("test").await.unwrap();
    let host = host.with_sandbox(sandbox(&rig.config.home, &[])).with_policy(Approver::default());
    let cat = JobSpec::shell("cat").stdin();
    let inside = host.start(cat.clone()).await.unwrap().id();
    let outside = host.start(cat.unsandboxed()).await.unwrap().id();
    let (line, echoed) = (|| Input::text("hello\n"), || long().until("hello"));
    assert_error(rig.send(outside, line(), echoed()).await, ErrorKind::Denied, &["outside"]);
    assert_eq!(rig.send(inside, line(), echoed()).await.unwrap().output(), "hello\n");
    assert_eq!(host.send(outside, line(), echoed()).await.unwrap().output(), "hello\n");
    rig.system.shutdown().await;
}

#[tokio::test]
async fn a_sandbox_that_is_open_to_the_home_or_does_not_start_runs_nothing() {
    let rig = rig().await;
    let home = rig.config.home.to_str().unwrap();
    let job = rig.gated("touch ran");
    let without_mounts = ["--bind", home, home, "--unshare-user", "--disable-userns"];
    let open = within(&rig, &without_mounts).run(job.clone(), long()).await;
    assert_error(open, ErrorKind::Denied, &[home, "JOBWARDEN_HOME"]);
    let broken = within(&rig, &["--no-such-flag"]).run(job.clone(), long()).await;
    assert_error(broken, ErrorKind::SpawnFailed, &["no worker", "--no-such-flag"]);
    let foreign = within(&rig, &["--unshare-pid"]).run(job, long()).await;
    assert_error(foreign, ErrorKind::Unsupported, &["/proc", "another user"]);
    assert!(!rig.path("ran").exists());
}

#[tokio::test]
async fn a_port_in_a_network_of_its_own_is_found_and_probed_there_and_said_to_be_apart() {
    let rig = rig().await;
    let session = within(&rig, APART);
    let server = JobSpec::shell("python3 -m http.server 8123 --bind 127.0.0.1");
    let report = session.run(server, long().until_port(8123)).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Port));
    assert!(report.notes[0].contains("browser does not"), "{report:?}");
    let probed = long().until_ok("echo > /dev/tcp/127.0.0.1/8123");
    assert!(session.run("true", probed).await.unwrap().job.ready);
    rig.system.shutdown().await;
}

#[tokio::test]
async fn a_killed_worker_fails_its_jobs_and_leaves_nothing_and_the_next_start_has_a_new_one() {
    let rig = rig().await;
    let session = within(&rig, &[]);
    let (job, worker, processes) = spread(&session).await;
    signal(worker, Os::KILL);
    let job = session.wait(job, long()).await.unwrap().job;
    assert_eq!((job.status, job.exit), (Status::Failed, None));
    assert_eq!(job.detail.as_deref(), Some("the worker in its sandbox ended"));
    assert!(!processes.iter().any(is_alive));
    assert_ne!(pids(&output(&session, "echo $PPID").await), [worker]);
}

#[tokio::test]
async fn a_suspended_worker_holds_up_no_other_job_and_a_kill_ends_it_with_its_jobs() {
    let rig = rig().await;
    let session = within(&rig, &[]);
    let (job, worker, processes) = spread(&session).await;
    signal(worker, Os::STOP);
    assert_eq!(session.status(job).await.unwrap().status, Status::Running);
    assert_eq!(output(&rig, "echo free").await, "free\n");
    assert_eq!(session.kill(job, Kill::default()).await.unwrap().job.status, Status::Killed);
    assert!(!is_alive(&worker) && !processes.iter().any(is_alive));
}

#[tokio::test]
async fn a_changed_sandbox_has_a_new_worker_and_the_old_one_lasts_as_long_as_its_jobs() {
    let rig = rig().await;
    let (job, old, _) = spread(&named(&rig, "old")).await;
    assert_eq!(pids(&output(&named(&rig, "old"), "echo $PPID").await), [old]);
    let new = pids(&output(&named(&rig, "new"), "echo $PPID").await)[0];
    assert!(new != old && rig.inspect(job).await.unwrap().usage.unwrap().processes.len() == 2);
    rig.kill(job, Kill::default()).await.unwrap();
    eventually(async || !is_alive(&old)).await;
    assert!(is_alive(&new));
    rig.close().await.unwrap();
    eventually(async || !is_alive(&new)).await;
}

#[tokio::test]
async fn a_restart_takes_its_callers_sandbox_or_else_keeps_the_earlier_one() {
    let rig = rig().await;
    assert_eq!(output(&named(&rig, "old"), JobSpec::shell("echo $BOX").name("it")).await, "old\n");
    let new = named(&rig, "new");
    assert_eq!(rig.restart("it", long()).await.unwrap().output(), "old\n");
    assert_eq!(new.restart("it", long()).await.unwrap().output(), "new\n");
}

#[tokio::test]
async fn a_caller_on_the_socket_gets_the_hosts_last_sandbox_and_runs_nothing_outside() {
    let rig = Rig::new(Transport::Socket, |_| ()).await;
    let host = rig.system.session("test").await.unwrap();
    drop(host.with_sandbox(sandbox(&rig.config.home, &["--setenv", "BOX", "last"])));
    let caller = rig.session.clone().with_policy(Approver::default());
    assert_eq!(output(&caller, "echo $BOX").await, "last\n");
    let leaving = caller.run(JobSpec::shell("true").unsandboxed(), long()).await;
    assert_error(leaving, ErrorKind::Denied, &["own client"]);
    let lent = within(&rig, &[]).run("true", long()).await;
    assert_error(lent, ErrorKind::Unsupported, &["cannot outlive"]);
}

#[tokio::test]
async fn a_job_leaves_the_sandbox_only_if_a_policy_sees_it_and_takes_only_the_directory_along() {
    let (rig, approver) = (rig().await, Approver::default());
    let session = named(&rig, "in");
    output(&session, JobSpec::shell("cd /usr; pwd() { echo trap; }").persist()).await;
    let job = JobSpec::shell("echo ${BOX-out}; pwd").name("it").unsandboxed();
    assert_error(session.run(job.clone(), long()).await, ErrorKind::Denied, &["policy"]);
    let approved = session.clone().with_policy(approver.clone());
    assert_eq!(output(&approved, job).await, "out\n/usr\n");
    let again = approved.restart("it", long()).await.unwrap();
    assert_eq!((again.output(), again.job.sandboxed), ("out\n/usr\n", false));
    assert_eq!(*approver.0.lock().unwrap(), [true, true]);
    assert_error(session.restart("it", long()).await, ErrorKind::Denied, &["policy"]);
}

/// A sandbox that the host starts by itself, and counts the starts of.
struct OwnChild(Vec<String>, AtomicU32);

impl Sandbox for OwnChild {
    fn key(&self) -> &str {
        "own"
    }

    fn open(&self) -> BoxFuture<'_, Result<WorkerLink>> {
        use tokio::net::unix::pipe::{Receiver, Sender};
        self.1.fetch_add(1, Ordering::Relaxed);
        let mut command = std::process::Command::new(&self.0[0]);
        command.args(&self.0[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let read = Receiver::from_owned_fd(child.stdout.take().unwrap().into()).unwrap();
        let write = Sender::from_owned_fd(child.stdin.take().unwrap().into()).unwrap();
        std::thread::spawn(move || child.wait());
        Box::pin(async { Ok(WorkerLink::new(read, write)) })
    }
}

#[tokio::test]
async fn a_burst_of_jobs_shares_one_worker_and_has_its_variables() {
    let rig = rig().await;
    let flags = ["--unsetenv", "HOME", "--setenv", "TMPDIR", "/var/tmp"];
    let own = Arc::new(OwnChild(worker_command(&rig.config.home, &flags), AtomicU32::new(0)));
    let session = rig.session.clone().with_sandbox(own.clone());
    let jobs = session.run_all(["echo ${HOME-none} $TMPDIR"; 8], None, long()).await.unwrap().jobs;
    assert!(jobs.iter().all(|job| job.output() == "none /var/tmp\n"), "{jobs:?}");
    assert_eq!(own.1.load(Ordering::Relaxed), 1);
}

/// Has a job write `lie` to the host in its worker's name, and gives the job as it ends.
async fn after_lie(rig: &Rig, lie: &[u8]) -> JobInfo {
    std::fs::write(rig.path("lie"), lie).unwrap();
    let liar = rig.gated("gate go; cat lie > /proc/$PPID/fd/1; sleep 600");
    let liar = within(rig, &[]).start(liar).await.unwrap();
    rig.open("go");
    let job = liar.wait(long()).await.unwrap().job;
    assert!(!is_alive(&job.pid.unwrap()));
    std::fs::remove_file(rig.path("go")).unwrap();
    job
}

#[tokio::test]
async fn a_worker_that_breaks_the_protocol_is_given_up_and_harms_no_other_job() {
    let rig = rig().await;
    let bystander = rig.start("sleep 600").await.unwrap();
    for lie in [&b"\xff\xff\xff\xff"[..], b"\0\0\0\x03abc"] {
        let job = after_lie(&rig, lie).await;
        assert_eq!(job.status, Status::Failed);
        assert!(job.detail.unwrap().contains("broke the protocol"));
    }
    assert_eq!(rig.status(bystander.id()).await.unwrap().status, Status::Running);
    rig.system.shutdown().await;
}

#[tokio::test]
async fn the_record_of_a_sandboxed_job_has_no_tag_for_recovery_to_signal_by() {
    let rig = rig().await;
    let (job, ..) = spread(&within(&rig, &[])).await;
    assert_eq!(trace_tag(&rig.config.home, job), 0);
    assert_ne!(trace_tag(&rig.config.home, spread(&rig).await.0), 0);
    rig.system.shutdown().await;
}

fn trace_tag(home: &Path, job: JobId) -> u64 {
    use jobwarden_store::{Limits, Record, Store};
    let limits = Limits { max_log_bytes: u64::MAX, max_store_bytes: u64::MAX, keep: LONG };
    let record = Record::load(&Store::open(home, limits).unwrap().files(job)).unwrap().unwrap();
    record.trace.unwrap().tag
}
