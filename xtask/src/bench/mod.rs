//! `cargo xtask bench`: the floor, the library, the MCP server and each installed peer, side by side.

mod chart;
mod install;
mod sample;
mod subjects;
mod work;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use sample::Row;
use subjects::{Kind, Subject};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Do a little of everything, to show that it runs
    #[arg(long)]
    quick: bool,
    /// Run only these: trip, languages, venv, tasks, batch, queue, worktrees, stack, flood, redact, terminal, kinds, send, clean, line, frequent, kill, host, idle, busy, scale, launch, leaks
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// A directory outside the tree that holds the peers
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// First install the peers there, with micromamba, npm and pip
    #[arg(long, requires = "peers")]
    install_peers: bool,
    /// Also draw the results
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
    /// Be the job that prints this many times of day, this far apart
    #[arg(long, hide = true, num_args = 2, value_names = ["COUNT", "MS"])]
    stamps: Vec<u32>,
    /// Measure this program, which is built already
    #[arg(long, hide = true)]
    program: Option<PathBuf>,
}

/// What every piece of work needs.
pub struct Bench {
    program: PathBuf,
    peers: Option<PathBuf>,
    scratch: tempfile::TempDir,
    quick: bool,
}

impl Bench {
    /// A size, which a quick run cuts down.
    fn size(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }

    /// A fresh manager and home for each of these kinds that is installed.
    fn open(&self, kinds: &[Kind]) -> Result<Vec<(Kind, Box<dyn Subject>)>> {
        let installed = kinds.iter().filter(|kind| kind.is_installed(self));
        installed.map(|kind| Ok((*kind, kind.open(self)?))).collect()
    }
}

/// The floor and the library must have the managers' small environment: cargo's library path
/// alone slows every start.
fn restart_with(program: &Path) -> io::Error {
    let mut again = match std::env::current_exe() {
        Ok(this) => Command::new(this),
        Err(error) => return error,
    };
    again.args(std::env::args_os().skip(1)).arg("--program").arg(program);
    again.env_clear().env("PATH", subjects::PATH).env("TMPDIR", std::env::temp_dir()).exec()
}

pub fn run(args: &Args) -> Result<()> {
    if let [count, pause_ms] = args.stamps[..] {
        return work::print_stamps(count, pause_ms);
    }
    for name in &args.only {
        ensure!(
            work::ALL.iter().any(|work| work.0 == name),
            "{name:?} is no benchmark: see --help"
        );
    }
    let peers = args.peers.as_ref().map(std::path::absolute).transpose()?;
    let Some(program) = args.program.clone() else {
        if let Some(peers) = peers.as_ref().filter(|_| args.install_peers) {
            install::peers(peers)?;
        }
        if args.only.is_empty() || args.only.iter().any(|name| name == "languages") {
            crate::packages::npm::compile()?;
        }
        return Err(restart_with(&crate::program::build()?).into());
    };
    jobwarden::raise_open_file_limit();
    let bench = Bench { program, peers, scratch: tempfile::tempdir()?, quick: args.quick };
    for kind in Kind::ALL.into_iter().filter(|kind| !kind.is_installed(&bench)) {
        eprintln!("{kind} is not installed, and is left out");
    }
    println!("| Work | Subject | Median (quartiles) | Ratio | Notes |\n|---|---|---|---|---|");
    let mut rows: Vec<Row> = Vec::new();
    for (_, work) in work::ALL
        .iter()
        .filter(|work| args.only.is_empty() || args.only.iter().any(|name| name == work.0))
    {
        for row in work(&bench)? {
            println!("{}", row.markdown(rows.last()));
            rows.push(row);
        }
    }
    if let Some(path) = &args.chart {
        std::fs::write(path, chart::draw(&rows))?;
    }
    Ok(())
}
