//! tmux, through its command line, on a socket of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Manager, Subject, managed, poll, stdout_of};

const SETTINGS: &str = "set -g default-shell /bin/sh\nset -g remain-on-exit on\nset-hook -g pane-died 'wait-for -S done'\n";

pub struct Tmux {
    program: PathBuf,
    home: PathBuf,
    control: Option<(Manager, BufReader<ChildStdout>)>,
    server: Manager,
}

fn configured(program: &Path, home: &Path) -> Command {
    let mut command = managed(program, home);
    command.env("LANG", "C.UTF-8").args(["-S", "socket", "-f", "tmux.conf"]);
    command
}

impl Tmux {
    pub fn open(program: PathBuf, home: &Path) -> Result<Self> {
        std::fs::write(home.join("tmux.conf"), SETTINGS)?;
        let server = configured(&program, home)
            .arg("-D")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()?;
        let tmux = Self { program, home: home.into(), control: None, server: Manager(server) };
        // With -N the client never starts a second server.
        poll(|| {
            Ok(tmux
                .say(&[
                    "-N",
                    "new-session",
                    "-d",
                    "-s",
                    "bench",
                    "-x",
                    "120",
                    "-y",
                    "40",
                    "exec cat",
                ])
                .ok())
        })?;
        Ok(tmux)
    }

    fn say(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&stdout_of(
            configured(&self.program, &self.home).args(arguments),
        )?)
        .into())
    }

    fn collect(&self, pane: &str) -> Result<String> {
        let said = self.say(&[
            "capture-pane",
            "-p",
            "-J",
            "-S",
            "-",
            "-t",
            pane,
            ";",
            "display",
            "-p",
            "-t",
            pane,
            "status #{pane_dead_status}",
            ";",
            "kill-pane",
            "-t",
            pane,
        ])?;
        ensure!(said.ends_with("status 0\n"), "{pane} failed");
        Ok(said)
    }
}

impl Subject for Tmux {
    fn run(&mut self, script: &str) -> Result<String> {
        let pane = self.flood(script)?;
        self.collect(&pane)
    }

    fn start(&mut self, script: &str) -> Result<String> {
        Ok(self.say(&["new-window", "-d", "-P", "-F", "#{pane_id}", script])?.trim().into())
    }

    fn next_output(&mut self, pane: &str) -> Result<String> {
        if self.control.is_none() {
            let mut command = configured(&self.program, &self.home);
            let mut client = command
                .args(["-C", "attach", "-t", "bench"])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let lines = BufReader::new(client.stdout.take().context("no stdout")?);
            self.control = Some((Manager(client), lines));
        }
        let prefix = format!("%output {pane} ");
        let mut lines =
            self.control.iter_mut().flat_map(|(_, lines)| lines.lines()).map_while(Result::ok);
        lines
            .find_map(|line| Some(line.strip_prefix(&prefix)?.replace(r"\015\012", "\n")))
            .context("tmux has gone")
    }

    fn kill(&mut self, pane: &str) -> Result<()> {
        self.say(&["kill-pane", "-t", pane]).map(drop)
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        let pane = self.start(script)?;
        self.say(&["wait-for", "done"]).map(|_| pane)
    }

    fn readable(&mut self, pane: &str) -> Result<Vec<u8>> {
        Ok(self.collect(pane)?.into())
    }

    fn manager(&mut self) -> Option<&mut Child> {
        Some(&mut self.server.0)
    }
}
