//! A start's input and variables, and what a host can ask of its outcome.

use jobwarden::*;

use crate::{both_ways, long};

#[test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
fn a_start_is_given_its_whole_input_though_no_call_waits() {
    both_ways(|session| {
        for bytes in [0, 100_000, 16 << 20] {
            let job = session.start(JobSpec::shell("wc -c").input(vec![0xff; bytes])).unwrap();
            assert_eq!(job.wait(long()).unwrap().output().trim(), bytes.to_string());
        }
    });
}

#[test]
fn input_comes_before_sends_and_need_not_be_read() {
    both_ways(|session| {
        let job = session.start(JobSpec::shell("cat").input("a").stdin()).unwrap();
        assert_eq!(job.send(Input::text("b").eof(), long()).unwrap().output(), "ab");
        let unread = JobSpec::shell("true").input(vec![0; 1 << 20]);
        assert!(session.run(unread, long()).unwrap().success());
        let closed = session.start(JobSpec::shell("sleep 300").input("a")).unwrap();
        assert_eq!(closed.send(Input::text("b"), long()).unwrap_err().kind, ErrorKind::NoStdin);
    });
}

#[test]
fn impossible_input_and_removals_are_refused() {
    let cat = || JobSpec::shell("cat");
    for (spec, kind) in [
        (cat().input(vec![0; (16 << 20) + 1]), ErrorKind::Limit),
        (cat().input("a").pty(Size::default()), ErrorKind::InvalidArgument),
        (cat().env_remove("A=b"), ErrorKind::InvalidArgument),
    ] {
        assert_eq!(spec.validate().unwrap_err().kind, kind);
    }
}

#[test]
fn a_short_send_is_said_in_words() {
    both_ways(|session| {
        let job = session.start(JobSpec::shell("sleep 300").stdin()).unwrap();
        let report = job.send(Input::text(vec![b'x'; 4 << 20]).eof(), Wait::secs(0)).unwrap();
        let said = format!("only {} bytes, and the rest and the end-of-file", report.sent.unwrap());
        assert!(report.notes.iter().any(|note| note.contains(&said)), "{:?}", report.notes);
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_removed_variable_is_gone_wherever_it_came_from_and_for_that_job_alone() {
    both_ways(|session| {
        let session = session.clone().with_env("OF_HANDLE", "1");
        session.run(JobSpec::shell("export KEPT=1").persist(), long()).unwrap();
        let names = ["PATH", "PAGER", "GIT_EDITOR", "KEPT", "OF_HANDLE", "OWN"];
        let present = |spec: JobSpec| {
            let report = session.run(spec, long().max_bytes(1 << 20)).unwrap();
            names.map(|name| report.output().lines().any(|it| it.starts_with(&format!("{name}="))))
        };
        let env = JobSpec::argv(["/usr/bin/env"]).env("OWN", "1");
        let bare = names.into_iter().fold(env.clone(), JobSpec::env_remove);
        assert_eq!(present(bare.clone()), [false; 6]);
        assert_eq!(present(bare.env("OWN", "2")), [false, false, false, false, false, true]);
        assert_eq!(present(env), [true; 6]);
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn success_is_an_exit_with_zero_that_nobody_asked_for() {
    both_ways(|session| {
        assert!(session.run_all(["true", "true"], None, long()).unwrap().success());
        assert!(!session.run_all(["true", "false"], None, long()).unwrap().success());
        let script = "trap 'exit 0' TERM; echo up; sleep 300 & wait";
        let running = session.run(script, long().until("up")).unwrap();
        let killed = session.kill(running.job.id, Kill::default()).unwrap();
        assert_eq!(killed.job.exit_code(), Some(0));
        assert!(!running.success() && !killed.success());
    });
}

#[test]
fn a_job_id_parses_from_what_it_prints_and_from_nothing_else() {
    for number in [0, 7, u64::MAX] {
        let id = JobId::new(number);
        assert_eq!((id.to_string().parse(), number.to_string().parse()), (Ok(id), Ok(id)));
    }
    for text in ["", "j", "web", "j+3", "j-1", " j3", "j18446744073709551616"] {
        assert_eq!(text.parse::<JobId>().unwrap_err().kind, ErrorKind::InvalidArgument, "{text}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_failed_start_keeps_its_kind_and_has_the_errno() {
    use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    both_ways(|session| {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (spec, errno, cause) in [
            (JobSpec::shell("true").cwd(file.path()), 20, NotADirectory),
            (JobSpec::argv(["/no/such/program"]), 2, NotFound),
            (JobSpec::argv([file.path()]), 13, PermissionDenied),
        ] {
            let error = session.start(spec).unwrap_err();
            assert_eq!(error.kind, ErrorKind::SpawnFailed);
            assert_eq!((error.os_error, error.io_kind()), (Some(errno), Some(cause)));
        }
    });
}

#[test]
fn a_home_that_cannot_be_written_is_explained_without_a_flag() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for home in [file.path().join("home"), "".into()] {
        let message = blocking::JobSystem::open(Config::at(home)).unwrap_err().message;
        assert!(message.ends_with("a small temporary directory will do"), "{message}");
        assert!(!message.contains("--"), "{message}");
    }
}

#[test]
fn json_without_the_new_fields_still_parses() {
    let spec = JobSpec::shell("x");
    let json = serde_json::to_value(&spec).unwrap();
    assert!(json.get("input").is_none() && json.get("env_remove").is_none(), "{json}");
    assert_eq!(serde_json::from_value::<JobSpec>(json).unwrap(), spec);
    let error = serde_json::from_str::<Error>(r#"{"kind": "Limit", "message": "m", "job": null}"#);
    assert_eq!(error.unwrap(), ErrorKind::Limit.error("m"));
}
