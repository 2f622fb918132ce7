//! The scripted session, as a host's own tests use it.

use std::time::Duration;

use jobwarden::testing::{Script, Steps};
use jobwarden::tools::{Context, ToolSet};
use jobwarden::*;
use serde_json::json;

use crate::{both_ways, long};

#[test]
fn a_scripted_command_gives_the_tools_what_the_real_one_does() {
    let command = "echo out; echo err >&2; exit 3";
    let text_of = |session: &blocking::Session| {
        let (tools, context) = (ToolSet::channels(), Context::new(session.as_async().clone()));
        session.block_on(tools.call("bash", json!({"command": command}), &context)).unwrap().text
    };
    let script = Script::new().on("echo", Steps::new().stdout("out\n").stderr("err\n").exit(3));
    let scripted = script.open_blocking(Config::default()).unwrap();
    let text = text_of(&scripted.system().session("agent").unwrap());
    both_ways(|real| assert_eq!(text_of(real), text));
}

#[tokio::test(start_paused = true)]
async fn ports_prompts_and_timeouts_follow_the_script_in_simulated_time() {
    let hour = Duration::from_secs(3600);
    let steps =
        Steps::new().ignore(Signal::Term).sleep(Duration::from_secs(3)).listen(80).stdout("name? ");
    let script = Script::new().on("serve", steps.read_until("\n").stdout("hello\n"));
    let scripted = script.open(Config::default()).await.unwrap();
    let session = scripted.system().session("agent").await.unwrap();
    let spec = JobSpec::shell("serve --all").cwd("/nowhere").env("A", "b").stdin();
    let job = session.start(spec.timeout(hour)).await.unwrap();
    assert_eq!(
        job.wait(Wait::secs(1).until_port(80)).await.unwrap().reason,
        Some(Reason::Deadline)
    );
    let prompt = job.wait(long()).await.unwrap();
    assert_eq!((prompt.reason, prompt.output()), (Some(Reason::Input), "name? "));
    assert_eq!(job.wait(long().until_port(80)).await.unwrap().reason, Some(Reason::Port));
    let answer = job.send(Input::text("me\n"), long().until("hello")).await.unwrap();
    assert_eq!(answer.output(), "hello\n");
    assert_eq!(
        job.wait(Wait::up_to(2 * hour).ignore_input()).await.unwrap().job.status,
        Status::TimedOut
    );

    let run = scripted.runs().remove(0);
    assert_eq!(run.command, "serve --all");
    assert!(run.cwd.ends_with("nowhere") && run.env[std::ffi::OsStr::new("A")] == "b");
    assert_eq!((run.input(), run.signals()), ("me\n".into(), vec![Signal::Term, Signal::Kill]));
}

#[test]
fn steps_are_used_in_turn_and_an_unknown_command_runs_nothing() {
    let script = Script::new().on("test", Steps::new().exit(1)).on("test", Steps::new().exit(0));
    let scripted = script.open_blocking(Config::default()).unwrap();
    let (session, dir) = (scripted.system().session("a").unwrap(), tempfile::tempdir().unwrap());
    assert_eq!(
        [(); 3].map(|()| session.run("test", long()).unwrap().success()),
        [false, true, true]
    );
    let error = session.run(JobSpec::shell("touch ran").cwd(dir.path()), long()).unwrap_err();
    assert!(error.message.contains("no steps for \"touch ran\""), "{error}");
    assert!(!dir.path().join("ran").exists());
    let persist = session.run(JobSpec::shell("test").persist(), long());
    assert_eq!(persist.unwrap_err().kind, ErrorKind::Unsupported);
}
