//! Any output is cleaned to text without controls, and every reader keeps to its size.
#![no_main]

use jobwarden_core::Cursor;
use jobwarden_core::text::{self, Matcher, Pattern};

libfuzzer_sys::fuzz_target!(|input: (u16, u8, &[u8])| {
    let (most, from, log) = input;
    let (most, from) = (usize::from(most % 2048).max(1), Cursor::new(from.into()));
    assert!(!text::clean(log).contains(['\x1b', '\r', '\0']));
    let pattern = Pattern::new("a.*b|^$").unwrap();
    for read in [
        text::fresh(log, from, most),
        text::page(log, from, most),
        text::tail(log, 3, most),
        text::grep(log, &pattern, 1, from, most, &|| false),
    ] {
        assert!(read.output.len() <= most && read.cursor.offset() <= log.len() as u64);
    }
    assert!(text::telling_line(&log).is_none_or(|line| line.len() <= 200));
    let newest = Matcher::new(pattern.clone(), log, from).advance(log, &|| false);
    let (_, count) = Matcher::new(pattern, log, from).advance_counting(log, 1, &|| false);
    assert_eq!(newest.is_some(), count > 0);
});
