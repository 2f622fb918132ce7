//! Servers that are suspended or lose their socket while they have jobs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jobwarden::{Config, JobSystem, Link, Session, Status, Wait};
use rustix::process::Signal;

use super::processes::Process;
use super::tether::Tether;

pub const SESSION: &str = "served";
/// How soon a call must say that it cannot reach its server.
const BOUND: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Suspended,
    SocketDeleted,
    SocketAndLockDeleted,
}

impl Fault {
    pub const ALL: [Self; 3] = [Self::Suspended, Self::SocketDeleted, Self::SocketAndLockDeleted];
}

/// Is the server, until a client closes its session.
pub async fn serve(dir: &Path) -> Result<()> {
    let system = JobSystem::open(Config::at(dir.join("home"))).await?;
    let listener = system.session(SESSION).await?.listen().await?;
    println!("listening");
    listener.closed().await;
    system.shutdown().await;
    Ok(())
}

/// Calls must fail in time and name the server, no reader may end its job, and a close still must.
pub async fn check(dir: &Path, server: &Process, fault: Fault) -> Result<()> {
    let config = Config::at(dir.join("home"));
    let tether = Tether::create(dir.join(format!("tether-{}", server.pid)))?;
    let session = Session::connect(SESSION, Link::socket(), &config).await?;
    let script = format!("exec 9>'{}'; echo up; sleep 600", tether.path.display());
    let job = session.run(script, Wait::secs(60).until("up")).await?.job.id;

    let files = config.home.join("sessions").join(SESSION);
    match fault {
        Fault::Suspended => server.suspend()?,
        Fault::SocketDeleted => std::fs::remove_file(files.join("socket"))?,
        Fault::SocketAndLockDeleted => {
            std::fs::remove_file(files.join("socket"))?;
            std::fs::remove_file(files.join("lock"))?;
        }
    }
    let began = Instant::now();
    let reader = Session::connect(SESSION, Link::socket().or_history(), &config);
    let (reader, waited) = tokio::join!(reader, session.wait(job, Wait::secs(1)));
    ensure!(began.elapsed() < BOUND, "a call took {:?}", began.elapsed());
    assert_names(server, reader.map(drop))?;
    match fault {
        Fault::Suspended => assert_names(server, waited.map(drop))?,
        _ => drop(waited.context("a client that was connected has lost its server")?),
    }

    JobSystem::open(config.clone()).await?.shutdown().await;
    server.signal(Signal::CONT)?;
    let status = session.wait(job, Wait::secs(0)).await?.job.status;
    ensure!(status == Status::Running && tether.is_held()?, "a living server's job was ended");
    session.close().await?;
    ensure!(!tether.is_held()?, "a process outlived the close of its session");
    server.await_end()
}

fn assert_names(server: &Process, outcome: jobwarden::Result<()>) -> Result<()> {
    let Err(error) = outcome else { bail!("a call claims to have reached the server") };
    ensure!(error.message.contains(&format!("pid {}", server.pid)), "no pid is named: {error}");
    Ok(())
}
