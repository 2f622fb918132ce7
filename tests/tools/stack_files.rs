//! A stack that comes from a file, as a model meets it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jobwarden::tools::{Context, ToolSet};
use jobwarden::{List, Policy, Proposal, SessionName, Status, Wait};
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, assert_has, assert_shows, text};

const MISBEHAVE: &str = env!("CARGO_BIN_EXE_misbehave");

fn write(agent: &Agent, name: &str, content: &str) {
    let path = agent.path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Git Bash would take a backslash for an escape.
    let program = std::path::absolute(MISBEHAVE).unwrap().to_str().unwrap().replace('\\', "/");
    std::fs::write(path, content.replace("misbehave", &program)).unwrap();
}

async fn up(agent: &Agent, directory: &str) -> Value {
    agent.patient("job_start", json!({"stack": agent.path(directory)})).await
}

fn ids(result: &Value) -> Vec<&str> {
    result["jobs"].as_array().unwrap().iter().map(|row| text(&row["job"])).collect()
}

async fn status(agent: &Agent, job: &str) -> Status {
    agent.session.status(job).await.unwrap().status
}

/// What the job has printed, once that has this pattern.
async fn assert_prints(agent: &Agent, job: &str, pattern: &str) {
    let wait = Wait::up_to(PATIENCE).until(pattern).from(jobwarden::Cursor::START);
    let report = agent.session.wait(job, wait).await.unwrap();
    assert!(report.matched.is_some(), "{pattern}: {report:?}");
}

const THREE_JOBS: &str = "
[jobs.api]
command = 'misbehave variable DB_PORT listen v4 $PORT sleep'
port = true
after = ['db']
[jobs.db]
command = 'misbehave listen v4 $PORT sleep'
port = true
[jobs.worker]
command = 'misbehave say one sleep'
until = 'one|two'
after = ['api']
";

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_procfile_comes_up_with_its_ports_and_its_env_and_follows_a_change_of_that() {
    let agent = Agent::new().await;
    let procfile = "web: misbehave variable GREETING listen v4 $PORT sleep\n\
                    worker: echo \"to $WEB_PORT in $(basename $PWD)\"; sleep 300";
    write(&agent, "app/Procfile", procfile);
    write(&agent, "app/.env", "GREETING=good day");
    let first = up(&agent, "app").await;
    let (web, worker) = (&first["jobs"][0], &first["jobs"][1]);
    assert_has(web, json!({"name": "web", "reason": "port", "ready": true}));
    assert_has(worker, json!({"name": "worker", "ready": true, "port": null}));
    assert_prints(&agent, "web", "^good day$").await;
    assert_prints(&agent, "worker", &format!("^to {} in app$", web["port"])).await;

    // The file is the same by any path.
    #[cfg(unix)]
    std::os::unix::fs::symlink(agent.path("app"), agent.path("link")).unwrap();
    assert_eq!(ids(&up(&agent, "app/../link/Procfile").await), ["j1", "j2"]);
    write(&agent, "app/.env", "GREETING=hello");
    assert_eq!(ids(&up(&agent, "app").await), ["j3", "j4"]);
    assert_prints(&agent, "web", "^hello$").await;
}

