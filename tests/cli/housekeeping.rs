//! `stop`, `clean`, `doctor`, and the program's own documentation.

use crate::home::{Home, Ran, is_alive};

#[test]
fn stop_ends_one_session_and_is_content_if_there_is_none() {
    let home = Home::new();
    let [here, there] = ["default", "other"]
        .map(|name| home.json(&["start", "--session", name, "sleep 300"])["pid"].clone());
    assert_eq!(home.ok(&["stop"]), "stopped default and 1 job\n");
    assert!(!is_alive(here) && is_alive(there));
    assert_eq!(home.ok(&["stop"]), "");
    assert_eq!(home.start(&["true"]), "j3");
}

#[test]
fn clean_removes_ended_jobs_and_spares_live_ones() {
    let home = Home::new();
    home.ok(&["run", "seq 10000"]);
    let live = home.start(&["--until", "here", "echo here; sleep 300"]);
    assert_eq!(home.json(&["clean"])["jobs"], 0);
    assert_eq!(home.json(&["clean", "--all"])["jobs"], 1);
    assert_eq!(home.run(&["logs", "j1"]).code, 125);
    assert_eq!(home.ok(&["logs", &live]), "here\n");
}

#[test]
fn doctor_runs_real_jobs_and_leaves_none_in_the_history() {
    let home = Home::new();
    let report = home.json(&["doctor"]);
    for name in ["socket", "shell", "terminal", "port", "containment", "killed host"] {
        let check =
            report["checks"].as_array().unwrap().iter().find(|check| check["check"] == name);
        let check = check.unwrap();
        let is_by_marker = check["detail"].as_str().unwrap().starts_with("by marker: a daemon was");
        assert!(check["status"] == "ok" || is_by_marker, "{report}");
    }
    assert_eq!(home.start(&["true"]), "j1");
    let broken = home.run(&["doctor", "--home", "/dev/null/home"]);
    assert!(broken.code == 125 && broken.stdout.contains("cannot be written"), "{broken:?}");
}

#[test]
fn bash_completes_a_command_with_the_script() {
    let home = Home::new();
    let script = home.ok(&["completions", "bash"])
        + "COMP_WORDS=(jobwarden att) COMP_CWORD=1; _jobwarden jobwarden att jobwarden; echo $COMPREPLY";
    std::fs::write(home.path().join("script"), script).unwrap();
    assert_eq!(Ran::of(&mut home.other("bash", &["script"])).stdout, "attach\n");
}

#[test]
fn every_command_has_an_example_and_a_section_of_the_manual() {
    let home = Home::new();
    let manual = home.ok(&["man"]);
    let commands = "run start ls status logs wait send screen kill attach top sessions stop clean setup doctor completions mcp serve";
    for command in commands.split(' ') {
        assert!(home.ok(&[command, "--help"]).contains("\nExample"), "{command}");
        assert!(manual.contains(&format!(".SS jobwarden {command}\n")), "{command}");
    }
}
