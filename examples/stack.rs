//! A stack in order: Redis, an API and a client. Then the API crashes, and comes back.
//!
//! It needs `redis-server`, `redis-cli`, `python3` and `curl`. All of them talk on Unix sockets.

use std::error::Error;

use jobwarden::{Config, JobSpec, JobSystem, Wait};

/// Counts its requests in Redis, and crashes when it is asked to.
const API: &str = r#"
import http.server, os, socketserver, subprocess

class Api(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/crash":
            print("fatal: out of handles")
            os._exit(3)
        command = ["ping"] if self.path == "/health" else ["incr", "visits"]
        answer = subprocess.check_output(["redis-cli", "-s", "redis.sock", *command])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass

socketserver.UnixStreamServer("api.sock", Api).serve_forever()
"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join("api.py"), API)?;
    let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
    let session = system.session("example").await?;
    let here = |script: &str| JobSpec::shell(script).cwd(dir.path());
    let get = |path: &str| format!("curl -fs --unix-socket api.sock http://api/{path}");

    // Neither of these calls waits. Their conditions say when each job is ready.
    let redis = here("redis-server --port 0 --unixsocket redis.sock --save ''").name("redis");
    session.run(redis, Wait::secs(0).until_ok("redis-cli -s redis.sock ping")).await?;
    let api = here("rm -f api.sock; python3 api.py").name("api").after("redis").restart(3);
    let api = session.run(api, Wait::secs(0).until_ok(get("health"))).await?.job;
    println!("{} is {}", api.id, api.status);

    let client = here(&get("visit")).after("api");
    let first = session.run(client.clone(), Wait::secs(60)).await?;
    assert_eq!(first.output(), "1\n");

    session.start(here(&get("crash"))).await?;
    session.wait(api.id, Wait::secs(60).peek()).await?;
    let second = session.run(client, Wait::secs(60)).await?;
    let crash =
        second.finished.iter().find(|end| end.job == api.id).ok_or("no news of the crash")?;
    println!("{} crashed: {}", crash.job, crash.last.as_deref().ok_or("no cause")?);

    let again = session.status("api").await?;
    assert_eq!((second.output(), again.restarts, again.ready), ("2\n", 1, true));
    println!("the API is back as {}, and has counted visit 2", again.id);
    system.shutdown().await;
    Ok(())
}
