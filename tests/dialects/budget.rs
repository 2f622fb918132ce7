use serde_json::json;

use crate::host::{Host, string};

/// Output that JSON makes longer.
const QUOTES: &str = r#"seq 30000 | sed 's/.*/"&"/'"#;

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn the_text_form_fills_the_budget_and_stays_within_it_in_every_dialect() {
    let running = format!("{QUOTES}; {QUOTES} >&2; cat");
    let read = json!({"action": "read", "session_id": "calm-otter"});
    for budget in [2000, 20_000] {
        let fills = async |host: &Host, tool, arguments| {
            let result = host.budget(budget).call(tool, arguments).await;
            let len = result.text.len();
            assert!(!result.is_error && (budget - 100..=budget).contains(&len), "{tool}: {len}");
        };
        let bash = Host::new("bash").await;
        fills(&bash, "bash.spawn", json!({"cmd": QUOTES, "block": true})).await;
        fills(&bash, "bash.output", json!({"handle": "bg_my_agent_1", "cursor": 500})).await;
        for set in ["shells", "channels"] {
            fills(&Host::new(set).await, "bash", json!({"command": QUOTES})).await;
        }
        let process = Host::new("process").await;
        let spawn = json!({"action": "spawn", "command": running, "timeout": 0});
        assert!(process.budget(budget).call("process", spawn).await.text.len() <= budget);
        process.written(400_000).await;
        fills(&process, "process", read.clone()).await;
        process.session.kill(process.newest().await.id, Default::default()).await.unwrap();
        fills(&process, "process", read.clone()).await;
    }
}

#[tokio::test]
async fn pages_that_the_budget_has_shrunk_still_give_every_line_once() {
    let host = Host::new("bash").await.budget(1000);
    let handle = host.json("bash.spawn", json!({"cmd": "seq 200", "block": true})).await;
    let (mut text, mut cursor) = (String::new(), json!(0));
    loop {
        let call = json!({"handle": handle["handle"], "cursor": cursor});
        let page = host.json("bash.output", call).await;
        assert!(page.to_string().len() <= 1000 && page["content"] == page["chunk"], "{page}");
        text += string(&page["chunk"]);
        cursor = page["next_cursor"].clone();
        if page["eof"] == true {
            break;
        }
    }
    assert_eq!(text, (1..=200).map(|n| format!("[out] {n}\n")).collect::<String>());
}
