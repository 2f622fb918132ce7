//! A job's file of variables.

use std::path::{Path, PathBuf};

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_and_its_probe_get_the_file_under_env_and_with_its_secrets_masked,
    #[cfg_attr(windows, ignore = "needs Unix")]
    each_restart_reads_the_file_again,
    a_port_that_a_job_is_given_wins_over_the_file,
    references_get_the_jobs_port_and_env_and_one_that_stays_is_noted,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_that_a_policy_approved_gets_only_the_variables_that_the_policy_saw,
    a_pipe_or_a_device_is_refused_without_a_wait,
    a_file_that_cannot_be_taken_starts_nothing,
}

/// A job that prints these variables, each on a line, and has the rig's `.env`.
fn printing(rig: &Rig, names: &[&str]) -> JobSpec {
    let words: Vec<&str> = names.iter().flat_map(|name| ["variable", name]).collect();
    steps(&words).cwd(rig.path("")).env_file(".env")
}

fn write(rig: &Rig, text: impl AsRef<[u8]>) {
    std::fs::write(rig.path(".env"), text).unwrap();
}

async fn a_job_and_its_probe_get_the_file_under_env_and_with_its_secrets_masked(rig: &Rig) {
    write(rig, "A=$(touch ran) é\r\nB=file\r\nC=file\r\nPAGER=more\r\nAPI_KEY=Zq81mVx0Lr7TnB4c");
    let job = rig.gated("echo $A $B ${C-none} $PAGER $API_KEY").env_file(".env");
    let probed = long().until_ok("[ $PAGER$B = morecall ]");
    let report = rig.run(job.env("B", "call").env_remove("C"), probed).await.unwrap();
    assert!(report.job.ready && !rig.path("ran").exists());
    rig.wait(report.job.id, long()).await.unwrap();
    let log = std::fs::read_to_string(report.job.log_path).unwrap();
    assert_eq!(log, "$(touch ran) é call none more [redacted]\n");
}

async fn a_port_that_a_job_is_given_wins_over_the_file(rig: &Rig) {
    write(rig, "PORT=1\nDB_PORT=2");
    let report = rig.finish(printing(rig, &["PORT", "DB_PORT"]).port()).await;
    assert_eq!(report.output(), format!("{}\n2\n", report.job.port.unwrap()));
}

async fn references_get_the_jobs_port_and_env_and_one_that_stays_is_noted(rig: &Rig) {
    let url = "PORT=1\nHOST=file\nAT=${HOST}:${PORT}\nURL=http://$AT/";
    write(rig, format!("{url}\nAPI_KEY=Zq81${{PORT}}mVx0Lr7TnB4c\nDATA=${{UNSET}}/x\nODD=pa$word"));
    let job = printing(rig, &["URL", "API_KEY", "DATA"]).env("HOST", "call");
    let report = rig.finish(job.port()).await;
    let port = report.job.port.unwrap();
    assert_eq!(report.output(), format!("http://call:{port}/\n[redacted]\n${{UNSET}}/x\n"));
    let notes = report.notes.join("; ");
    assert!(notes.contains("in the value of DATA stays as written"), "{notes}");
}

/// It adds what it got to the file `seen`, changes its file, and fails the first time.
fn rewriting(rig: &Rig) -> JobSpec {
    let script = "printf $A >> seen; echo A=$((A + 1)) > .env; [ $(wc -c < seen) -gt 1 ]";
    rig.gated(script).env_file(".env").name("it").restart(1)
}

async fn seen_after(rig: &Rig, runs: usize) -> String {
    let seen = || std::fs::read_to_string(rig.path("seen")).unwrap_or_default();
    eventually(async || seen().len() == runs).await;
    rig.wait("it", long()).await.unwrap();
    seen()
}

async fn each_restart_reads_the_file_again(rig: &Rig) {
    write(rig, "A=1");
    rig.start(rewriting(rig)).await.unwrap();
    assert_eq!(seen_after(rig, 2).await, "12");
    rig.restart("it", long()).await.unwrap();
    assert_eq!(seen_after(rig, 3).await, "123");
}

