//! The host's policy, and the environment policies.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_policy_changes_or_denies_starts_and_sends: rules,
    an_undecided_policy_holds_up_no_other_job: rules,
    the_systems_environment_policy_binds_every_job: clean,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_policy_approves_a_whole_call_with_its_probes_and_real_directories: not_in_usr,
}

struct Rules;

impl Policy for Rules {
    async fn on_start(&self, session: &SessionName, mut spec: JobSpec) -> Result<JobSpec, String> {
        match spec.command.line().as_str() {
            "rm" => return Err(format!("no deleting in {session}")),
            "ask" => std::future::pending().await,
            line => spec.command = Command::Shell(format!("echo wrapped; {line}")),
        }
        Ok(spec)
    }

    async fn on_send(&self, job: &JobInfo, input: Input) -> Result<Input, String> {
        if input.text == b"no" {
            Err(format!("not to {}", job.id))
        } else {
            Ok(Input::text("changed\n"))
        }
    }
}

fn rules(config: &mut Config) {
    *config = config.clone().policy(Rules);
}

fn clean(config: &mut Config) {
    config.env_policy = EnvPolicy::Clean;
}

async fn a_policy_changes_or_denies_starts_and_sends(rig: &Rig) {
    assert_error(rig.start("rm").await, ErrorKind::Denied, &["no deleting in test"]);
    let report = rig.finish(JobSpec::shell("cat").stdin()).await;
    assert_eq!(report.output(), "wrapped\n");
    assert_error(
        rig.send(report.job.id, Input::text("no"), long()).await,
        ErrorKind::Denied,
        &["not to j1"],
    );
    assert_eq!(
        rig.send(report.job.id, Input::text("yes"), long()).await.unwrap().output(),
        "changed\n"
    );
}

async fn an_undecided_policy_holds_up_no_other_job(rig: &Rig) {
    tokio::select! {
        biased;
        started = rig.start("ask") => panic!("{started:?}"),
        report = rig.finish("true") => assert_eq!(report.job.exit_code(), Some(0)),
    }
}

async fn the_systems_environment_policy_binds_every_job(rig: &Rig) {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    let report = rig
        .finish(
            JobSpec::shell("echo ${CARGO_MANIFEST_DIR-none} $GIVEN ${PATH:+path}")
                .env("GIVEN", "given"),
        )
        .await;
    assert_eq!(report.output(), "none given path\n");
}

struct NotInUsr;

impl Policy for NotInUsr {
    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        let Some(job) = jobs.iter().find(|job| job.directory.ends_with("usr")) else {
            return Ok(());
        };
        let probe = job.probe.as_ref().map(|probe| probe.command.line());
        Err(format!("{} jobs, one in {} with {probe:?}", jobs.len(), job.directory.display()))
    }
}

fn not_in_usr(config: &mut Config) {
    *config = config.clone().policy(NotInUsr);
}

async fn a_policy_approves_a_whole_call_with_its_probes_and_real_directories(rig: &Rig) {
    assert!(rig.finish(JobSpec::shell("cd /").persist()).await.success());
    let batch = [rig.gated("touch ran"), JobSpec::shell("true").cwd("usr")];
    let denied = rig.run_all(batch, None, long().until_ok("check")).await;
    assert_error(denied, ErrorKind::Denied, &[r#"2 jobs, one in /usr with Some("check")"#]);
    assert!(rig.finish(JobSpec::shell("cd /usr").persist()).await.success());
    assert_error(rig.start("true").await, ErrorKind::Denied, &["1 jobs, one in /usr"]);
    assert!(!rig.path("ran").exists());
}
