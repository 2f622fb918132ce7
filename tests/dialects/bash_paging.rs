use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::host::{Host, names, string};

async fn run(host: &Host, cmd: &str) -> Value {
    host.json("bash.spawn", json!({"cmd": cmd, "block": true, "block_timeout_ms": 0})).await
}

async fn page(host: &Host, job: &Value, cursor: &Value, limit: Option<usize>) -> Value {
    let call = json!({"handle": job["handle"], "cursor": cursor, "limit_bytes": limit});
    host.json("bash.output", call).await
}

async fn pages(host: &Host, job: &Value, limit: usize) -> Vec<Value> {
    let mut pages = vec![page(host, job, &json!(0), Some(limit)).await];
    while let Some(last) = pages.last().filter(|last| last["eof"] == false) {
        assert!(last["next_cursor"].as_u64() > last["cursor"].as_u64(), "{last}");
        pages.push(page(host, job, &last["next_cursor"], Some(limit)).await);
    }
    pages
}

fn joined(pages: &[Value]) -> String {
    pages.iter().map(|page| string(&page["chunk"])).collect()
}

/// Starts a job that makes these writes, each once the one before has reached the log.
async fn write_in_order(host: &Host, writes: &[(bool, Vec<u8>)]) -> Value {
    let mut script = String::new();
    for (is_stderr, bytes) in writes {
        let octal: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        write!(script, "read _; printf '{octal}' >&{}; ", 1 + u8::from(*is_stderr)).unwrap();
    }
    let job = host.session.start(jobwarden::JobSpec::sh(script + ":").split().stdin());
    let job = job.await.unwrap();
    let mut follow = job.follow(jobwarden::Cursor::START);
    let mut written = 0;
    for (_, bytes) in writes {
        let wait = jobwarden::Wait::secs(60).until_quiet(Default::default()).peek();
        job.send(jobwarden::Input::text("\n"), wait).await.unwrap();
        written += bytes.len() as u64;
        while follow.next().await.unwrap().unwrap().next.offset() < written {}
    }
    host.ended().await;
    json!({"handle": format!("bg_my_agent_{}", job.id().number())})
}

#[tokio::test]
async fn output_that_fits_in_a_page_has_just_the_plain_fields() {
    let host = Host::new("bash").await;
    let job = run(&host, "echo oops >&2").await;
    let expected = json!({
        "handle": job["handle"], "status": "exited", "chunk": "[err] oops\n",
        "cursor": 0, "next_cursor": 5,
        "continuation": {"type": "ByteCursor", "next_byte": 5, "has_more": false},
        "eof": true, "truncated": false, "live": true,
    });
    assert_eq!(page(&host, &job, &Value::Null, None).await, expected);
    let past = page(&host, &job, &json!(u64::MAX), None).await;
    assert_eq!(names(&past), names(&expected));
    let place = ["chunk", "cursor", "next_cursor", "eof"].map(|name| &past[name]);
    assert_eq!(json!(place), json!(["", 5, 5, true]));
}

#[tokio::test]
async fn longer_output_comes_with_an_output_id_that_stands_for_the_handle() {
    let host = Host::new("bash").await;
    let job = run(&host, "seq 20000").await;
    assert_eq!(job["output_id"], "out_my_agent_1");
    assert_eq!(job["next"]["has_more"], true);
    let by_id = json!({"handle": job["output_id"]});
    let second = page(&host, &by_id, &job["next"]["offset"], None).await;
    assert!((31_980..=32_000).contains(&string(&second["chunk"]).len()));
    let all = pages(&host, &by_id, 32_000).await;
    assert_eq!((&all[0]["chunk"], &all[1]), (&job["content"], &second));
    assert_eq!(joined(&all), (1..=20_000).map(|n| format!("[out] {n}\n")).collect::<String>());
    for page in &all {
        let (offset, has_more) = (&page["next_cursor"], page["eof"] == false);
        assert_eq!(page["next"], json!({"mode": "bytes", "offset": offset, "has_more": has_more}));
        assert_eq!((&page["content"], &page["total_bytes"]), (&page["chunk"], &job["bytes_total"]));
    }
}

