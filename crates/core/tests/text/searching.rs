use jobwarden_core::ErrorKind;
use jobwarden_core::text::{Pattern, grep};

use crate::log::{Log, START, joined, never, numbered, pages, pattern};

fn found(raw: &str, source: &str, context: usize) -> String {
    grep(raw.as_bytes(), &pattern(source), context, START, 8000, &never).output
}

#[test]
fn matches_come_with_line_numbers_and_context() {
    let raw = numbered(1..30_000);
    assert_eq!(found(&raw, " (7|20000)$", 0), "7: line 7\n20000: line 20000\n");
    assert_eq!(
        found(&raw, " (1|3|20000)$", 1),
        "1: line 1\n2- line 2\n3: line 3\n4- line 4\n--\n\
         19999- line 19999\n20000: line 20000\n20001- line 20001\n"
    );
}

#[test]
fn the_cleaned_line_is_what_is_searched() {
    let raw = "x\n\x1b[1mer\x1b[0mror\r\nerror\rfine!\nerror";
    assert_eq!(found(raw, "^error$", 0), "2: error\n4: error\n");
}

#[test]
fn no_match_spans_lines_and_anchors_hold_at_each() {
    let raw = "first\na\r\nb\n\nlast\n";
    for source in [r"a\s+b", r"(?s)a.+b", "a\r", r"a[^x]", r"\n"] {
        assert_eq!(found(raw, source, 0).replace("5: last\n", ""), "", "{source}");
    }
    assert_eq!(found(raw, r"\A[ab]\z", 0), "2: a\n3: b\n");
    assert_eq!(found(raw, "^$", 0), "4: \n");
}

#[test]
fn a_cut_in_a_long_line_hides_no_match_and_is_no_line_end() {
    for lead in 65_530..65_540 {
        let raw = format!("<{}NEEDLE{}>\n", "x".repeat(lead), "x".repeat(70_000));
        assert_eq!(found(&raw, "NEEDLE", 0).lines().count(), 1);
        assert_eq!(found(&raw, "^[^<]|[^>]$", 0), "");
    }
}

#[test]
fn more_means_another_match() {
    let raw = numbered(1..1000);
    let pages = pages(|from| grep(raw.as_bytes(), &pattern("00"), 0, from, 45, &never));
    assert_eq!(pages.len(), 3);
    assert_eq!(joined(&pages), found(&raw, "00", 0));
}

#[test]
fn line_numbers_count_the_lines_that_the_cap_dropped() {
    let log = Log { gap: 10..24, ..Log::running(numbered(1..7)) };
    let pages = pages(|from| grep(&log, &pattern("line"), 0, from, 12, &never));
    assert_eq!(joined(&pages), "1: line 1\n5: line 5\n6: line 6\n");
    assert_eq!(pages.iter().map(|page| page.skipped).sum::<u64>(), 14);
}

#[test]
fn a_stopped_search_says_where_to_go_on() {
    let log = Log::ended(numbered(1..100_000));
    let pattern = pattern("line 99999");
    let text = grep(&log, &pattern, 0, START, 8000, &|| true);
    assert!(text.more && text.output.is_empty() && log.bytes_read.get() <= 65_536);
    assert_eq!(grep(&log, &pattern, 0, text.cursor, 8000, &never).output, "99999: line 99999\n");
}

#[test]
fn a_bad_or_oversized_pattern_is_refused_with_its_cause() {
    let error = Pattern::new("ready (").unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidArgument);
    assert!(error.message.contains("unclosed group"), "{error}");
    assert_eq!(Pattern::new(&"a".repeat(4097)).unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(Pattern::new("(a{1000}){1000}").unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(pattern(&"a".repeat(4096)).as_str().len(), 4096);
}

#[test]
fn a_line_that_is_cut_says_how_many_matches_it_has() {
    for apart in [2000, 32_000, 65_530, 100_000] {
        let raw = format!("NEEDLE{}", "x".repeat(apart)).repeat(3) + "\n";
        let output = found(&raw, "NEEDLE", 0);
        assert!(
            output.ends_with("x… [the first of 3 matches in this line]\n"),
            "{apart}: {output}"
        );
        assert!(found(&raw, "^NEEDLE", 0).ends_with("x…\n"));
        assert!(found(&raw, "x", 0).ends_with("[the first of 100 or more matches in this line]\n"));
    }
    assert_eq!(found("a a a\n", "a", 0), "1: a a a\n");
}
