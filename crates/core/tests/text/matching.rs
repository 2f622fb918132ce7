use jobwarden_core::text::{Matcher, Source};

use crate::log::{Log, START, never, numbered, pattern};

#[test]
fn a_prompt_is_tried_once_in_each_state() {
    let mut log = Log::running("Name: ");
    let mut matcher = Matcher::new(pattern("Name: $"), &log, START);
    assert_eq!(matcher.advance(&log, &never), None);
    assert!(matcher.has_unfinished());
    assert_eq!(matcher.try_unfinished().as_deref(), Some("Name: "));
    assert!(!matcher.has_unfinished());
    log.write("x");
    assert_eq!((matcher.advance(&log, &never), matcher.has_unfinished()), (None, true));
}

#[test]
fn text_in_two_writes_matches_even_with_a_read_between_them() {
    let mut log = Log::running("ready before\n\x1b[32mrea");
    let mut matcher = Matcher::new(pattern("^ready"), &log, log.cursor());
    assert_eq!((matcher.advance(&log, &never), matcher.has_unfinished()), (None, false));
    log.write("\x1b[");
    assert_eq!((matcher.advance(&log, &never), matcher.position()), (None, log.cursor()));
    log.write("0mdy\r\n");
    assert_eq!(matcher.advance(&log, &never).as_deref(), Some("ready"));
}

#[test]
fn delivered_text_does_not_match_again() {
    for raw in ["ready\n", "ready"] {
        let log = Log::ended(raw);
        assert_eq!(Matcher::new(pattern("ready"), &log, log.cursor()).advance(&log, &never), None);
    }
}

#[test]
fn the_newest_match_wins_and_each_byte_is_read_once() {
    let log = Log::running(numbered(0..100_000));
    let mut matcher = Matcher::new(pattern("7$"), &log, START);
    assert_eq!(matcher.advance(&log, &never).as_deref(), Some("line 99997"));
    assert_eq!(matcher.advance(&log, &never), None);
    assert_eq!(log.bytes_read.get(), log.end());
}

#[test]
fn a_stopped_matcher_goes_on_where_it_was() {
    let log = Log::ended(numbered(0..100_000) + "last");
    let mut matcher = Matcher::new(pattern("last"), &log, START);
    assert_eq!(matcher.advance(&log, &|| true), None);
    assert!(START < matcher.position() && matcher.position() < log.cursor());
    assert_eq!(matcher.advance(&log, &never).as_deref(), Some("last"));
}

#[test]
fn the_gap_and_what_cannot_be_read_are_passed() {
    let log = Log { gap: 3..10, ..Log::running("rea-------dy\nready now\n") };
    assert_eq!(Matcher::new(pattern("ready$"), &log, START).advance(&log, &never), None);
    assert!(Matcher::new(pattern("now"), &log, START).advance(&log, &never).is_some());
    let log = Log { unreadable: 12..15, ..log };
    let mut matcher = Matcher::new(pattern("now"), &log, START);
    assert_eq!((matcher.advance(&log, &never), matcher.position()), (None, log.cursor()));
}

/// What `source` matches in `reply` to `sent`. The reply comes a byte at a time, with a silence
/// after each.
fn answers(prompt: &str, sent: &str, reply: &str, source: &str) -> Vec<String> {
    let mut log = Log::running(prompt);
    let mut matcher = Matcher::after_send(pattern(source), &log, log.cursor(), sent);
    let mut found = Vec::new();
    for byte in reply.bytes() {
        log.write([byte]);
        found.extend(matcher.advance(&log, &never));
        found.extend(matcher.try_unfinished());
    }
    found.dedup();
    found
}

#[test]
fn neither_the_answered_prompt_nor_the_echo_is_tried() {
    assert_eq!(answers("Go? ", "y\n", "y\r\ngot y\r\n", r"Go|y"), ["got y"]);
    assert_eq!(answers(">>> ", "1+1\n", "1+1\r\n2\r\n>>> ", ">>> $"), [">>> "]);
    assert_eq!(answers("Password: ", "pw\n", "\r\nok\r\n", "Password|^$|ok"), ["ok"]);
    assert_eq!(answers("Key? ", "y", "ygot it\r\n", "^got it"), ["got it"]);
}

#[test]
fn an_answer_equal_to_the_text_is_tried_after_its_echo() {
    assert!(answers("", "hello\n", "hello\r\n", "hello").is_empty());
    assert_eq!(answers("", "hello\n", "hello\r\nhello\r\n", "hello"), ["hello"]);
    assert_eq!(answers("", "", "hello\n", "hello"), ["hello"]);
}

#[test]
fn an_echo_that_never_comes_hides_no_answer() {
    assert_eq!(answers("Go? ", "y\n", "got y\n", "got y"), ["got y"]);
    assert_eq!(answers("Go? ", "y", "yes then\n", "yes then"), ["yes then"]);
}

#[test]
fn an_echo_is_known_when_redrawn_repeated_or_on_several_lines() {
    let redrawn = "\x1b[4D>>> o\x1b[5D>>> ok\r\nok!\r\n";
    assert_eq!(answers(">>> ", "ok\r", redrawn, "ok"), ["ok", "ok!"]);
    let typed_ahead = "echo hi\r\nsh$ echo hi\r\nhi\r\n";
    assert_eq!(answers("", "echo hi\n", typed_ahead, "hi"), ["hi"]);
    let block = "if 1:\r\n...     print('hi')\r\n... \r\nhi\r\n";
    assert_eq!(answers(">>> ", "if 1:\n print('hi')\n\n", block, r"hi('\))?$|if"), ["hi"]);
    let pasted = "\x1b[7mtrue DONE\x1b[27m\r\n\r\x1b[7mecho DONE\x1b[27m\x1b[A\x08\x08\x08\x08\x08\
        true DONE\r\n\recho DONE\r\n\x1b[?2004l\rDONE\r\n\x1b[?2004hsh$ ";
    assert_eq!(answers("sh$ ", "true DONE\necho DONE\r", pasted, "DONE"), ["DONE"]);
    let wrapped = "echo the first row of it \rand DONE\r\nDONE\r\n";
    assert_eq!(answers("$ ", "echo the first row of it and DONE\n", wrapped, "DONE"), ["DONE"]);
}
