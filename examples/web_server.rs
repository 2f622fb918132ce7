//! The main job: a server until it is ready, a failing build, a large log, and a kill.

use std::error::Error;
use std::fs;
use std::net::TcpStream;

use jobwarden::{Config, Cursor, JobSpec, JobSystem, Kill, Read, Wait};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
    let session = system.session("example").await?;
    let here = |script: &str| JobSpec::shell(script).cwd(dir.path());

    fs::write(dir.path().join("page.txt"), "hello\n")?;
    let server = session.start(here("python3 -m http.server --bind 127.0.0.1 0")).await?;
    let ready = server.wait(Wait::secs(60).until("Serving HTTP")).await?;
    println!("{}", ready.matched.ok_or(ready.text.output)?);
    let port = server.inspect().await?.usage.and_then(|usage| usage.ports.first().copied());
    let port = port.ok_or("the server listens on no port")?;

    let fetch = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /page.txt HTTP/1.0\\r\\n\\r\\n' >&3; tail -n 1 <&3"
    );
    assert_eq!(session.run(fetch, Wait::secs(60)).await?.output(), "hello\n");
    let request = server.wait(Wait::secs(60).until("GET /page.txt")).await?;
    println!("{}", request.matched.ok_or("the server logged no request")?);

    fs::write(
        dir.path().join("Cargo.toml"),
        "[package]\nname = 'broken'\n[lib]\npath = 'lib.rs'\n[workspace]\n",
    )?;
    fs::write(dir.path().join("lib.rs"), "pub const ANSWER: u32 = \"42\";\n")?;
    let build = session.run(here("cargo build --target-dir target"), Wait::secs(300)).await?;
    assert!(build.job.exit_code() == Some(101) && build.output().contains("mismatched types"));
    print!("{}", build.output());

    let log = session.run("seq -f %099.0f 1000000", Wait::secs(300)).await?.job;
    let (mut cursor, mut lines, mut more) = (Cursor::START, 0_u32, true);
    while more {
        let page = session.read(log.id, Read::page(cursor).max_bytes(1 << 20)).await?.text;
        for line in page.output.lines() {
            lines += 1;
            assert_eq!(line.parse(), Ok(lines));
        }
        (cursor, more) = (page.cursor, page.more);
    }
    assert_eq!((lines, cursor.offset()), (1_000_000, 100_000_000));
    println!("paged {lines} lines, {cursor} bytes");

    server.kill(Kill::default().reason("the example is over")).await?;
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    println!("port {port} is free");
    system.shutdown().await;
    Ok(())
}
