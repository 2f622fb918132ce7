//! What a new `jobwarden mcp` knows of the last one in its directory.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{PATIENCE_MS, assert_has, assert_shows, eventually, text};
use crate::client::{Client, Server, program};
use crate::scratch::tempdir;

const SECRET: &str = "Zq81mVx0Lr7TnB4c";

/// A project's directory, with a home in it.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempdir().unwrap());
        std::fs::create_dir(project.path("sub")).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn serve_in(&self, directory: &str, flags: &[&str]) -> (Client, Server) {
        let mut server = program(&self.path("home"));
        server.arg("mcp").args(flags).current_dir(self.path(directory)).env("API_KEY", SECRET);
        Client::of_command(&mut server)
    }

    fn serve(&self) -> (Client, Server) {
        self.serve_in("", &[])
    }

    /// The sessions' files of named jobs.
    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = std::fs::read_dir(self.path("home/named")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|it| !it.to_string_lossy().ends_with('~'))
    }

    fn stored(&self) -> String {
        self.files().filter_map(|file| std::fs::read_to_string(file).ok()).collect()
    }

    /// Runs a server that is closed while it has these jobs.
    async fn leave(&self, jobs: impl IntoIterator<Item = Value>) {
        let (mut client, server) = self.serve();
        for job in jobs {
            let result = start(&mut client, job).await;
            assert!(result["error"].is_null(), "{result}");
        }
        close(client, server).await;
    }
}

async fn close(mut client: Client, mut server: Server) {
    client.close_input();
    assert!(server.exit().await.success());
}

async fn start(client: &mut Client, mut arguments: Value) -> Value {
    arguments["wait_ms"] = PATIENCE_MS.into();
    client.call("job_start", arguments).await
}

async fn restart(client: &mut Client, name: &str) -> Value {
    start(client, json!({"name": name, "replace": true})).await
}

/// A job in which the fixture program takes these steps, says `up`, and goes on.
fn service(name: &str, steps: &[&str]) -> Value {
    let program = std::path::absolute(env!("CARGO_BIN_EXE_misbehave")).unwrap();
    let argv = [&[program.to_str().unwrap()], steps, &["say", "up", "sleep"]].concat();
    json!({"name": name, "argv": argv, "until": "^up"})
}

fn with(mut arguments: Value, more: Value) -> Value {
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}

async fn told(client: &mut Client) -> Vec<String> {
    let result = client.call("job_list", json!({})).await;
    let rows = result["earlier"].as_array().into_iter().flatten();
    rows.map(|row| format!("{} {}", text(&row["name"]), text(&row["status"]))).collect()
}

#[tokio::test]
async fn a_closed_servers_named_jobs_are_told_once_and_can_be_read_and_started_again() {
    let project = Project::new();
    std::fs::write(project.path("sub/.env"), "A=old").unwrap();
    let (mut client, server) = project.serve();
    let web = service("web", &["variable", "A", "variable", "PORT"]);
    let web = with(web, json!({"cwd": "sub", "env_file": ".env", "port": true, "after": ["done"]}));
    let done = json!({"name": "done", "argv": [web["argv"][0], "say", "done"]});
    for job in [done, service("gone", &[]), with(service("", &[]), json!({"name": null}))] {
        start(&mut client, job).await;
    }
    let web = start(&mut client, web).await;
    client.call("job_kill", json!({"job": "gone"})).await;
    close(client, server).await;

    let (mut client, server) = project.serve();
    let call = json!({"name": "job_read", "arguments": {"job": "web"}});
    let first = client.request("tools/call", call).await["result"].take();
    let (read, id) = (&first["structuredContent"], text(&web["job"]));
    assert_has(read, json!({"job": id, "output": web["output"]}));
    assert_eq!(read["earlier"].as_array().unwrap().len(), 1, "{read}");
    assert_has(&read["earlier"][0], json!({"job": id, "name": "web", "status": "killed"}));
    let (fields, output) = text(&first["content"][0]["text"]).split_once("\noutput:\n").unwrap();
    assert!(fields.starts_with(&format!("job={id} ")), "{fields}");
    assert!(fields.contains(&format!("\nearlier:\n- job={id} name=web status=killed")), "{fields}");
    assert_eq!(output, text(&web["output"]));
    let again = client.call("job_read", json!({"job": id})).await;
    assert!(again["earlier"].is_null() && again["output"] == "", "{again}");

    for (tool, job) in [("job_kill", id), ("job_wait", "web")] {
        assert_shows(&client.call(tool, json!({"job": job})).await, "message", "earlier session");
    }
    assert_eq!(client.call("job_read", json!({"job": "j1"})).await["error"], "wrong_session");
    assert_eq!(client.call("job_list", json!({})).await["jobs"], json!([]));

    std::fs::write(project.path("sub/.env"), "A=new").unwrap();
    let new = restart(&mut client, "web").await;
    assert_has(&new, json!({"reason": "pattern", "output": format!("new\n{}\nup\n", new["port"])}));
    assert_eq!(client.call("job_read", json!({"job": "web"})).await["job"], new["job"]);
    assert_eq!(
        client.call("job_read", json!({"job": id, "cursor": 0})).await["output"],
        web["output"]
    );
    close(client, server).await;
    let (mut client, _server) = project.serve();
    assert_eq!(client.call("job_list", json!({})).await["earlier"][0]["job"], new["job"]);
}

