//! A person's terminal: a shell on a pseudo-terminal, which the library emulates.

use std::path::Path;
use std::time::Instant;

use jobwarden::{
    Config, Cursor, EnvPolicy, Input, Job, JobSpec, JobSystem, Read, Screen, Size, Wait,
};
use tokio::runtime::Runtime;

use crate::home::{Home, PATIENCE, PROGRAM};

const PROMPT: &str = "person$";

pub struct Terminal {
    shell: Job,
    system: JobSystem,
    runtime: Runtime,
}

impl Terminal {
    /// An interactive bash of 120 by 30, with `jobwarden` in its PATH.
    pub fn open(home: &Home) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let path = format!(
            "{}:{}",
            Path::new(PROGRAM).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let spec = JobSpec::argv(["bash", "--norc", "--noprofile", "--noediting", "-i"])
            .pty(Size::new(120, 30).unwrap())
            .cwd(home.path())
            .env_policy(EnvPolicy::Clean)
            .env("PATH", path)
            .env("PS1", format!("{PROMPT} "))
            .env("HISTFILE", "/dev/null")
            .env("JOBWARDEN_HOME", home.path().join("home"));
        let (shell, system) = runtime.block_on(async {
            let system = JobSystem::open(Config::at(home.path().join("terminal"))).await.unwrap();
            (system.new_session("person").await.unwrap().start(spec).await.unwrap(), system)
        });
        let terminal = Self { shell, system, runtime };
        terminal.prompt();
        terminal
    }

    fn send(&self, input: Input) {
        let taken = Wait::up_to(PATIENCE).until_quiet(std::time::Duration::ZERO);
        self.runtime.block_on(self.shell.send(input, taken)).unwrap();
    }

    pub fn press(&self, keys: &str) {
        self.send(Input::typed(keys));
    }

    /// Types a command at the prompt, and waits until it has been echoed.
    pub fn enter(&self, line: &str) {
        self.press(&format!("{line}\r"));
        self.until("the prompt is gone", |screen| {
            !screen.text.ends_with(PROMPT) || screen.text.contains(line)
        });
    }

    pub fn resize(&self, cols: u64, rows: u64) {
        self.send(Input::default().resize(Size::new(cols, rows).unwrap()));
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Screen) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen =
                self.runtime.block_on(self.shell.read(Read::screen())).unwrap().screen.unwrap();
            if holds(&screen) {
                return screen.text;
            }
            assert!(began.elapsed() < PATIENCE, "never seen: {what}\n{}", screen.text);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    /// Waits for a row that has all these parts, and gives the screen.
    #[track_caller]
    pub fn sees(&self, parts: &[&str]) -> String {
        let has_all = |row: &str| parts.iter().all(|part| row.contains(part));
        self.until(&format!("{parts:?}"), |screen| screen.text.lines().any(has_all))
    }

    #[track_caller]
    pub fn prompt(&self) -> String {
        self.until("the prompt", |screen| screen.text.ends_with(PROMPT))
    }

    /// The escape sequences that would bring another terminal to this one's state.
    pub fn state(&self) -> String {
        String::from_utf8(self.runtime.block_on(self.shell.repaint()).unwrap().0).unwrap()
    }

    /// All bytes that the terminal has been sent.
    pub fn received(&self) -> String {
        let page = self.runtime.block_on(self.shell.read_raw(Cursor::START, 1 << 20)).unwrap();
        String::from_utf8_lossy(&page.bytes()).into_owned()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // An interactive shell ignores TERM.
        let hang_up = jobwarden::Kill::default().signal(jobwarden::Signal::Hup);
        let _ = self.runtime.block_on(self.shell.kill(hang_up));
        self.runtime.block_on(self.system.shutdown());
    }
}
