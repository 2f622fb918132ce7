//! Runs the `jobwarden` commands in the README and the manual, each block in a directory and a home
//! of its own. The guide has tests of its own, and the Rust blocks are doctests.
//!
//! Each command of an `sh` block must succeed, and one of a `console` block must print what follows it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::guide::{StopOnDrop, blocks, fits, lacks_a_program};
use crate::site::{Site, path};

/// Runs the far end of a link on this machine.
const CARRIER: &str = r#"while [ "$1" != jobwarden ]; do shift; done; exec "$@""#;

/// The programs that the examples take the reader to have.
const STAND_INS: [(&str, &str); 8] = [
    ("ssh", CARRIER),
    ("srun", CARRIER),
    ("docker", CARRIER),
    ("kubectl", CARRIER),
    ("make", "echo made"),
    ("npm", "echo passed"),
    ("python", "echo trained"),
    ("legacy-report", r"printf '\304\343\272\303\n'"),
];

/// What an example that has these words takes to have been done before.
const PREPARATIONS: [(&str, &str); 7] = [
    ("jobwarden up", "echo 'migrate: true' | tee Procfile > Procfile.dev"),
    ("sort names", "echo Ada > names"),
    ("dump.sql", "echo 'select 1;' > dump.sql"),
    ("wait build tests", "jobwarden start --name build true; jobwarden start --name tests true"),
    ("'Listening on' web", "jobwarden start --name web 'echo Listening on 80; sleep 600'"),
    ("send repl", "jobwarden start --name repl --pty cat"),
    ("send db", "jobwarden start --name db --stdin cat"),
];

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let is_page = |page: &PathBuf| page.extension().is_some_and(|extension| extension == "md");
    let docs = docs.filter(is_page).filter(|page| !page.ends_with("guide.md"));
    docs.chain([root.join("README.md")]).collect()
}

/// Whether the script succeeded, and all that it printed.
fn run(site: &Site, script: &str) -> (bool, String) {
    let dir = site.dir.path();
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("exec 2>&1\n{script}")]).current_dir(dir).stdin(Stdio::null());
    shell.env_clear().env("PATH", format!("{}:{}", dir.display(), path())).env("HOME", dir);
    let output = shell.env("JOBWARDEN_HOME", &site.config.home).env("LANG", "C.UTF-8").output();
    let output = output.unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn site_with_stand_ins() -> Site {
    let site = Site::new();
    for (name, script) in STAND_INS {
        fs::write(site.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    site
}

/// Gives the number of commands that it ran. Those that build or install are left to `.ci/run`.
fn follow_sh(site: &Site, block: &str) -> usize {
    let is_ours = |line: &&str| line.starts_with("jobwarden ") || line.contains("| jobwarden ");
    let commands: Vec<&str> = block.lines().filter(is_ours).collect();
    for command in &commands {
        let before = PREPARATIONS.iter().filter(|(words, _)| command.contains(words));
        for script in before.map(|(_, script)| script).chain([command]) {
            let (succeeded, printed) = run(site, script);
            assert!(succeeded, "{script} printed {printed}");
        }
    }
    commands.len()
}

fn follow_console(site: &Site, block: &str) -> usize {
    let block = format!("\n{block}");
    let examples: Vec<&str> = block.split("\n$ ").skip(1).collect();
    for example in &examples {
        let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
        let (succeeded, printed) = run(site, command);
        assert!(fits(printed.trim_end(), expected.trim_end()), "{command} printed {printed}");
        assert_eq!(succeeded, !expected.starts_with("jobwarden: "), "{command}");
    }
    examples.len()
}

#[test]
fn every_command_in_the_manual_does_what_the_manual_says() {
    if lacks_a_program() {
        return;
    }
    let mut commands = 0;
    for page in pages() {
        let text = fs::read_to_string(page).unwrap();
        for (language, block) in blocks(&text) {
            let follow = match language {
                "sh" => follow_sh,
                "console" => follow_console,
                _ => continue,
            };
            let site = site_with_stand_ins();
            let _servers = StopOnDrop(&site);
            commands += follow(&site, &block.replace("8000", &free_port().to_string()));
        }
    }
    assert!(commands >= 25, "only {commands} commands were found");
}
