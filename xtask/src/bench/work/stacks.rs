//! Stacks of web servers, each brought up from its file in one call.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Kind, Mcp, managed, poll, stdout_of};

const SERVER: &str = "exec python3 -m http.server --bind 127.0.0.1";

/// Several agents on one home, each with its own server, bring up the same stack at the same moment.
pub fn in_worktrees(bench: &Bench) -> Result<Vec<Row>> {
    let count = bench.size(8, 2);
    let file = [table("db", &[]), table("api", &["db"]), table("web", &["api"])].concat();
    let work = format!("{count} worktrees each bring up a stack of three at once");
    let mut row = Row::new(&work, Kind::Mcp, "ms", vec![]);
    for _ in 0..bench.size(7, 1) {
        let (home, mut agents) = (bench.home()?, Vec::new());
        for _ in 0..count {
            agents.push((Mcp::open(&bench.program, &home)?, worktree(bench, &file)?));
        }
        let (ms, stacks) = timed(|| bring_up_together(&mut agents))?;
        let distinct: BTreeSet<&u16> = stacks.iter().flatten().collect();
        ensure!(distinct.len() == 3 * count, "two jobs got one port: {stacks:?}");
        for ((_, worktree), ports) in agents.iter().zip(&stacks) {
            ports.iter().try_for_each(|port| check_serves(*port, worktree))?;
        }
        row.samples.push(ms);
    }
    Ok(vec![row.noting(format!("{} ports, each answered from its own worktree", 3 * count))])
}

/// The time until all of ten servers listen. The others run the same commands, on the same ports.
pub fn of_ten(bench: &Bench) -> Result<Vec<Row>> {
    let count = bench.size(10, 2);
    let file: String = (0..count).map(|number| table(&format!("web{number}"), &[])).collect();
    let (dir, home) = (worktree(bench, &file)?, bench.home()?);
    let honcho = bench.peers.as_ref().map(|peers| peers.join("venv/bin/honcho"));
    let honcho = honcho.filter(|program| program.exists());
    let work = format!("A stack of {count} servers is ready");
    let mut rows = ["its own commands", "jobwarden mcp", "`jobwarden up --detach`", "honcho"]
        .map(|subject| Row::new(&work, subject, "ms", vec![]));
    for _ in 0..bench.size(15, 1) {
        let mut agent = Mcp::open(&bench.program, &home)?;
        let (ms, ports) = timed(|| bring_up(&mut agent, &dir))?;
        rows[1].samples.push(ms);
        drop(agent);

        let jobwarden = |arguments: &[&str]| {
            let mut command = managed(&bench.program, &dir);
            command.env("JOBWARDEN_HOME", &home).env("JOBWARDEN_SHELL", "/bin/sh");
            stdout_of(command.args(arguments))
        };
        let up = timed(|| jobwarden(&["up", "--detach", "--json"]));
        jobwarden(&["stop", "--all"])?;
        let (ms, result) = up?;
        ensure!(ready_ports(&serde_json::from_slice(&result)?)? == ports, "the ports have changed");
        rows[2].samples.push(ms);

        let scripts: Vec<String> = ports.iter().map(|port| format!("{SERVER} {port}")).collect();
        let mut shells: Vec<Command> =
            scripts.iter().map(|_| managed(Path::new("/bin/sh"), &dir)).collect();
        shells.iter_mut().zip(&scripts).for_each(|(shell, script)| _ = shell.args(["-c", script]));
        rows[0].samples.push(until_listening(shells, &ports)?);

        if let Some(honcho) = &honcho {
            let line = |(number, script)| format!("web{number}: {script}\n");
            let procfile: String = scripts.iter().enumerate().map(line).collect();
            fs::write(dir.join("Procfile"), procfile)?;
            let mut command = managed(honcho, &dir);
            command.arg("start");
            rows[3].samples.push(until_listening(vec![command], &ports)?);
        }
    }
    Ok(compared(rows.into_iter().filter(|row| !row.samples.is_empty()).collect()))
}

/// One job of a `jobwarden.toml`.
fn table(name: &str, after: &[&str]) -> String {
    format!("[jobs.{name}]\ncommand = '{SERVER} $PORT'\nport = true\nafter = {after:?}\n")
}

/// A directory with this `jobwarden.toml`, whose servers give its path as `/worktree`.
fn worktree(bench: &Bench, file: &str) -> Result<PathBuf> {
    let dir = bench.home()?;
    fs::write(dir.join("jobwarden.toml"), file)?;
    fs::write(dir.join("worktree"), dir.display().to_string())?;
    Ok(dir)
}

fn bring_up(agent: &mut Mcp, worktree: &Path) -> Result<Vec<u16>> {
    ready_ports(&agent.tool("job_start", json!({"stack": worktree, "wait_ms": 600_000}))?)
}

fn bring_up_together(agents: &mut [(Mcp, PathBuf)]) -> Result<Vec<Vec<u16>>> {
    std::thread::scope(|scope| {
        let calls = agents.iter_mut().map(|(agent, dir)| scope.spawn(|| bring_up(agent, dir)));
        let calls: Vec<_> = calls.collect();
        calls.into_iter().map(|call| call.join().map_err(|_| anyhow!("a call panicked"))?).collect()
    })
}

fn ready_ports(result: &Value) -> Result<Vec<u16>> {
    let port = |job: &Value| {
        ensure!(job["ready"] == true, "a job is not ready: {job}");
        Ok(job["port"].as_u64().context("a job has no port")?.try_into()?)
    };
    result["jobs"]
        .as_array()
        .with_context(|| format!("no rows: {result}"))?
        .iter()
        .map(port)
        .collect()
}

fn check_serves(port: u16, worktree: &Path) -> Result<()> {
    let (mut server, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    server.write_all(b"GET /worktree HTTP/1.0\r\n\r\n")?;
    server.read_to_string(&mut answer)?;
    ensure!(answer.ends_with(&worktree.display().to_string()), "port {port} answers {answer:?}");
    Ok(())
}

/// How long it takes from the start of these commands until all ports answer. They are ended then.
fn until_listening(commands: Vec<Command>, ports: &[u16]) -> Result<f64> {
    let await_all = |listening: bool| {
        let is_as_wanted =
            |port: &u16| TcpStream::connect(("127.0.0.1", *port)).is_ok() == listening;
        ports.iter().try_for_each(|port| poll(|| Ok(is_as_wanted(port).then_some(()))))
    };
    let mut running = Running(Vec::new());
    let (ms, ()) = timed(|| {
        for mut command in commands {
            running.0.push(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        }
        await_all(true)
    })?;
    drop(running);
    await_all(false).map(|()| ms)
}

/// Asks its processes to end when it is dropped, so that honcho ends its own.
struct Running(Vec<Child>);

impl Drop for Running {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
            let _ = child.wait();
        }
    }
}
