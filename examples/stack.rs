//! Brings up Redis, an API and a front end from `shop/jobwarden.toml`, in two worktrees at once.
//! Then one API is killed, and the same call repairs that stack.
//!
//! It needs `redis-server`, `python3` and `curl`.

use std::error::Error;
use std::fs;
use std::path::Path;

use jobwarden::{Config, JobInfo, JobSystem, Kill, Session, Wait};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
    let session = system.session("example").await?;
    let (main, fix) = (dir.path().join("main"), dir.path().join("fix"));
    check_out(&main)?;
    check_out(&fix)?;

    let [db, api, web] = bring_up(&session, &main).await?;
    let [_, _, other_web] = bring_up(&session, &fix).await?;

    // Each front end reaches its own API and its own Redis.
    assert_eq!(visit(&session, &web).await?, "<h1>Visit 1</h1>");
    assert_eq!(visit(&session, &web).await?, "<h1>Visit 2</h1>");
    assert_eq!(visit(&session, &other_web).await?, "<h1>Visit 1</h1>");

    // Only what is down is started, and it gets the port that the front end knows.
    session.kill(api.id, Kill::default()).await?;
    let [same_db, new_api, same_web] = bring_up(&session, &main).await?;
    assert_eq!((same_db.id, new_api.port, same_web.id), (db.id, api.port, web.id));
    assert_eq!(visit(&session, &web).await?, "<h1>Visit 3</h1>");
    println!("the API is back as {}, and has counted visit 3", new_api.id);

    system.shutdown().await;
    Ok(())
}

/// Copies the shop, as a new worktree of its repository would have it.
fn check_out(worktree: &Path) -> Result<()> {
    let shop = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop");
    fs::create_dir(worktree)?;
    for file in ["jobwarden.toml", "api.py", "web.py"] {
        fs::copy(shop.join(file), worktree.join(file))?;
    }
    Ok(())
}

/// The worktree's three jobs, in the order of their file, once all are ready.
async fn bring_up(session: &Session, worktree: &Path) -> Result<[JobInfo; 3]> {
    let reports = session.run_stack(worktree, Wait::secs(60)).await?;
    let jobs: Vec<JobInfo> = reports.jobs.into_iter().map(|report| report.job).collect();
    for job in &jobs {
        let port = job.port.filter(|_| job.ready).ok_or(format!("{} did not come up", job.id))?;
        println!("{} listens on {port}: {}", job.id, job.command);
    }
    Ok(jobs.try_into().map_err(|_| "the stack does not have three jobs")?)
}

async fn visit(session: &Session, web: &JobInfo) -> Result<String> {
    let port = web.port.ok_or("the front end has no port")?;
    let curl = format!("curl -fsS --noproxy '*' http://127.0.0.1:{port}/");
    Ok(session.run(curl, Wait::secs(60)).await?.output().trim_end().to_owned())
}
