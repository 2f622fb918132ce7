//! A host with one dialect and a home of its own.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jobwarden::tools::{Context, ToolResult, ToolSet};
use jobwarden::{Config, JobInfo, JobSpec, JobSystem, List, Policy, Session, SessionName, Wait};
use serde_json::Value;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Leaves a process in a session of its own, and prints its pid.
pub const DAEMON: &str =
    concat!(env!("CARGO_BIN_EXE_misbehave"), " setsid sleep & echo $!; sleep 300");

#[derive(Clone)]
pub struct Host {
    pub system: JobSystem,
    pub session: Session,
    pub tools: ToolSet,
    pub context: Context,
    started: Started,
    dir: Arc<TempDir>,
}

#[derive(Clone, Default)]
struct Started(Arc<Mutex<Option<JobSpec>>>);

impl Policy for Started {
    async fn on_start(&self, _: &SessionName, spec: JobSpec) -> Result<JobSpec, String> {
        *self.0.lock().unwrap() = Some(spec.clone());
        Ok(spec)
    }
}

impl Host {
    pub async fn new(set: &str) -> Self {
        Self::with(set, |_| ()).await
    }

    pub async fn with(set: &str, change: impl FnOnce(&mut Config)) -> Self {
        Self::open(set, Arc::new(crate::scratch::tempdir().unwrap()), change).await
    }

    async fn open(set: &str, dir: Arc<TempDir>, change: impl FnOnce(&mut Config)) -> Self {
        let started = Started::default();
        let mut config = Config::at(dir.path().join("home")).policy(started.clone());
        change(&mut config);
        let system = JobSystem::open(config).await.unwrap();
        let session = system.session("my_agent").await.unwrap();
        let context = Context::new(session.clone());
        Self { system, session, tools: set.parse().unwrap(), context, started, dir }
    }

    /// The host's next run: the same home and session, and nothing else.
    pub async fn restart(self) -> Self {
        self.system.shutdown().await;
        Self::open(self.tools.name(), self.dir.clone(), |_| ()).await
    }

    pub async fn in_session(&self, name: &str) -> Self {
        let session = self.system.session(name).await.unwrap();
        Self { context: Context::new(session.clone()), session, ..self.clone() }
    }

    pub fn budget(&self, bytes: usize) -> Self {
        Self { context: self.context.clone().budget(bytes), ..self.clone() }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        let call = self.tools.call(tool, arguments, &self.context);
        tokio::time::timeout(PATIENCE, call).await.expect("the call hangs").unwrap()
    }

    pub async fn json(&self, tool: &str, arguments: Value) -> Value {
        let result = self.call(tool, arguments).await;
        assert!(!result.is_error, "{}", result.text);
        assert_eq!(serde_json::from_str::<Value>(&result.text).unwrap(), result.structured);
        result.structured
    }

    pub async fn text(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert!(!result.is_error, "{}", result.text);
        assert_eq!(result.structured["text"], result.text);
        result.text
    }

    pub async fn refusal(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert!(result.is_error, "{}", result.text);
        result.text
    }

    /// What the last start asked for.
    pub fn spec(&self) -> JobSpec {
        self.started.0.lock().unwrap().clone().unwrap()
    }

    pub async fn newest(&self) -> JobInfo {
        self.session.list(List::default()).await.unwrap().jobs.pop().unwrap()
    }

    /// Waits for the newest job's end, and consumes nothing.
    pub async fn ended(&self) -> JobInfo {
        let wait = Wait::up_to(PATIENCE).peek().ignore_input();
        let job = self.session.wait(self.newest().await.id, wait).await.unwrap().job;
        assert!(job.ended_at.is_some());
        job
    }

    /// Waits until the newest job has written this many bytes.
    pub async fn written(&self, bytes: u64) {
        eventually(async || self.newest().await.bytes >= bytes).await;
    }

    /// The pid that the newest job prints first.
    pub async fn printed_pid(&self) -> u64 {
        let wait = Wait::up_to(PATIENCE).until(r"^\d+$").peek();
        let report = self.session.wait(self.newest().await.id, wait).await.unwrap();
        report.matched.unwrap().parse().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A command that waits until the gate is opened.
    pub fn gate(&self, name: &str) -> String {
        format!("until [ -e '{}' ]; do sleep 0.01; done", self.path(name).display())
    }

    pub fn open_gate(&self, name: &str) {
        std::fs::write(self.path(name), "").unwrap();
    }
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "the condition never held");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A zombie that awaits its new parent does not count.
pub fn is_alive(pid: u64) -> bool {
    crate::state::state(pid as u32).is_some()
}

/// An object's field names, in order.
pub fn names(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

/// Each tool with its arguments, such as `kill(id signal)`.
pub fn signatures(tools: &ToolSet) -> Vec<String> {
    let tools = tools.tools().iter();
    tools.map(|tool| format!("{}({})", tool.name(), names(&tool.schema()["properties"]))).collect()
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
