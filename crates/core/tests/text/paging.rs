use jobwarden_core::Cursor;
use jobwarden_core::text::{Source, Text, fresh, grep, page, tail};

use crate::log::{Log, START, joined, never, numbered, pages, pattern};

#[test]
fn pages_end_at_line_ends_and_add_up_to_the_log() {
    let raw = numbered(0..5000);
    let pages = pages(|from| page(raw.as_bytes(), from, 1000));
    assert!(pages.iter().all(|page| page.output.ends_with('\n') && page.output.len() <= 1000));
    assert_eq!(joined(&pages), raw);
}

#[test]
fn a_huge_line_is_paged_searched_and_fitted() {
    let half = "0123456789é".repeat(200_000);
    let raw = format!("{half}NEEDLE{half}END");
    let log = Log::ended(&raw);
    assert_eq!(joined(&pages(|from| page(&log, from, 300_000))), raw);

    let found = grep(&log, &pattern("NEEDLE"), 0, START, 8000, &never).output;
    assert!(found.starts_with("1: …") && found.contains("éNEEDLE0") && found.len() < 1010);

    log.bytes_read.set(0);
    assert!(page(&log, Cursor::new(1_200_000), 8000).output.len() >= 7999);
    let end = tail(&log, 3, 8000);
    assert_eq!(end.output, raw[end.from.offset() as usize..]);
    assert!(end.output.len() >= 7999 && log.bytes_read.get() < 250_000);

    let text = fresh(&log, START, 8000);
    let omitted = text.omitted.unwrap();
    assert!(text.output.starts_with(&raw[..omitted.start.offset() as usize]));
    assert!(text.output.ends_with(&format!("]\n{}", &raw[omitted.end.offset() as usize..])));
    assert!((7800..=8000).contains(&text.output.len()));
}

#[test]
fn a_page_smaller_than_a_character_still_moves_on() {
    assert_eq!(joined(&pages(|from| page("a€\n\0b".as_bytes(), from, 1))), "a?\n?b");
    assert_eq!(pages(|from| page("a€\n".as_bytes(), from, 0)).len(), 3);
}

#[test]
fn a_cursor_past_the_end_gives_nothing_at_the_end() {
    let (log, far) = (Log::running("abc\n"), Cursor::new(u64::MAX));
    let mut nothing = Text::default();
    (nothing.from, nothing.cursor) = (log.cursor(), log.cursor());
    assert_eq!(page(&log, far, 100), nothing);
    assert_eq!(fresh(&log, far, 100), nothing);
    assert_eq!(grep(&log, &pattern(""), 1, far, 100, &never), nothing);
}

#[test]
fn a_tail_is_the_last_lines_and_reads_little_else() {
    let log = Log::running(numbered(0..100_000) + "Name: ");
    let text = tail(&log, 3, 8000);
    assert_eq!(text.output, "line 99998\nline 99999\nName: ");
    assert_eq!((text.from.offset(), text.cursor), (log.end() - 28, log.cursor()));
    assert!(log.bytes_read.get() <= 2048);
    assert_eq!(tail(&log, 3, 20).output, "line 99999\nName: ");
    assert_eq!(tail(&log, 0, 20).output, "");
    assert_eq!(tail(&b"y\ny\ny\n"[..], usize::MAX, usize::MAX).output, "y\ny\ny\n");
}

#[test]
fn pages_and_tails_say_what_the_cap_dropped() {
    let log = Log { gap: 10..24, ..Log::running(numbered(0..5)) };
    let pages = pages(|from| page(&log, from, 8000));
    let seen: Vec<_> = pages.iter().map(|page| (page.output.as_str(), page.skipped)).collect();
    assert_eq!(seen, [("line 0\nlin", 0), ("e 3\nline 4\n", 14)]);
    assert_eq!(tail(&log, 1, 8000).skipped, 0);
    let text = tail(&log, 9, 8000);
    assert_eq!((text.output.as_str(), text.skipped), ("e 3\nline 4\n", 14));

    let log = Log { gap: 0..35, ..log };
    for text in [page(&log, START, 99), tail(&log, 1, 99), fresh(&log, START, 99)] {
        assert_eq!((text.skipped, text.cursor, text.more), (35, log.cursor(), false));
    }
}

#[test]
fn a_source_that_fails_ends_the_read() {
    let log = Log { unreadable: 14..1000, ..Log::ended(numbered(0..5000)) };
    assert_eq!(joined(&pages(|from| page(&log, from, 8000))), numbered(0..2));
    assert_eq!(grep(&log, &pattern("1"), 0, START, 8000, &never).output, "2: line 1\n");
    let text = fresh(&log, START, 8000);
    assert!(text.output.starts_with("line 0\nline 1\n") && text.omitted.is_some());
}
