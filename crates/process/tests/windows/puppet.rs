//! The program that these tests run, which is this one with `puppet` as its first argument.

use std::ffi::OsString;
use std::fs::File;
use std::future::poll_fn;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use jobwarden_core::{Command, Exit, Stream};
use jobwarden_process::{Platform, Program, Sink, Started, native};
use windows_sys::Win32::Foundation::{CloseHandle, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

const PATIENCE: Duration = Duration::from_secs(90);

/// It runs before the test harness, which would print, and take the arguments for its own.
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static PLAY: extern "C" fn() = play;

extern "C" fn play() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if let ["puppet", part, rest @ ..] = &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        std::process::exit(act(part, rest));
    }
}

fn act(part: &str, rest: &[&str]) -> i32 {
    unsafe extern "system" fn tidy_up(_: u32) -> i32 {
        println!("tidied");
        std::process::exit(5)
    }
    unsafe extern "system" fn ignore(_: u32) -> i32 {
        println!("ignored");
        1
    }
    let stay = || {
        println!("ready {}.", std::process::id());
        std::thread::sleep(PATIENCE * 2);
    };
    match part {
        "arguments" => print!("{rest:?}"),
        "variable" => print!("{:?}", std::env::var(rest[0]).ok()),
        "flood" => {
            std::io::stdout().write_all(&vec![b'x'; rest[0].parse().unwrap()]).unwrap();
            eprint!("last");
            return 300;
        }
        "cat" => _ = std::io::copy(&mut std::io::stdin(), &mut std::io::stdout()),
        "tidy" | "stubborn" => {
            // SAFETY: both are handlers.
            unsafe {
                SetConsoleCtrlHandler(Some(if part == "tidy" { tidy_up } else { ignore }), 1)
            };
            stay();
        }
        // As Git Bash does on pipes.
        "deaf" => {
            // SAFETY: no handler is given.
            unsafe { SetConsoleCtrlHandler(None, 1) };
            let child = std::process::Command::new(&argv(&[])[0]).arg("puppet").args(rest).status();
            return child.map_or(1, |status| status.code().unwrap_or(1));
        }
        "write-stdin" => {
            let stdin =
                std::os::windows::io::AsHandle::as_handle(&std::io::stdin()).try_clone_to_owned();
            print!("{}", File::from(stdin.unwrap()).write(b"x").is_ok());
        }
        "leave" => {
            let child = std::process::Command::new(&argv(&[])[0]).arg("puppet").args(rest).spawn();
            return child.map_or(1, |_| 0);
        }
        "server" => {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let held = std::hint::black_box(vec![1_u8; 64 << 20]);
            println!("port {}.", listener.local_addr().unwrap().port());
            stay();
            drop(held);
        }
        // Wine leaves the standard handles of a pseudoconsole's child unconnected.
        "ask" => {
            let open = |name| File::options().read(true).write(true).open(name).unwrap();
            let (mut screen, mut name) = (open("CONOUT$"), String::new());
            write!(screen, "name?").unwrap();
            BufReader::new(open("CONIN$")).read_line(&mut name).unwrap();
            screen.write_all(format!("hello-{}!", name.trim()).as_bytes()).unwrap();
        }
        "host" => {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
                async {
                    let mut job = Job::start(program(&["leave", "stubborn"]));
                    println!("grandchild {}.", job.number_after("ready").await);
                    stay();
                },
            )
        }
        _ => stay(),
    }
    let _ = std::io::stdout().flush();
    0
}

pub fn argv(words: &[&str]) -> Vec<OsString> {
    let start = [std::env::current_exe().unwrap().into(), "puppet".into()];
    start.into_iter().chain(words.iter().map(OsString::from)).collect()
}

pub fn program(words: &[&str]) -> Program {
    Program::new(Command::Argv(argv(words)), std::env::temp_dir(), std::env::vars_os().collect())
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it took too long")
}

pub fn ends_within(pid: u32, patience: Duration) -> bool {
    // SAFETY: these take no pointer, and the handle is closed once.
    unsafe {
        let process = OpenProcess(PROCESS_SYNCHRONIZE, 0, pid);
        let has_ended = process.is_null()
            || WaitForSingleObject(process, patience.as_millis() as u32) != WAIT_TIMEOUT;
        CloseHandle(process);
        has_ended
    }
}

pub fn ends(pid: u32) -> bool {
    ends_within(pid, PATIENCE)
}

#[derive(Default)]
pub struct Heard {
    pub stdout: String,
    pub stderr: String,
}

impl Sink for Heard {
    fn has_room(&self) -> bool {
        true
    }

    fn accept(&mut self, stream: Stream, bytes: Vec<u8>) {
        let text = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        text.push_str(&String::from_utf8_lossy(&bytes));
    }
}

pub struct Job {
    pub platform: Arc<dyn Platform>,
    pub started: Started,
    pub heard: Heard,
}

impl Job {
    pub fn start(program: Program) -> Self {
        // Whatever runs the tests may have had them ignore it.
        jobwarden_process::program::heed_ctrl_c();
        let platform = native().unwrap();
        Self { started: platform.start(program).unwrap(), platform, heard: Heard::default() }
    }

    /// Reads its output until `check` is ready.
    pub async fn until<T>(
        &mut self,
        mut check: impl FnMut(&mut Self, &mut std::task::Context<'_>) -> Poll<T>,
    ) -> T {
        let waiting = poll_fn(|cx| {
            self.started.output.poll(&mut self.heard, cx);
            check(self, cx)
        });
        let outcome = tokio::time::timeout(PATIENCE, waiting).await;
        outcome.unwrap_or_else(|_| panic!("it took too long, saying {:.500}", self.heard.stdout))
    }

    pub async fn says(&mut self, text: &str) {
        self.until(
            |job, _| if job.heard.stdout.contains(text) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
    }

    pub async fn number_after(&mut self, word: &str) -> u32 {
        let find = |text: &str| text.split_once(word)?.1.split_once('.')?.0.trim().parse().ok();
        self.until(|job, _| find(&job.heard.stdout).map_or(Poll::Pending, Poll::Ready)).await
    }

    pub async fn exit(&mut self) -> Option<Exit> {
        let exit = self.until(|job, cx| job.started.tree.poll_exit(cx)).await;
        self.started.output.drain(&mut self.heard);
        exit
    }

    pub async fn count(&mut self) -> u32 {
        self.until(|job, cx| job.started.tree.poll_count(cx)).await
    }

    pub async fn send(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let taken =
                self.until(|job, cx| job.started.input.as_mut().unwrap().poll_write(cx, bytes));
            bytes = &bytes[taken.await.unwrap()..];
        }
    }
}

pub async fn output_of(program: Program) -> String {
    let mut job = Job::start(program);
    assert_eq!(job.exit().await, Some(Exit::Code(0)), "{}", job.heard.stdout);
    job.heard.stdout
}
