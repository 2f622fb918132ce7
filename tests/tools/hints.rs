//! An agent's commands that go wrong in the usual ways, and what it is then told.

use serde_json::json;

use crate::agent::{Agent, assert_has, assert_shows};

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_command_that_is_not_found_points_to_persist_or_login() {
    let agent = Agent::new().await;
    assert_shows(&agent.run("no-such-tool").await, "detail", "--login");
    assert_has(&agent.run("cd /usr && export A=1").await, json!({"detail": null}));
    assert_shows(&agent.run("no-such-tool").await, "detail", "persist");
    let kept = agent.patient("job_start", json!({"command": "cd /usr", "persist": true})).await;
    assert_has(&kept, json!({"cwd": "/usr", "detail": null}));
    assert_has(&agent.run("pwd").await, json!({"output": "/usr\n", "cwd": null}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn a_variable_in_env_is_literal_and_a_tilde_in_cwd_is_not() {
    let agent = Agent::new().await;
    let start = json!({"command": "ls", "env": ["PATH=./bin:$PATH"]});
    assert_shows(&agent.patient("job_start", start).await, "detail", "literal");
    let home = agent.patient("job_start", json!({"command": "[ . -ef ~ ]", "cwd": "~/."})).await;
    assert_has(&home, json!({"exit_code": 0}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn git_on_a_pipe_opens_the_editor_of_the_call_and_not_the_configured_one() {
    let agent = Agent::new().await;
    let repo = agent.path("repo");
    std::fs::create_dir(&repo).unwrap();
    let git = "git -c user.name=a -c user.email=a@b commit -q --allow-empty";
    let prepare = format!("git init -q . && {git} -m one && git config core.editor 'sleep 600;'");
    agent.patient("job_start", json!({"command": prepare, "cwd": repo})).await;
    let amend = format!("{git} --amend && git log --format=%s");
    for (env, subject) in [(json!([]), "one"), (json!(["EDITOR=echo two >"]), "two")] {
        let start = json!({"command": amend, "cwd": repo, "env": env});
        let amended = agent.patient("job_start", start).await;
        assert_has(&amended, json!({"exit_code": 0}));
        assert_shows(&amended, "output", subject);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn an_unmet_condition_points_to_stdin_or_pty() {
    let agent = Agent::new().await;
    let watcher = agent.patient("job_start", json!({"command": "cat", "until": "ready"})).await;
    assert_shows(&watcher, "detail", "stdin");
    let buffered =
        json!({"command": "(echo ready; sleep 600) | grep .", "until": "ready", "wait_ms": 200});
    assert_shows(&agent.call("job_start", buffered).await, "detail", "pty");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_condition_that_release_cuts_short_points_to_release() {
    let start = json!({"command": "true &", "until": "ready", "release": true});
    assert_shows(&Agent::new().await.patient("job_start", start).await, "detail", "release");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_probe_is_called_unfinished_only_while_its_job_runs() {
    let agent = Agent::new().await;
    let running = json!({"command": "sleep 300", "until_ok": "sleep 300", "wait_ms": 50});
    assert_shows(&agent.call("job_start", running).await, "detail", "has not ended yet");
    let missing = json!({"command": "no-such-tool", "until_ok": "sleep 300"});
    assert_shows(&agent.patient("job_start", missing).await, "detail", "--login");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
#[cfg_attr(target_os = "macos", ignore = "needs a pgrep that lists its own ancestors")]
async fn a_loop_that_finds_its_own_shell_is_told_so() {
    let command = "while pgrep -f absent-server >/dev/null; do sleep 0.1; done";
    let start = json!({"command": command, "wait_ms": 300});
    assert_shows(&Agent::new().await.call("job_start", start).await, "detail", "own shell");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_without_a_locale_gets_one_with_utf8() {
    let agent = Agent::new().await;
    std::fs::write(agent.path("größe"), "").unwrap();
    let env = ["LANG=", "LC_ALL=", "LC_CTYPE="];
    let start = json!({"command": "ls -d gr*", "pty": true, "cwd": agent.path(""), "env": env});
    assert_shows(&agent.patient("job_start", start).await, "output", "größe");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn nohup_outlives_a_terminals_shell() {
    let agent = Agent::new().await;
    for _ in 0..10 {
        let start = json!({"command": "nohup sleep 600 >/dev/null 2>&1 &", "pty": true});
        let job = agent.patient("job_start", start).await;
        assert_has(&job, json!({"exit_code": 0, "leftover": 1}));
        assert_has(
            &agent.call("job_list", json!({"job": job["job"]})).await,
            json!({"leftover": 1}),
        );
    }
}

#[tokio::test]
async fn a_read_that_has_nothing_says_how_to_get_the_log() {
    let agent = Agent::new().await;
    let job = agent.run("echo dropped").await["job"].clone();
    assert_shows(&agent.call("job_read", json!({"job": job})).await, "detail", "cursor 0");
    let earlier = agent.system.session("earlier").await.unwrap().start("true").await.unwrap();
    let read = json!({"job": earlier.id().to_string()});
    assert!(agent.refusal("job_read", read, "wrong_session").await.contains("jobwarden logs j2"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn only_a_kill_that_jobwarden_did_not_send_points_to_memory() {
    let agent = Agent::new().await;
    for command in ["kill -KILL $$", "exit 137"] {
        let job = agent.run(command).await;
        assert_shows(&job, "detail", "memory");
        assert_shows(&agent.call("job_list", json!({"job": job["job"]})).await, "detail", "memory");
    }
    let send = json!({"job": agent.gated("true").await, "signal": "KILL", "until": "never"});
    assert_has(
        &agent.patient("job_send", send).await,
        json!({"signal": "SIGKILL", "detail": null}),
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_question_that_met_the_end_of_stdin_points_to_pty_at_any_exit_code() {
    let agent = Agent::new().await;
    let clack = r"printf '\e[36m◆\e[0m  Pick one\n│  ● red\n│  ○ blue\n└\n'; cat";
    let inquirer = r"printf '? Pick one\n❯ red\n  blue'; read";
    assert_shows(&agent.run(clack).await, "detail", "pty");
    let batch = agent.patient("job_start", json!({"commands": [inquirer]})).await;
    assert_shows(&batch["jobs"][0], "detail", "pty");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_byte_order_mark_points_to_its_encoding() {
    let agent = Agent::new().await;
    assert_shows(&agent.run(r"printf '\377\376h\0e\0'").await, "detail", "encoding utf-16le");
    assert_shows(&agent.run(r"printf 'file:\n\376\377\0h\0e'").await, "detail", "utf-16be");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_bare_child_of_a_terminal_job_points_to_nohup() {
    let agent = Agent::new().await;
    let run = |command| agent.patient("job_start", json!({"command": command, "pty": true}));
    assert_shows(&run("sleep 600 & echo started").await, "detail", "nohup");
    assert_has(&run("true & wait && echo '&'").await, json!({"detail": null}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_hangs_before_a_tail_is_told_where_its_output_is() {
    let agent = Agent::new().await;
    let run = |command| agent.patient("job_start", json!({"command": command, "timeout_ms": 1}));
    assert_shows(&run("sleep 600 | tail -5").await, "detail", "run it without tail");
    assert!(!run("sleep 600 | cat").await["detail"].to_string().contains("tail"));
}