#[tokio::test]
async fn a_servers_jobs_are_out_of_reach_while_it_lives_and_lost_once_it_is_killed() {
    let project = Project::new();
    let (mut client, killed) = project.serve();
    let web = start(&mut client, service("web", &[])).await;
    eventually("the job is noted", async || project.stored().contains("web")).await;
    let (mut beside, _server) = project.serve();
    assert_eq!(told(&mut beside).await, [""; 0]);
    assert_eq!(beside.call("job_read", json!({"job": web["job"]})).await["error"], "wrong_session");
    assert_eq!(restart(&mut beside, "web").await["error"], "not_found");

    drop(killed);
    let (mut client, _server) = project.serve();
    assert_eq!(told(&mut client).await, ["web lost"]);
    assert_has(&restart(&mut client, "web").await, json!({"status": "running", "output": "up\n"}));
    // The restart has waited for the dead server's watchdog, which only Unix has.
    #[cfg(unix)]
    assert_eq!(crate::state::state(web["pid"].as_u64().unwrap() as u32), None);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_whose_persisted_state_was_only_a_directory_starts_there_again() {
    let project = Project::new();
    let reset = json!({"command": "cd /usr", "persist": true, "fresh": true});
    let web = json!({"command": "pwd; sleep 300", "name": "web", "until": "/"});
    project.leave([json!({"command": "export B=1", "persist": true}), reset, web]).await;
    let (mut client, _server) = project.serve();
    assert_has(&restart(&mut client, "web").await, json!({"output": "/usr\n"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_needs_what_is_never_stored_is_not_started_again_and_the_error_says_why() {
    let project = Project::new();
    let jobs = [
        with(service("env", &[]), json!({"env": ["A=unstored"]})),
        service("masked", &["say", SECRET]),
        with(service("probed", &[]), json!({"until_ok": format!("false {SECRET}")})),
        with(service("assigned", &[]), json!({"until_ok": "A_TOKEN=Ss83Er72Ty61unstored false"})),
        service("cut", &["say", &"x".repeat(5000)]),
        json!({"command": "export B=unstored", "persist": true}),
        service("persisted", &[]),
    ];
    project.leave(jobs).await;
    assert!(!project.stored().contains(SECRET) && !project.stored().contains("unstored"));
    let (mut client, _server) = project.serve();
    for (name, why) in [
        ("env", "it had an env"),
        ("masked", "its command holds a secret"),
        ("probed", "its until_ok holds a secret"),
        ("assigned", "its until_ok holds a secret"),
        ("cut", "was cut"),
        ("persisted", "a persisted state"),
    ] {
        assert_shows(&restart(&mut client, name).await, "message", why);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn only_the_ten_newest_are_told_in_their_own_directory_within_a_day_and_to_a_host_that_asks()
{
    let project = Project::new();
    project.leave((0..11).map(|number| service(&format!("s{number}"), &[]))).await;
    let newest: Vec<String> = (1..11).map(|number| format!("s{number} killed")).collect();
    // These servers stay, so none of them becomes the last to have ended.
    let (mut here, mut elsewhere) = (project.serve(), project.serve_in("sub", &[]));
    assert_eq!(told(&mut here.0).await, newest);
    assert_eq!(told(&mut elsewhere.0).await, [""; 0]);
    let mut hosts = [project.serve(), project.serve_in("", &["--earlier"])];
    for ((host, _), asks) in hosts.iter_mut().zip([false, true]) {
        let call = json!({"name": "job_list", "_meta": {"jobwarden/call": {}}});
        let answer = host.request("tools/call", call).await;
        assert_eq!(answer["result"]["structuredContent"]["earlier"].is_array(), asks, "{answer}");
    }
    let yesterday = SystemTime::now() - Duration::from_secs(25 * 3600);
    for file in project.files() {
        std::fs::File::open(file).unwrap().set_modified(yesterday).unwrap();
    }
    assert_eq!(told(&mut project.serve().0).await, [""; 0]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_is_started_again_through_the_guard_and_after_what_it_came_after() {
    let project = Project::new();
    project.leave([service("db", &[]), with(service("api", &[]), json!({"after": ["db"]}))]).await;
    let (mut guarded, _server) = project.serve_in("", &["--client", "opencode"]);
    let call = json!({"name": "job_start", "arguments": {"name": "db", "replace": true}});
    let refused = guarded.request("tools/call", call).await;
    assert_shows(&refused["result"]["content"][0], "text", "denied: nothing ran");
    let (mut client, _server) = project.serve();
    assert_shows(&restart(&mut client, "api").await, "message", "(db) of the earlier session");
    for name in ["db", "api"] {
        assert_eq!(restart(&mut client, name).await["reason"], "pattern");
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_of_a_stack_comes_up_from_its_file_with_the_rest() {
    let project = Project::new();
    let job = |name| {
        format!("[jobs.{name}]\ncommand = 'echo $A; sleep 300'\nenv = ['A=up']\nuntil = 'up'\n")
    };
    std::fs::write(project.path("sub/jobwarden.toml"), job("db") + &job("api")).unwrap();
    project.leave([json!({"stack": "sub"})]).await;
    let (mut client, server) = project.serve();
    let api = restart(&mut client, "api").await;
    assert_has(&api, json!({"name": "api", "reason": "pattern", "output": "up\n"}));
    assert_shows(&api, "detail", "(db) running");
    start(&mut client, json!({"stack": "sub", "env": ["A=setup"]})).await;
    close(client, server).await;
    assert_shows(&restart(&mut project.serve().0, "api").await, "message", "it had an env");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_of_a_stack_does_not_get_back_a_variable_that_its_call_had_removed() {
    let project = Project::new();
    std::fs::write(project.path("sub/Procfile"), "worker: sleep 300").unwrap();
    project.leave([json!({"stack": "sub", "env": {"API_KEY": null}})]).await;
    let (mut client, _server) = project.serve();
    assert_shows(&restart(&mut client, "worker").await, "message", "it had an env");
}
