//! Tests links against a real sshd and a real Slurm cluster.
//!
//! The servers and the tests run in network, mount and pid namespaces of their own: nothing outside
//! can reach them, the machine's ssh configuration stays as it is, and all of it ends with the chore.

mod slurm;
mod sshd;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::program;

const NEEDS: &str = "it needs root, and Debian's openssh-server, openssh-client, slurmctld, slurmd, \
                     slurm-client and iproute2";
/// A fresh tmpfs is mounted over its parent.
const STATE: &str = "/run/jobwarden-remote";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the tests whose names hold this
    filter: Option<String>,
    /// The test binary and the program, for the run inside the namespaces
    #[arg(long, hide = true, num_args = 2)]
    inside: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    if let [tests, program] = &args.inside[..] {
        return inside(tests, program, args.filter);
    }
    let (tests, program) = build()?;
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--pid", "--mount-proc", "--fork", "--kill-child"]);
    // The shell is pid 1, and reaps the detached servers.
    unshare.args(["sh", "-c", "\"$@\"; exit $?", "sh"]).arg(std::env::current_exe()?);
    unshare.arg("remote").args(args.filter).arg("--inside").args([tests, program]);
    let status = unshare.status().with_context(|| format!("unshare cannot be run: {NEEDS}"))?;
    ensure!(status.success(), "the remote checks failed: see above, and note that {NEEDS}");
    Ok(())
}

/// The binary of `tests/link`, and the program that it runs.
fn build() -> Result<(PathBuf, PathBuf)> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .current_dir(program::root())
        .args(["test", "--locked", "--workspace", "--test", "link", "--no-run"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cargo could not be started")?;
    ensure!(output.status.success(), "the tests did not build: see cargo's messages above");
    let executable = |name: &str| {
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let mut built = messages.map_while(Result::ok).filter(|m| m["target"]["name"] == name);
        let path = built.find_map(|message| message["executable"].as_str().map(PathBuf::from));
        path.with_context(|| format!("cargo did not say where it put {name}"))
    };
    Ok((executable("link")?, executable("jobwarden")?))
}

fn inside(tests: &Path, program: &Path, filter: Option<String>) -> Result<()> {
    ensure!(std::os::unix::process::parent_id() == 1, "--inside is only for the chore's own use");
    call(Command::new("mount").args(["-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"]))?;
    call(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    // With 127.0.0.1 alone, Slurm's name lookups find no configured IPv4 address.
    call(Command::new("ip").args(["address", "add", "127.0.0.2/8", "dev", "lo"]))?;
    let state = Path::new(STATE);
    std::fs::create_dir(state)?;
    let bin = program.parent().context("the program has no directory")?;
    let path = format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", bin.display());

    let checked = sshd::start(state, &path).and_then(|()| slurm::start(state)).and_then(|conf| {
        let mut run = Command::new(tests);
        run.args(["--ignored", "--skip=upgrade::", "--test-threads=2"]).args(filter);
        run.env("XTASK_REMOTE", "1").env("SLURM_CONF", conf).env("PATH", &path);
        ensure!(run.status()?.success(), "a test failed");
        Ok(())
    });
    if checked.is_err() {
        let _ = Command::new("sh").args(["-c", "tail -n 15 *.log >&2"]).current_dir(state).status();
    }
    checked
}

fn call(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("{command:?} cannot be run: {NEEDS}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {said}");
    Ok(())
}

/// Starts a server, which the end of the pid namespace ends.
fn daemon(command: &mut Command, log: PathBuf) -> Result<()> {
    let log = File::create(log)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    command.spawn().map(drop).with_context(|| format!("{command:?} cannot be run: {NEEDS}"))
}

fn until(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    let began = Instant::now();
    while !holds() {
        ensure!(began.elapsed() < Duration::from_secs(90), "{what} did not come up");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
