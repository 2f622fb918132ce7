//! Compares records and logs with what each job was told to write, which its labels say.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jobwarden::{
    Config, Cursor, JobId, JobInfo, JobSpec, JobSystem, List, Listing, Session, Status,
};

/// The most lines that a flood has.
pub const MOST_LINES: usize = 400_000;

/// What `seq` writes, and where each line of it ends.
static COUNTING: LazyLock<(String, Vec<usize>)> = LazyLock::new(|| {
    let text: String = (1..=MOST_LINES).map(|number| format!("{number}\n")).collect();
    let ends = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    (text, ends)
});

/// Notes on a job that it writes `text`, and then counts up to `lines`.
pub fn writing(spec: JobSpec, text: &str, lines: usize) -> JobSpec {
    spec.label("text", text).label("lines", lines.to_string())
}

/// How a job ended, in a form that survives its host.
pub fn end_of(job: &JobInfo) -> String {
    format!("{} {:?} {}", job.status, job.exit, job.bytes)
}

/// A job that exited must have written all; any other, a start of it.
pub fn check_log(job: &JobInfo, log: &[u8]) -> Result<()> {
    let text = job.labels["text"].as_bytes();
    let counted = match job.labels["lines"].parse::<usize>()? {
        0 => &[],
        lines => &COUNTING.0.as_bytes()[..COUNTING.1[lines]],
    };
    let (start, rest) = log.split_at(text.len().min(log.len()));
    let is_whole = log.len() == text.len() + counted.len();
    ensure!(
        text.starts_with(start)
            && counted.starts_with(rest)
            && (is_whole || job.status != Status::Exited)
            && log.len() as u64 == job.bytes,
        "the log, of {} bytes from {:.80?}, is not what this job wrote: {job:?}",
        log.len(),
        String::from_utf8_lossy(log),
    );
    Ok(())
}

pub async fn history(session: &Session) -> Result<Listing> {
    let mut all = session.list(List::history(None, 1000)).await?;
    while let Some(after) = all.next {
        let page = session.list(List::history(Some(after), 1000)).await?;
        all.jobs.extend(page.jobs);
        all.damaged.extend(page.damaged);
        all.next = page.next;
    }
    Ok(all)
}

/// Recovers a dead host's home, checks it against the `ends` that the host saw, and empties it.
/// Gives the number of lost jobs.
pub async fn after_death(home: &Path, mut ends: HashMap<JobId, String>) -> Result<u64> {
    let system = JobSystem::open(Config::at(home)).await?;
    let mut lost = 0;
    for name in system.session_names().await? {
        let session = system.session(name.as_str()).await?;
        let listing = history(&session).await?;
        for damage in &listing.damaged {
            // A host can die between making a record's file and writing to it.
            let path = damage.split(' ').find(|word| word.ends_with(".record"));
            ensure!(path.and_then(|path| std::fs::read(path).ok()) == Some(vec![]), "{damage}");
        }
        for job in listing.jobs {
            ensure!(!job.is_alive(), "after its host's death this job is alive: {job:?}");
            let seen = ends.remove(&job.id).unwrap_or_else(|| end_of(&job));
            ensure!(seen == end_of(&job), "a job had a second end after {seen}: {job:?}");
            let mut pages = session.job(job.id).await?.follow(Cursor::START);
            let mut log = Vec::new();
            while let Some(page) = pages.next().await.with_context(|| format!("{job:?}"))? {
                log.extend(page.bytes());
            }
            check_log(&job, &log)?;
            lost += u64::from(job.status == Status::Lost);
        }
        session.close().await?;
    }
    ensure!(ends.is_empty(), "these jobs ended, and have no record: {ends:?}");
    system.clean(Duration::ZERO).await?;
    system.shutdown().await;
    Ok(lost)
}