#[tokio::test]
async fn a_budget_that_is_too_small_for_the_fields_still_caps_the_page() {
    let host = Host::new("bash").await.budget(100);
    let job = run(&host, "seq 1000").await;
    assert!(string(&job["output"]).len() <= 100);
    let page = page(&host, &job, &json!(0), Some(50_000)).await;
    assert!((90..=100).contains(&string(&page["chunk"]).len()));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_line_and_a_character_that_arrive_in_parts_are_continued_without_a_prefix() {
    let host = Host::new("bash").await;
    let cmd = format!(r"printf 'caf\303'; {}; printf '\251\nnext'", host.gate("go"));
    let job = host.json("bash.spawn", json!({"cmd": cmd})).await;
    host.written(4).await;
    let first = page(&host, &job, &json!(0), None).await;
    let state = ["status", "chunk", "eof"].map(|name| &first[name]);
    assert_eq!(json!(state), json!(["running", "[out] caf", true]));
    host.open_gate("go");
    host.ended().await;
    assert_eq!(page(&host, &job, &first["next_cursor"], None).await["chunk"], "é\n[out] next");
}

#[tokio::test]
async fn a_line_that_the_other_stream_interrupts_is_put_together_again() {
    let host = Host::new("bash").await;
    let writes = [(false, "one\ntw"), (true, "oops\n"), (false, "o\nthree\n")];
    let job = write_in_order(&host, &writes.map(|(stream, text)| (stream, text.into()))).await;
    for limit in [24, 1000] {
        let text = joined(&pages(&host, &job, limit).await);
        assert_eq!(text, "[out] one\n[err] oops\n[out] two\n[out] three\n");
    }
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn a_blocking_spawn_shows_the_end_of_long_output() {
    let host = Host::new("bash").await;
    let output = run(&host, "seq 20000; echo FAILED").await["output"].take();
    let all: String = (1..=20_000).map(|n| format!("[out] {n}\n")).collect();
    let output = string(&output);
    assert!((all + "[out] FAILED\n").ends_with(output) && output.starts_with("[out] "));
    assert!((31_980..=32_000).contains(&output.len()));

    let line = run(&host, "yes é | head -n 40000 | tr -d '\\n' >&2; printf end >&2").await;
    assert_eq!(line["output"], format!("[err] {}end", "é".repeat(15_995)));

    let capped = Host::with("bash", |config| config.max_log_bytes = 4096).await;
    let job = run(&capped, "seq 400000").await;
    assert!(string(&job["output"]).ends_with("\n[out] 400000\n"));
}

#[tokio::test]
async fn prefixes_do_not_count_against_max_output_bytes() {
    let host = Host::new("bash").await;
    let call = |cmd| json!({"cmd": cmd, "block": true, "max_output_bytes": 6});
    let exact = host.json("bash.spawn", call(r"printf 'first\n'")).await;
    assert_eq!((&exact["output"], exact.get("next")), (&json!("[out] first\n"), None));
    let longer = host.json("bash.spawn", call(r"printf 'first\nlast\n'")).await;
    let ends = ["content", "output"].map(|name| &longer[name]);
    assert_eq!(json!(ends), json!(["[out] first\n", "[out] last\n"]));
}

#[tokio::test]
async fn bytes_that_are_not_text_are_replaced() {
    let host = Host::new("bash").await;
    let job = run(&host, r"printf 'a\377b\n\200\342\202'").await;
    for limit in [1, 7, 9, 100] {
        assert_eq!(joined(&pages(&host, &job, limit).await), "[out] a�b\n[out] ��", "{limit}");
    }
}

#[tokio::test]
async fn paging_passes_over_what_the_logs_cap_dropped_and_says_so() {
    let host = Host::with("bash", |config| config.max_log_bytes = 64 << 10).await;
    let job = run(&host, "seq 400000").await;
    let all = pages(&host.restart().await, &job, 32_000).await;
    assert_eq!(all.iter().filter(|page| page["truncated"] == true).count(), 1);
    let text = joined(&all);
    assert!(text.starts_with("[out] 1\n") && text.ends_with("[out] 400000\n"));
    assert!(text.lines().all(|line| line.rfind("[out] ") == Some(0)));
}

/// The lines of one stream, from the text of both.
fn lines_of<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
}

/// Both texts as writes that take turns, cut anywhere: inside lines, and inside characters.
fn interleave(texts: &[String; 2], cuts: &[usize]) -> Vec<(bool, Vec<u8>)> {
    let mut left = [texts[0].as_bytes(), texts[1].as_bytes()];
    let turns = cuts.iter().copied().chain([usize::MAX; 2]).enumerate().map(|(turn, len)| {
        let rest = &mut left[turn % 2];
        (turn % 2 == 1, rest.split_off(..len.min(rest.len())).unwrap().to_vec())
    });
    turns.filter(|(_, bytes)| !bytes.is_empty()).collect()
}

#[test]
fn following_next_cursor_yields_everything_once_whatever_the_writes_and_the_page_size() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let host = runtime.block_on(Host::new("bash"));
    let text = || "([aé€😀 ]{0,12}\n){0,6}[aé€😀]{0,3}";
    let cases = ([text(), text()], prop::collection::vec(0..30usize, 0..8), 1..80usize);
    let rng_seed = RngSeed::Fixed(7);
    let config = Config { cases: 96, rng_seed, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&cases, |(texts, cuts, limit)| {
        let writes = interleave(&texts, &cuts);
        let job = runtime.block_on(write_in_order(&host, &writes));
        for limit in [limit, 10_000] {
            let all = runtime.block_on(pages(&host, &job, limit));
            let text = joined(&all);
            for page in &all {
                // The least page is a line's end, a prefix and a character.
                prop_assert!(string(&page["chunk"]).len() <= limit.max(11), "{page}");
                prop_assert_eq!(page.get("output_id").is_some(), all.len() > 1);
            }
            let streams = ["[out] ", "[err] "].map(|prefix| lines_of(&text, prefix));
            prop_assert_eq!(streams[0].len() + streams[1].len(), text.lines().count(), "{}", text);
            for (lines, written) in streams.iter().zip(&texts) {
                prop_assert_eq!(lines.concat(), written.replace('\n', ""));
                let ends_inside = writes.iter().rev().skip(1).any(|(_, it)| !it.ends_with(b"\n"));
                if all.len() == 1 || !ends_inside {
                    prop_assert_eq!(lines, &written.lines().collect::<Vec<_>>());
                }
            }
        }
        Ok(())
    });
    runtime.block_on(host.system.shutdown());
    outcome.unwrap();
}
