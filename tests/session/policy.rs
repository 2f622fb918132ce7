//! The host's policy, and the environment policies.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_policy_changes_or_denies_starts_and_sends: rules,
    an_undecided_policy_holds_up_no_other_job: rules,
    the_systems_environment_policy_binds_every_job: clean,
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
