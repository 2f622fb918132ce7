//! `--via` into a root that has only what the manual says an image needs, and then less.

use std::process::Command;

use crate::needs::skip_for_lack_of;
use crate::site::{PROGRAM, Site, assert_says};

/// The flags for bubblewrap that give a root each of its parts.
fn parts() -> [(&'static str, String); 7] {
    // A test's program is not static, so it and the shell bring their libraries.
    let listed = Command::new("ldd").args([PROGRAM, "/bin/sh"]).output().unwrap().stdout;
    let listed = String::from_utf8(listed).unwrap();
    let is_library = |word: &&str| word.starts_with('/') && !word.ends_with(':');
    let libraries = listed.split_whitespace().filter(is_library);
    [
        ("program", format!("--ro-bind '{PROGRAM}' /bin/jobwarden")),
        ("libraries", libraries.map(|path| format!("--ro-bind {path} {path} ")).collect()),
        ("proc", "--proc /proc".into()),
        ("home", "--tmpfs /home".into()),
        ("shell", "--ro-bind /bin/sh /bin/sh".into()),
        ("null", "--dev-bind /dev/null /dev/null".into()),
        ("terminals", "--dev /dev".into()),
    ]
}

/// Whether the command succeeded in a read-only root without these parts, and all that it printed.
fn without(lacking: &[&str], args: &[&str]) -> (bool, String) {
    let parts = parts().into_iter().filter(|(name, _)| !lacking.contains(name));
    let flags = parts.map(|(_, flags)| flags).collect::<Vec<_>>().join(" ");
    let via = format!(
        "bwrap --unshare-pid --die-with-parent --clearenv --setenv PATH /bin --setenv HOME /home \
         {flags} --remount-ro /"
    );
    // `--home` would be sent to the far side, and the variable is not.
    let (site, mut command) = (Site::new(), Command::new(PROGRAM));
    command.env("JOBWARDEN_HOME", &site.config.home).args(args).args(["--via", &via]);
    let output = command.arg("echo $((6 * 7)) /*").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn lacks_bubblewrap() -> bool {
    let trial =
        ["--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"];
    let works = Command::new("bwrap").args(trial).output().is_ok_and(|it| it.status.success());
    if !works {
        skip_for_lack_of("a bubblewrap that works");
    }
    !works
}

#[test]
fn a_bare_root_runs_jobs_and_needs_terminals_only_for_those_that_ask() {
    if lacks_bubblewrap() {
        return;
    }
    for (lacking, args) in [
        (&[][..], &["run", "--pty"][..]),
        (&["terminals"], &["run"]),
        (&[], &["run", "--session", "named"]),
    ] {
        let (succeeded, printed) = without(lacking, args);
        assert!(succeeded && printed.starts_with("42 /bin /dev /home /lib"), "{printed}");
    }
}

#[test]
fn each_thing_that_a_root_lacks_is_named_with_its_cure() {
    if lacks_bubblewrap() {
        return;
    }
    let mut cases: Vec<(&[&str], &[&str])> = vec![
        (&["program"], &["install jobwarden there"]),
        (&["proc"], &["no /proc", "mount one"]),
        (&["home"], &["/home/", "Read-only", "choose another home", "--home"]),
        (&["shell"], &["no /bin/sh", "add a shell"]),
        (&["null", "terminals"], &["no /dev/null", "mount a /dev"]),
        (&["terminals"], &["no terminals", "/dev/pts"]),
    ];
    if cfg!(target_env = "gnu") {
        cases.push((&["libraries"], &["the static program"]));
    }
    for (lacking, words) in cases {
        for args in [&["run", "--pty"][..], &["run", "--pty", "--session", "named"]] {
            let (succeeded, printed) = without(lacking, args);
            assert!(!succeeded, "{lacking:?}: {printed}");
            assert_says(printed, words);
        }
    }
}