#[tokio::test]
async fn calling_again_repairs_only_what_is_down_or_has_changed() {
    let agent = Agent::new().await;
    write(&agent, "app/Procfile", "unused: true");
    write(&agent, "app/jobwarden.toml", THREE_JOBS);
    let (first, at_once) = tokio::join!(up(&agent, "app"), up(&agent, "app"));
    assert_eq!([ids(&first), ids(&at_once)], [["j1", "j2", "j3"]; 2]);
    assert_prints(&agent, "api", &format!("^{}$", first["jobs"][1]["port"])).await;

    write(&agent, "app/jobwarden.toml", &THREE_JOBS.replace("say one", "say two"));
    let changed = up(&agent, if cfg!(windows) { "APP" } else { "app" }).await;
    assert_eq!(ids(&changed), ["j1", "j2", "j4"]);
    assert_shows(
        &changed,
        "detail",
        "left alone, as they already run as the file says: j1 (api), j2",
    );
    assert_has(&changed["jobs"][2], json!({"output": "two\n", "ready": true}));
    assert_eq!(status(&agent, "j3").await, Status::Killed);

    agent.call("job_kill", json!({"jobs": ["api", "worker"]})).await;
    let repaired = up(&agent, "app").await;
    assert_eq!(ids(&repaired), ["j5", "j2", "j6"]);

    write(&agent, "app/jobwarden.toml", THREE_JOBS.split("[jobs.worker]").next().unwrap());
    let shorter = up(&agent, "app").await;
    assert_eq!(ids(&shorter), ["j5", "j2"]);
    assert_shows(
        &shorter,
        "detail",
        "no longer in the file, and running until they are killed: j6",
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_port_that_has_changed_replaces_the_jobs_that_were_given_it() {
    let agent = Agent::new().await;
    write(&agent, "app/jobwarden.toml", THREE_JOBS);
    let first = up(&agent, "app").await;
    agent.call("job_kill", json!({"job": "db"})).await;
    let old_port = u16::try_from(first["jobs"][1]["port"].as_u64().unwrap()).unwrap();
    // If this fails, a stranger has the port, which does as well.
    let _taken = std::net::TcpListener::bind(("127.0.0.1", old_port));
    let moved = up(&agent, "app").await;
    assert_eq!(ids(&moved), ["j4", "j5", "j6"]);
    assert_ne!(moved["jobs"][1]["port"], old_port);
    assert_prints(&agent, "api", &format!("^{}$", moved["jobs"][1]["port"])).await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_stack_replaces_no_job_of_another_file_and_none_that_was_started_by_hand() {
    let agent = Agent::new().await;
    agent.call("job_start", json!({"name": "db", "command": "sleep 300", "wait_ms": 0})).await;
    write(&agent, "one/jobwarden.toml", THREE_JOBS);
    write(&agent, "two/jobwarden.toml", THREE_JOBS);
    let (one, two) = (up(&agent, "one").await, up(&agent, "two").await);
    assert_eq!([ids(&one), ids(&two)], [["j2", "j3", "j4"], ["j5", "j6", "j7"]]);
    assert_ne!(one["jobs"][1]["port"], two["jobs"][1]["port"]);

    // A name that two stacks have is not guessed at.
    let by_hand = json!({"name": "api", "replace": true, "command": "true"});
    for (tool, arguments) in [("job_kill", json!({"job": "api"})), ("job_start", by_hand)] {
        let refusal = agent.refusal(tool, arguments, "invalid_argument").await;
        assert!(refusal.contains("j2 of ") && refusal.contains("two/jobwarden.toml"), "{refusal}");
    }
    // A restart comes after the db of its own stack, though the name alone means another.
    let again = agent.session.restart("j2", Wait::up_to(PATIENCE)).await.unwrap();
    assert!(again.job.ready, "{again:?}");
    assert_prints(&agent, "j8", &format!("^{}$", one["jobs"][1]["port"])).await;
    assert_eq!(status(&agent, "j1").await, Status::Running);
    assert_has(&agent.call("job_kill", json!({"job": "db"})).await, json!({"job": "j1"}));
    assert_eq!(ids(&up(&agent, "one").await), ["j8", "j3", "j4"]);
    assert_eq!(ids(&up(&agent, "two").await), ["j5", "j6", "j7"]);

    // A name that one stack has can be taken by hand.
    agent.call("job_kill", json!({"job": "j7"})).await;
    let taken = json!({"name": "worker", "replace": true, "command": "true"});
    assert_has(&agent.patient("job_start", taken).await, json!({"exit_code": 0}));
    assert_eq!(status(&agent, "j4").await, Status::Killed);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_fails_while_others_are_awaited_is_reported_as_ended() {
    let agent = Agent::new().await;
    let file = "[jobs.early]\ncommand = 'misbehave say up gate go exit 3'\nuntil = 'up'\n\
                [jobs.late]\ncommand = 'touch go; misbehave gate done'\nafter = ['early']";
    write(&agent, "app/jobwarden.toml", file);
    let finish = async {
        crate::agent::eventually("early fails", async || {
            agent.session.status("early").await.is_ok_and(|job| job.status.has_ended())
        })
        .await;
        write(&agent, "app/done", "");
    };
    let (result, ()) = tokio::join!(up(&agent, "app"), finish);
    assert_has(&result["jobs"][0], json!({"exit_code": 3, "ready": null}));
}

/// Notes each script, refuses `rm`, and rewrites the file while it decides.
struct Reviewer {
    seen: Arc<Mutex<Vec<String>>>,
    file: PathBuf,
}

impl Policy for Reviewer {
    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        let specs = jobs.iter().flat_map(|job| [&job.spec].into_iter().chain(&job.probe));
        let scripts: Vec<String> = specs.map(|spec| spec.command.line()).collect();
        std::fs::write(&self.file, "[jobs.a]\ncommand = 'true'\n[jobs.b]\ncommand = 'rm x'")
            .unwrap();
        let is_refused = scripts.iter().any(|script| script.starts_with("rm"));
        self.seen.lock().unwrap().extend(scripts);
        if is_refused { Err("no rm".into()) } else { Ok(()) }
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_policy_sees_every_script_first_and_what_it_approves_is_what_runs() {
    let mut agent = Agent::new().await;
    let file = "[jobs.a]\ncommand = 'echo approved'\n[jobs.b]\ncommand = 'touch b'\nuntil_ok = 'test -e b'";
    write(&agent, "app/jobwarden.toml", file);
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let reviewer = Reviewer { seen: seen.clone(), file: agent.path("app/jobwarden.toml") };
    agent.context = Context::new(agent.session.clone().with_policy(reviewer));
    assert_has(&up(&agent, "app").await["jobs"][0], json!({"output": "approved\n"}));
    assert_eq!(*seen.lock().unwrap(), ["echo approved", "touch b", "test -e b"]);
    agent.refusal("job_start", json!({"stack": agent.path("app")}), "denied").await;
    assert_eq!(agent.session.list(List::default()).await.unwrap().jobs.len(), 2);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_stack_that_cannot_be_read_is_refused_before_anything_runs() {
    let agent = Agent::new().await;
    write(&agent, "bad/Procfile", "a: true\nb:");
    write(&agent, "large/Procfile", &format!("a: true\n{}", "#\n".repeat(1 << 19)));
    write(&agent, "empty/other", "");
    agent.run(&format!("mkfifo {}", agent.path("fifo").display())).await;
    for (path, kind, why) in [
        ("bad", "invalid_argument", "Procfile, line 2"),
        ("large", "limit", "1 MiB"),
        ("empty", "not_found", "has no jobwarden.toml and no Procfile"),
        ("missing", "not_found", "missing"),
        ("fifo", "invalid_argument", "fifo"),
        ("/dev/zero", "invalid_argument", "/dev/zero"),
    ] {
        let arguments = json!({"cwd": agent.path(""), "stack": path});
        let refusal = agent.refusal("job_start", arguments, kind).await;
        assert!(refusal.contains(why), "{refusal}");
    }
    for other in [json!({"command": "true"}), json!({"name": "a"}), json!({"until": "up"})] {
        let mut arguments = other;
        arguments["stack"] = ".".into();
        agent.refusal("job_start", arguments, "invalid_argument").await;
    }
    assert_eq!(agent.session.list(List::default()).await.unwrap().jobs.len(), 1);
}

#[test]
fn the_keys_of_a_table_are_the_arguments_that_describe_one_job() {
    let of_the_call =
        ["commands", "parallel", "stack", "name", "replace", "persist", "wait_ms", "max_bytes"];
    let schema = ToolSet::jobs().tool("job_start").unwrap().schema();
    let listed = schema["properties"].as_object().unwrap().keys().map(String::as_str);
    let mut arguments: Vec<&str> = listed.chain(["unsandboxed", "description"]).collect();
    arguments.retain(|name| !of_the_call.contains(name));
    let mut keys = jobwarden_core::stack::KEYS.to_vec();
    arguments.sort_unstable();
    keys.sort_unstable();
    assert_eq!(keys, arguments);
}
