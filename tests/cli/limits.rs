//! Input of any size takes bounded memory, and leaves bounded records.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::home::{Home, PROGRAM};

/// Sends the lines to an MCP server under a cap of 1 GiB, each after the answer to the last. Gives
/// the answers, and how far the server's peak memory rose, where the system tells.
fn ask(home: &Home, lines: &[String]) -> (Vec<Value>, Option<usize>) {
    let mut server = home.other("sh", &["-c", "ulimit -d 1048576; exec \"$0\" mcp", PROGRAM]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut exchange = |line: &String| -> Value {
        writeln!(stdin, "{line}").unwrap();
        serde_json::from_str(&answers.next().expect("the server died").unwrap()).unwrap()
    };
    let peak = || -> Option<usize> {
        let status = fs::read_to_string(format!("/proc/{}/status", server.id())).ok()?;
        let kib = status.split("VmHWM:").nth(1)?.split_whitespace().next()?;
        Some(kib.parse::<usize>().ok()? << 10)
    };
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    exchange(&request("initialize", &hello.to_string()));
    let before = peak();
    let answered = lines.iter().map(&mut exchange).collect();
    let rise = peak().zip(before).map(|(after, before)| after - before);
    drop(stdin);
    server.wait().unwrap();
    (answered, rise)
}

fn request(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params},"id":7}}"#)
}

fn call(tool: &str, arguments: Value) -> String {
    request("tools/call", &json!({"name": tool, "arguments": arguments}).to_string())
}

#[test]
fn a_huge_request_is_answered_within_a_few_times_its_size() {
    const BYTES: usize = 20_000_000;
    let tiny = format!("[{}0]", r#"{"a":1},"#.repeat(BYTES / 8));
    let text = format!("\"{}\"", "x".repeat(BYTES));
    let start = |command| {
        request(
            "tools/call",
            &format!(r#"{{"name":"job_start","arguments":{{"command":{command}}}}}"#),
        )
    };
    let meta = |value| request("ping", &format!(r#"{{"_meta":{{"x":{value}}}}}"#));
    let lines = [start(&tiny), meta(&tiny), start(&text), meta(&text), call("job_list", json!({}))];
    let (answers, rise) = ask(&Home::new(), &lines);
    for refusal in &answers[..2] {
        assert_eq!(refusal["id"], 7);
        assert!(refusal["error"]["message"].as_str().unwrap().contains("limit of 100000"));
    }
    assert_eq!(answers[2]["result"]["isError"], true);
    assert!(answers[3]["error"]["message"].as_str().unwrap().contains("limit of 4 MiB"));
    assert!(answers[4]["result"].is_object());
    assert!(rise.is_none_or(|rise| rise < 5 * BYTES), "{rise:?}");
}

#[test]
fn no_long_text_of_a_call_reaches_a_record_or_a_list() {
    let (home, long) = (Home::new(), "x".repeat(200_000));
    let lines = [
        call("job_start", json!({"command": "true", "cwd": long})),
        call("job_start", json!({"command": "true", "name": long})),
        call("job_start", json!({"command": format!(": {}", &long[..100_000])})),
        call("job_start", json!({"argv": [&long[..100_000]]})),
        call("job_start", json!({"command": "sleep 600", "name": "last", "wait_ms": 0})),
        call("job_kill", json!({"job": "last", "reason": long})),
        call("job_list", json!({})),
    ];
    let (answers, _) = ask(&home, &lines);
    assert!(answers[0].to_string().contains("the limit is 4 KiB"), "{}", answers[0]);
    assert!(answers[5].to_string().contains("killed"), "{}", answers[5]);
    for (at, answer) in answers.iter().enumerate() {
        assert!(answer.to_string().len() < 40_000, "answer {at}");
    }
    for file in fs::read_dir(home.path().join("home/jobs/0")).unwrap() {
        let file = file.unwrap();
        assert!(file.metadata().unwrap().len() < 20_000, "{file:?}");
    }
}