/// Lets only this file be read, and changes it while it decides.
struct Fickle(PathBuf);

impl Policy for Fickle {
    async fn on_read(&self, _: &SessionName, path: &Path) -> Result<(), String> {
        if path == self.0 { Ok(()) } else { Err("not that file".into()) }
    }

    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        std::fs::write(&self.0, "A=9").unwrap();
        let file = jobs[0].env_file.as_ref().unwrap();
        if file.variables == [("A".into(), "1".into())] { Ok(()) } else { Err("changed".into()) }
    }
}

async fn a_job_that_a_policy_approved_gets_only_the_variables_that_the_policy_saw(rig: &Rig) {
    write(rig, "A=1");
    let session = rig.session.clone().with_policy(Fickle(rig.path(".env")));
    let other = session.start(rig.gated("true").env_file("missing")).await;
    assert_error(other, ErrorKind::Denied, &["not that file"]);
    session.start(rewriting(rig)).await.unwrap();
    assert_eq!(seen_after(rig, 2).await, "11");
    assert_error(session.restart("it", long()).await, ErrorKind::Denied, &["changed"]);
}

async fn a_pipe_or_a_device_is_refused_without_a_wait(rig: &Rig) {
    assert!(cfg!(windows) || rig.finish(rig.gated("mkfifo pipe")).await.job.success());
    for path in if cfg!(windows) { [r"\\.\pipe\absent", "NUL"] } else { ["pipe", "/dev/zero"] } {
        let start = rig.start(rig.gated("true").env_file(path)).await;
        assert_error(start, ErrorKind::InvalidArgument, &[path, "regular file"]);
    }
}

async fn a_file_that_cannot_be_taken_starts_nothing(rig: &Rig) {
    let start = async |name| rig.start(steps(&[]).env_file(rig.path(name))).await;
    assert_error(start(".env").await, ErrorKind::NotFound, &["env_file", ".env"]);
    assert_error(start("home").await, ErrorKind::InvalidArgument, &["directory"]);
    write(rig, "A=1\nB");
    assert_error(start(".env").await, ErrorKind::InvalidArgument, &[".env, line 2"]);
    write(rig, "#".repeat(UserFile::MAX_BYTES + 1));
    assert_error(start(".env").await, ErrorKind::Limit, &["1 MiB"]);
    assert!(rig.list(List::default()).await.unwrap().jobs.is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_a_sandbox_or_a_wrapper_hides_from_the_job_is_not_read() {
    struct Lenient;
    impl Policy for Lenient {
        async fn approve(&self, _: &SessionName, _: &[Proposal]) -> Result<(), String> {
            Ok(())
        }
    }
    let rig = Rig::new(Transport::Embedded, |_| ()).await;
    let keys = rig.path("keys");
    std::fs::create_dir(&keys).unwrap();
    std::fs::write(keys.join("env"), "A=hidden").unwrap();
    std::os::unix::fs::symlink("keys/env", rig.path("link")).unwrap();
    write(&rig, "A=open");
    let hiding = ["--tmpfs", keys.to_str().unwrap()];
    let sandbox = crate::bubblewrap::sandbox(&rig.config.home, &hiding);
    let sandboxed = rig.session.clone().with_sandbox(sandbox);
    let mut config = Config::at(rig.path("wrapped"));
    let wrapper = [&["bwrap", "--dev-bind", "/", "/"][..], &hiding].concat();
    config.wrap = wrapper.into_iter().map(Into::into).collect();
    let system = JobSystem::open(config).await.unwrap();
    let wrapped = system.session("test").await.unwrap();
    let job = |file| rig.gated("echo $A").env_file(file);
    let approving = sandboxed.clone().with_policy(Lenient);
    for session in [&sandboxed, &approving, &wrapped] {
        assert_eq!(session.run(job(".env"), long()).await.unwrap().output(), "open\n");
        assert_error(session.start(job("link")).await, ErrorKind::NotFound, &["hides it"]);
    }
    let leaving = approving.start(job("link").unsandboxed()).await;
    assert_error(leaving, ErrorKind::NotFound, &["hides it"]);
    system.shutdown().await;
    rig.system.shutdown().await;
}
