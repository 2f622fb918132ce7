//! An agent's host that drives the native tools without MCP.
//!
//! The model starts a build and waits for it. The user interrupts that turn, which ends the wait
//! and not the build. The host then sleeps until the build's end wakes it.
//!
//! No model is called: [`ScriptedModel`] stands in for one. Run it with
//! `cargo run --example tool_loop`; it exits with an error if any of this does not hold.

use std::collections::VecDeque;
use std::error::Error;
use std::time::Duration;

use jobwarden::tools::{Api, Context, ToolSet};
use jobwarden::{CancellationToken, Config, Event, EventKind, Events, JobSystem, Outcome, Status};
use serde_json::{Value, json};

type Fallible<T> = Result<T, Box<dyn Error>>;

/// A stand-in for a model. It replies from a script, in the blocks of Anthropic's Messages API.
struct ScriptedModel(VecDeque<Value>);

impl ScriptedModel {
    /// A real host sends `tools` and `messages` to the API here.
    fn reply(&mut self, tools: &[Value], _messages: &[Value]) -> Value {
        let block = self.0.pop_front().expect("the script has a reply for each request");
        let is_offered = tools.iter().any(|tool| tool["name"] == block["name"]);
        assert!(block["type"] == "text" || is_offered, "it calls only tools that it was given");
        block
    }
}

struct Agent {
    model: ScriptedModel,
    tools: ToolSet,
    context: Context,
    messages: Vec<Value>,
}

impl Agent {
    /// Lets the model call tools until it answers. Gives `None` if the turn was cancelled.
    async fn turn(
        &mut self,
        prompt: &str,
        cancel: &CancellationToken,
        on_call: impl Fn(&str),
    ) -> Option<Value> {
        println!("user: {prompt}");
        self.messages.push(json!({"role": "user", "content": prompt}));
        let definitions = self.tools.definitions(Api::Anthropic);
        let context = self.context.clone().cancel_on(cancel.clone());
        loop {
            let block = self.model.reply(&definitions, &self.messages);
            self.messages.push(json!({"role": "assistant", "content": [block]}));
            let Some(name) = block["name"].as_str() else {
                println!("scripted model: {}", block["text"]);
                return Some(block);
            };
            println!("scripted model: {name} {}", block["input"]);
            on_call(name);
            let result = self.tools.call(name, block["input"].clone(), &context).await;
            // The API wants a result for every call, even one that was cancelled.
            let text = result.as_ref().map_or("cancelled by the user", |result| &result.text);
            println!("  {}", text.trim_end().replace('\n', "\n  "));
            let answer = json!({
                "type": "tool_result", "tool_use_id": block["id"], "content": text,
                "is_error": result.as_ref().is_none_or(|result| result.is_error),
            });
            self.messages.push(json!({"role": "user", "content": [answer]}));
            result?;
        }
    }

    fn last_tool_result(&self) -> &str {
        let mut results = self.messages.iter().rev();
        results.find_map(|message| message["content"][0]["content"].as_str()).unwrap_or_default()
    }
}

/// The idle loop. It polls nothing, and a real host also selects on the user's next message here.
async fn next_end(events: &mut Events) -> Fallible<Event> {
    loop {
        let event = events.next().await.ok_or("the session closed")??;
        if matches!(event.kind, EventKind::Ended(_)) {
            return Ok(event);
        }
    }
}

fn tool_use(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

#[tokio::main]
async fn main() -> Fallible<()> {
    let dir = tempfile::tempdir()?;
    let system = JobSystem::open(Config::at(dir.path().join("home"))).await?;
    let session = system.session("agent").await?;
    let mut events = session.subscribe().await?;

    // The build ends when this program lets it, so the order below holds on any machine.
    let command = "echo compiling; until [ -e done ]; do sleep 0.05; done; echo built 3 targets";
    let start =
        json!({"command": command, "cwd": dir.path(), "name": "build", "until": "compiling"});
    let script = [
        tool_use("call_1", "job_start", start),
        tool_use("call_2", "job_wait", json!({"job": "build", "wait_ms": 600_000})),
        tool_use("call_3", "job_read", json!({"job": "build"})),
        json!({"type": "text", "text": "The build has passed."}),
    ];
    let mut agent = Agent {
        model: ScriptedModel(script.into()),
        tools: ToolSet::jobs(),
        context: Context::new(session.clone()).budget(20_000),
        messages: Vec::new(),
    };

    let escape = CancellationToken::new();
    let impatient_user = |tool: &str| {
        if tool == "job_wait" {
            let escape = escape.clone();
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(200)).await;
                escape.cancel();
            });
        }
    };
    let answer = agent.turn("Build the project.", &escape, impatient_user).await;
    assert_eq!(answer, None, "cancelling the turn ends its wait");
    assert_eq!(session.status("build").await?.status, Status::Running, "and not its job");

    println!("host: idle, while the build runs on");
    std::fs::write(dir.path().join("done"), "")?;
    let event = tokio::time::timeout(Duration::from_secs(60), next_end(&mut events)).await??;
    assert_eq!(event.kind, EventKind::Ended(Outcome::Ok));
    assert_eq!(event.job.name.as_deref(), Some("build"));

    let notice = format!("(from the host) The job {} has ended.", event.job.id);
    let answer = agent.turn(&notice, &CancellationToken::new(), |_| ()).await;
    assert!(answer.is_some(), "the next turn runs to its end");
    let read = agent.last_tool_result();
    assert!(read.contains("built 3 targets"), "the observer took none of the model's output");

    system.shutdown().await;
    Ok(())
}
