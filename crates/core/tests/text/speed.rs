//! Prints the timings of `docs/performance.md`. Only the results are asserted.

use std::hint::black_box;
use std::time::{Duration, Instant};

use jobwarden_core::text::{Matcher, fresh, fresh_after, grep, tail};

use crate::failures::{chatter, harmless_words, warnings};
use crate::log::{START, never, pattern};

fn best_of_five<T>(mut work: impl FnMut() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    (0..5).map(time).min().unwrap()
}

fn flood(line: impl Fn(usize) -> String, len: usize) -> Vec<u8> {
    let block: String = (0..20_000).map(line).collect();
    let mut raw = block.repeat(len.div_ceil(block.len()));
    raw.push_str("\nlistening on 8080\n");
    raw.into_bytes()
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn floods_are_fitted_and_searched() {
    type Line = fn(usize) -> String;
    let floods: [(&str, Line, usize); 11] = [
        ("plain lines", chatter, 200),
        ("plain lines", chatter, 30),
        ("CRLF lines", |n| chatter(n).replace('\n', "\r\n"), 200),
        ("`yes`", |_| "y\n".into(), 200),
        ("one line", |n| format!("{n} "), 200),
        ("coloured lines", |n| format!("\x1b[32mok\x1b[0m{}", chatter(n)), 200),
        ("progress frames", |n| format!("\rdownloading {n} of 20000"), 200),
        ("a display of two rows", |n| format!("\x1b[2A\x1b[Kfetch {n}\n\x1b[Kbuild {n}\n"), 200),
        ("error-like words in each line", harmless_words, 200),
        ("warnings", warnings, 200),
        ("an error in each line", |n| format!("error: case {n} went wrong\n"), 200),
    ];
    let pattern = pattern(r"^listening on \d+$");
    println!(
        "| Log | New output | After a failure | `grep` | `until` | `tail` 20 |\n|---|---|---|---|---|---|"
    );
    for (name, line, megabytes) in floods {
        let raw = &flood(line, megabytes * 1_000_000)[..];
        let times = [
            best_of_five(|| assert!(fresh(raw, START, 8000).output.ends_with("8080\n"))),
            best_of_five(|| {
                assert!(fresh_after(raw, START, 8000, true).output.ends_with("8080\n"))
            }),
            best_of_five(|| assert!(!grep(raw, &pattern, 0, START, 99, &never).output.is_empty())),
            best_of_five(|| {
                Matcher::new(pattern.clone(), raw, START).advance(raw, &never).unwrap()
            }),
            best_of_five(|| assert!(tail(raw, 20, 8000).output.ends_with("8080\n"))),
        ];
        let cells = times.map(|time| format!("{:.2} ms", time.as_secs_f64() * 1000.0));
        println!("| {megabytes} MB, {name} | {} |", cells.join(" | "));
    }
    let once = || black_box(fresh(black_box(&b"one\ntwo\n"[..]), START, 8000));
    let small = || (0..1000).for_each(|_| drop(once()));
    println!("\nNew output of two short lines: {:?}", best_of_five(small) / 1000);
}
