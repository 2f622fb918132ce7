//! A host that calls the native tools directly.

use std::path::PathBuf;
use std::time::Duration;

use jobwarden::tools::{Context, ToolResult, ToolSet};
use jobwarden::{Config, JobSystem, Session};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The bound on a wait that is meant to end for another reason.
pub const PATIENCE_MS: u64 = 40_000;
pub const PATIENCE: Duration = Duration::from_millis(PATIENCE_MS);

pub struct Agent {
    pub session: Session,
    pub context: Context,
    pub system: JobSystem,
    dir: TempDir,
}

impl Agent {
    pub async fn new() -> Self {
        Self::with(|config| config).await
    }

    pub async fn with(configure: impl FnOnce(Config) -> Config) -> Self {
        let dir = crate::scratch::tempdir().unwrap();
        let system = JobSystem::open(configure(Config::at(dir.path().join("home")))).await.unwrap();
        let session = system.session("agent").await.unwrap();
        Self { context: Context::new(session.clone()), session, system, dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Every result that passes here is also checked for the rules that hold for all of them.
    pub async fn result(&self, tool: &str, arguments: Value) -> ToolResult {
        let result = ToolSet::jobs().call(tool, arguments, &self.context).await.unwrap();
        assert_told(&result.structured, &result.text);
        result
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let result = self.result(tool, arguments).await;
        assert!(!result.is_error, "{}", result.text);
        result.structured
    }

    /// The message of a call that must fail with `kind`.
    pub async fn refusal(&self, tool: &str, arguments: Value, kind: &str) -> String {
        let result = self.result(tool, arguments).await;
        assert!(result.is_error, "{}", result.text);
        assert_eq!(result.structured["error"], kind, "{}", result.text);
        text(&result.structured["message"]).to_owned()
    }

    /// A call with time to spare.
    pub async fn patient(&self, tool: &str, mut arguments: Value) -> Value {
        arguments["wait_ms"] = PATIENCE_MS.into();
        self.call(tool, arguments).await
    }

    pub async fn run(&self, command: &str) -> Value {
        self.patient("job_start", json!({"command": command})).await
    }

    /// Starts a job that runs `command` once it is sent a line.
    pub async fn gated(&self, command: &str) -> Value {
        let start = json!({"command": format!("read; {command}"), "stdin": true});
        self.patient("job_start", start).await["job"].clone()
    }

    /// Lets a gated job run to its end, without telling the model.
    pub async fn open_gate(&self, job: &Value) {
        let unseen = jobwarden::Wait::up_to(PATIENCE).peek().ignore_input();
        self.session.send(text(job), jobwarden::Input::text("\n"), unseen).await.unwrap();
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// `result` has each of `expected`'s fields, and lacks those that are null there.
#[track_caller]
pub fn assert_has(result: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&result[name], value, "{name} in {result:#}");
    }
}

#[track_caller]
pub fn assert_shows(result: &Value, field: &str, part: &str) {
    let shown = result[field].as_str().unwrap_or_default();
    assert!(shown.contains(part), "no {part:?} in the {field} of {result:#}");
}

/// No field is null, and the text form has each that a model's next call can depend on.
fn assert_told(value: &Value, form: &str) {
    const MAY_BE_LEFT_OUT: [&str; 14] = [
        "name",
        "reason",
        "waiting_for_input",
        "from",
        "cursor",
        "pid",
        "log_path",
        "omitted",
        "runtime_ms",
        "cwd",
        "command",
        "unread_bytes",
        "detail",
        "signal",
    ];
    match value {
        Value::Null => panic!("a field is null beside {form}"),
        Value::Object(fields) => {
            for (name, value) in fields {
                assert!(!value.is_null(), "{name} is null beside {form}");
                let is_needed = name == "cursor" && fields.contains_key("more");
                if is_needed || !(MAY_BE_LEFT_OUT.contains(&name.as_str()) || value == "exited") {
                    assert_told(value, form);
                }
            }
        }
        Value::Array(items) => items.iter().for_each(|value| assert_told(value, form)),
        Value::String(text) if form.contains(&value.to_string()) || form.contains(text) => {}
        Value::String(text) => {
            let mut words = text.split(char::is_control);
            assert!(words.all(|words| form.contains(words)), "{text:?} is not in {form}");
        }
        scalar => assert!(form.contains(&scalar.to_string()), "{scalar} is not in {form}"),
    }
}

/// For what has no event to wait on.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("never: {what}"));
}
