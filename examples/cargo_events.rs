//! Reads `cargo build --message-format=json` as a stream of typed events.

use std::error::Error;
use std::fs;

use jobwarden::{CancellationToken, Config, JobSpec, JobSystem, StreamError};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Cargo {
    CompilerMessage {
        message: Diagnostic,
    },
    BuildFinished {
        success: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
struct Diagnostic {
    level: String,
    message: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    fs::write(
        dir.path().join("Cargo.toml"),
        "[package]\nname = 'broken'\n[lib]\npath = 'lib.rs'\n[workspace]\n",
    )?;
    fs::write(dir.path().join("lib.rs"), "pub const ANSWER: u32 = \"42\";\n")?;
    let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
    let session = system.session("example").await?;

    let build = JobSpec::argv(["cargo", "build", "--message-format=json", "--target-dir=target"])
        .cwd(dir.path());
    let parse = |line: &str| serde_json::from_str::<Cargo>(line).map(Some);
    let mut events = session.lines(build, CancellationToken::new(), parse).await?;
    let (mut errors, mut exit_code) = (0, Some(0));
    while let Some(item) = events.next().await {
        match item.map(|timed| (timed.at.time(), timed.event)) {
            Ok((at, Cargo::CompilerMessage { message })) => {
                errors += usize::from(message.level == "error");
                println!("{at} {}: {}", message.level, message.message);
            }
            Ok((at, Cargo::BuildFinished { success })) => {
                println!("{at} finished, success: {success}")
            }
            Ok((_, Cargo::Other)) => {}
            Err(StreamError::Failed { job, .. }) => exit_code = job.exit_code(),
            Err(other) => return Err(other.into()),
        }
    }
    assert_eq!((errors, exit_code), (1, Some(101)));
    system.shutdown().await;
    Ok(())
}
