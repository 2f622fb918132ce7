//! Runs the examples of `docs/guide.md`, each task in a directory and a home of its own.
//!
//! In a `console` block, `$` begins a command and `>` continues it. It must succeed, and print the
//! lines that follow. Each line of an `sh` block is a command that takes over a terminal.

use std::process::{Command, Stdio};

use jobwarden::blocking::JobSystem;
use jobwarden::{Config, JobSpec, Read, Size, Status, Wait};

use crate::site::{PATIENCE, Site, path};

const GUIDE: &str = include_str!("../../docs/guide.md");
const OVER_SSH: &str = "A long job over ssh";

/// The language and the text of each fenced block.
pub fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Whether a program that the examples use is missing, which is reported as a skip.
pub fn lacks_a_program() -> bool {
    let is_missing = |program: &&str| Command::new(program).arg("--version").output().is_err();
    let missing = ["python3", "curl", "git", "jq"].into_iter().find(is_missing);
    missing.inspect(|program| crate::needs::skip_for_lack_of(program)).is_some()
}

fn tasks() -> impl Iterator<Item = &'static str> {
    GUIDE.split("\n## ").skip(1)
}

pub struct StopOnDrop<'a>(pub &'a Site);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(&["stop", "--all"]).output();
    }
}

fn follow(task: &str) {
    let site = Site::new();
    let _servers = StopOnDrop(&site);
    let mut commands = 0;
    for (language, block) in blocks(task) {
        match language {
            "console" => {
                for example in format!("\n{block}").split("\n$ ").skip(1) {
                    run(&site, example);
                    commands += 1;
                }
            }
            "sh" => block.lines().for_each(|command| run_on_terminal(&site, command)),
            _ => {}
        }
    }
    assert!(commands > 0, "this task has no example: {task}");
}

fn run(site: &Site, example: &str) {
    let mut lines = example.lines().peekable();
    let mut script = lines.next().unwrap().to_owned();
    while let Some(line) = lines.next_if(|line| line.starts_with('>')) {
        script += &format!("\n{}", line.get(2..).unwrap_or_default());
    }
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]).current_dir(site.dir.path()).stdin(Stdio::null());
    shell.env("PATH", path()).env("JOBWARDEN_HOME", &site.config.home).env("no_proxy", "*");
    let output = shell.output().unwrap();
    let printed: Vec<_> =
        str::from_utf8(&output.stdout).unwrap().lines().map(str::trim_end).collect();
    let expected = lines.collect::<Vec<_>>().join("\n");
    assert!(output.status.success(), "{script}: {output:?}");
    assert!(fits(&printed.join("\n"), &expected), "{script} printed {printed:#?}");
}

/// The command must show the task's job, and go on running.
fn run_on_terminal(site: &Site, command: &str) {
    let system = JobSystem::open(Config::at(site.path("terminal"))).unwrap();
    let spec = JobSpec::shell(command).env("PATH", path()).env("JOBWARDEN_HOME", &site.config.home);
    let job = system.session("person").unwrap().start(spec.pty(Size::default())).unwrap();
    job.wait(Wait::up_to(PATIENCE).until("Password").ignore_input()).unwrap();
    let shown = job.read(Read::screen()).unwrap();
    assert_eq!(shown.job.status, Status::Running, "{command}: {shown:?}");
    assert!(shown.screen.unwrap().text.contains("Password"), "{command}");
}

/// `…` in `pattern` stands for any text.
pub fn fits(text: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('…') else { return text == pattern };
    text.strip_prefix(first).is_some_and(|text| {
        (0..=text.len()).any(|at| text.get(at..).is_some_and(|text| fits(text, rest)))
    })
}

#[test]
fn every_example_on_this_machine_prints_what_the_guide_says() {
    if lacks_a_program() {
        return;
    }
    tasks().filter(|task| !task.starts_with(OVER_SSH)).for_each(follow);
}

#[test]
#[ignore = "needs cargo xtask remote"]
fn the_example_over_ssh_prints_what_the_guide_says() {
    assert!(std::env::var_os("XTASK_REMOTE").is_some(), "run this with `cargo xtask remote`");
    let task = tasks().find(|task| task.starts_with(OVER_SSH)).unwrap();
    follow(&task.replace("--host gpu", "--host jobwarden-box"));
}
