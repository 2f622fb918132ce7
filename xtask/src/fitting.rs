//! Measures how often fitted output holds the marked cause of a real failure.
//!
//! Each log is replayed by a job that prints it and exits with 1. A log counts at a budget if its
//! cleaned text is larger. Lines are compared cleaned, with white space normalised.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jobwarden::{Config, JobSpec, JobSystem, Session, Wait};
use jobwarden_core::text::clean;
use serde::Deserialize;

const BUDGETS: [usize; 3] = [8000, 4000, 2000];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A tar.xz of `labels.jsonl` and the logs that it names, as docs/output.md describes
    archive: PathBuf,
    /// Name the logs whose cause is not wholly shown in 8,000 bytes, but for those set aside
    #[arg(long)]
    misses: bool,
}

/// One line of `labels.jsonl`: bytes `start` to `end` of the file `log` are what the job prints.
#[derive(Debug, Deserialize)]
struct Case {
    id: String,
    set: String,
    project: String,
    log: String,
    start: usize,
    end: usize,
    cleaned_bytes: usize,
    /// The distinct lines of the cause, cleaned and normalised.
    cause: Vec<String>,
    /// The size of the cause as it was printed.
    cause_bytes: usize,
}

/// The share of one cause that is shown at one budget: by jobwarden, by the end alone, by both
/// ends, and at best.
type Shares = [f64; 4];

/// The rows of the table, by set, by budget from the largest, and by the projects that they cover.
type Table<'a> = BTreeMap<(&'a str, usize, &'static str), Vec<Shares>>;

pub fn run(args: &Args) -> Result<()> {
    let files = unpack(&args.archive)
        .with_context(|| format!("{} cannot be read as a tar.xz", args.archive.display()))?;
    let labels = files.get("labels.jsonl").context("the archive has no labels.jsonl")?;
    let cases: Vec<Case> = serde_json::Deserializer::from_slice(labels)
        .into_iter()
        .collect::<Result<_, _>>()
        .context("labels.jsonl is not valid")?;
    let dir = tempfile::tempdir()?;
    let table = tokio::runtime::Runtime::new()?.block_on(async {
        let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
        let session = system.session("fitting").await?;
        let table = measure(&session, &dir.path().join("log"), &cases, &files, args.misses).await;
        system.shutdown().await;
        table
    })?;
    print(&table);
    Ok(())
}

fn unpack(archive: &Path) -> Result<HashMap<String, Vec<u8>>> {
    let xz = lzma_rust2::XzReader::new(BufReader::new(File::open(archive)?), true);
    let mut files = HashMap::new();
    for entry in tar::Archive::new(xz).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        files.insert(entry.path()?.to_string_lossy().into_owned(), bytes);
    }
    Ok(files)
}

async fn measure<'a>(
    session: &Session,
    file: &Path,
    cases: &'a [Case],
    files: &HashMap<String, Vec<u8>>,
    name_misses: bool,
) -> Result<Table<'a>> {
    let aside = set_aside(cases);
    let mut table = Table::new();
    for case in cases {
        let raw = files.get(&case.log).and_then(|log| log.get(case.start..case.end));
        let raw = raw.with_context(|| format!("{}: the archive lacks these bytes", case.id))?;
        ensure!(!case.cause.is_empty(), "{}: no cause is marked", case.id);
        std::fs::write(file, raw)?;
        let (text, is_aside) = (clean(raw), aside.contains(case.project.as_str()));
        for (index, budget) in BUDGETS.into_iter().enumerate() {
            if case.cleaned_bytes <= budget {
                continue;
            }
            let shares = shares(case, &text, &replay(session, file, budget).await?, budget);
            if name_misses && index == 0 && shares[0] < 1.0 && !is_aside {
                println!("miss {} {} {:.2}", case.set, case.id, shares[0]);
            }
            for projects in ["all", if is_aside { "set aside" } else { "the rest" }] {
                table.entry((&case.set, index, projects)).or_default().push(shares);
            }
        }
    }
    Ok(table)
}

/// Every third project of the largest set, by name. Rules are written without a look at their logs.
fn set_aside(cases: &[Case]) -> HashSet<&str> {
    let mut sets: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for case in cases {
        sets.entry(&case.set).or_default().insert(&case.project);
    }
    let largest = sets.into_values().rev().max_by_key(BTreeSet::len).unwrap_or_default();
    largest.into_iter().skip(2).step_by(3).collect()
}

async fn replay(session: &Session, file: &Path, budget: usize) -> Result<String> {
    let job = JobSpec::sh(r#"cat "$LOG"; exit 1"#).env("LOG", file);
    let report = session.run(job, Wait::secs(60).max_bytes(budget)).await?;
    ensure!(report.job.exit_code() == Some(1), "a replay did not exit with 1: {:?}", report.job);
    ensure!(report.output().len() <= budget, "a result is larger than {budget} bytes");
    Ok(report.text.output)
}

fn shares(case: &Case, text: &str, fitted: &str, budget: usize) -> Shares {
    let end = |len| &text[text.ceil_char_boundary(text.len().saturating_sub(len))..];
    let ends = format!("{}\n{}", &text[..text.floor_char_boundary(budget / 2)], end(budget / 2));
    let [fitted, end, ends] = [fitted, end(budget), &ends].map(|shown| share(&case.cause, shown));
    [fitted, end, ends, (budget as f64 / case.cause_bytes as f64).min(1.0)]
}

/// A shown line may end in a note in brackets. A line that was cut is not shown.
fn share(cause: &[String], shown: &str) -> f64 {
    let mut lines = HashSet::new();
    for line in shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")) {
        if let Some((bare, note)) = line.strip_suffix(']').and_then(|line| line.rsplit_once(" ["))
            && !note.contains(['[', ']'])
        {
            lines.insert(bare.to_owned());
        }
        lines.insert(line);
    }
    cause.iter().filter(|line| lines.contains(*line)).count() as f64 / cause.len() as f64
}

fn print(table: &Table) {
    println!("Percent of logs whose cause is shown whole, and at least half:\n");
    println!("| Set | Bytes | Projects | Logs | jobwarden | The end | Both ends | Fits at all |");
    println!("|---|---|---|---|---|---|---|---|");
    for (&(set, index, projects), logs) in table {
        let cells = [0, 1, 2, 3].map(|method| {
            let [whole, half] = [1.0, 0.5].map(|least| {
                let shown = logs.iter().filter(|shares| shares[method] >= least).count();
                100.0 * shown as f64 / logs.len() as f64
            });
            format!("{whole:.1}, {half:.1}")
        });
        let (budget, cells) = (BUDGETS[index], cells.join(" | "));
        println!("| `{set}` | {budget} | {projects} | {} | {cells} |", logs.len());
    }
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn a_line_counts_with_a_note_or_other_spacing_but_not_if_it_is_cut() {
        let cause = ["a b", "c [1]", "d", "long line"].map(str::to_owned);
        assert_eq!(share(&cause, "  a\tb\nc [1]\nd [and 5 more like it]\nlong li…\n"), 0.75);
    }
}
