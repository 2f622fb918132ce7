use jobwarden_core::text::telling_line;

use crate::log::{Log, numbered};

fn told(raw: &str) -> Option<String> {
    telling_line(&Log::ended(raw))
}

#[test]
fn the_gravest_line_near_the_end_tells_why_a_job_failed() {
    for (raw, line) in [
        ("up\n\x1b[31mfatal: out of handles\x1b[m\nclosing failed\nbye\n", "fatal: out of handles"),
        ("Traceback (most recent call last):\n  File \"a.py\"\nKeyError: 'x'\n", "KeyError: 'x'"),
        (
            "'main' panicked at a.rs:3:2:\nno port\nnote: more\n",
            "'main' panicked at a.rs:3:2: no port",
        ),
        ("starting\n  the port is taken\n\n-----\n", "the port is taken"),
    ] {
        assert_eq!(told(raw).as_deref(), Some(line));
    }
    assert_eq!(told("\n \x1b[0m\n"), None);
}

#[test]
fn an_error_that_the_job_long_outlived_does_not_tell() {
    let raw = format!("error: cache miss\n{}giving up\n", numbered(0..500));
    assert_eq!(told(&raw).as_deref(), Some("giving up"));
}

#[test]
fn the_telling_line_is_short_and_only_the_end_is_read_for_it() {
    let log = Log::ended(numbered(0..90_000) + &format!("{0} error: bad {0}\n", "é".repeat(900)));
    let line = telling_line(&log).unwrap();
    assert!(line.len() <= 200 && line.contains("é error: bad é"), "{line}");
    assert!(log.bytes_read.get() <= 64 << 10);
}
