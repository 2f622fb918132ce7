//! One host, two agents that cannot reach each other's jobs, and a policy over both.

use std::error::Error;

use jobwarden::{
    Command, Config, EnvPolicy, ErrorKind, JobSpec, JobSystem, Kill, Policy, SessionName, Status,
    Wait,
};

/// The reviewer may not use git, and the builder runs at a low priority.
struct Roles;

impl Policy for Roles {
    async fn on_start(&self, session: &SessionName, mut spec: JobSpec) -> Result<JobSpec, String> {
        let script = spec.command.line();
        match session.as_str() {
            "reviewer" if script.contains("git") => {
                return Err("a reviewer does not use git".into());
            }
            "builder" => {
                spec.command =
                    Command::Argv(["nice", "-n", "19", "sh", "-c", &script].map(Into::into).into())
            }
            _ => {}
        }
        Ok(spec)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let mut config = Config::at(home.path()).policy(Roles);
    config.env_policy = EnvPolicy::Scrub;
    let system = JobSystem::open(config).await?;
    let (builder, reviewer) = (system.session("builder").await?, system.session("reviewer").await?);

    let build =
        builder.run("echo priority $(nice); sleep 300", Wait::secs(60).until("priority")).await?;
    assert_eq!(build.output(), "priority 19\n");
    print!("builder: {}", build.output());

    let denied = reviewer.start("git push").await.err().ok_or("the policy let it pass")?;
    let fenced =
        reviewer.kill(build.job.id, Kill::default()).await.err().ok_or("the fence let it pass")?;
    assert_eq!((denied.kind, fenced.kind), (ErrorKind::Denied, ErrorKind::WrongSession));
    println!("reviewer: {denied}\nreviewer: {fenced}");

    reviewer.close().await?;
    assert_eq!(builder.status(build.job.id).await?.status, Status::Running);
    system.shutdown().await;
    Ok(())
}
