//! What holds for any output, wherever a write, a read or a page cuts it.

use jobwarden_core::Cursor;
use jobwarden_core::text::{
    Matcher, Source, clean, fresh, fresh_after, grep, inert, page, tail, telling_line,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::log::{Log, START, joined, never, pages, pattern};

const TEXT: &[&[u8]] = &[
    b"a",
    b"b",
    b"ab ba",
    b" ",
    b"\t",
    b"\n",
    b"\n",
    b"\xc3\xa9",
    b"\xc2\xb0",
    b"\xf0\x9f\xa6\x80",
];
const INVISIBLE: &[&[u8]] = &[b"\r\n", b"\x1b[1;31m", b"\x1b(B", b"\x1b]0;t\x07", b"\x1bPq\x1b\\"];
const COLOURS: &[&[u8]] =
    &[b"\x1b[m", b"\x1b[0m", b"\x1b[32m", b"\x1b[38;5;9m", b"\x1b(B", b"\x1b[K", b"\r\n"];
const NOT_TEXT: &[&[u8]] = &[b"\0", b"\xff", b"\xe2\x82", b"\xc2\x85", b"\x7f"];
const REDRAWS: &[&[u8]] = &[
    b"\r", b"\x08", b"\x1b[K", b"\x1b[1K", b"\x1b[2K", b"\x1b[3G", b"\x1b[2D", b"\x1b[2C",
    b"\x1b[P", b"\x1b[2@", b"\x1b[X",
];
const ROW_STARTS: &[&[u8]] = &[
    b"\n\x1b[2A\x1b[K",
    b"\n\x1b[2K\x1b[1A\x1b[2K\x1b[G",
    b"\n\x1b[H\x1b[J",
    b"\n\x1b[?25l\x1b[B",
];
const WILD: &[&[u8]] = &[
    b"\x1b[A",
    b"\x1b[3A",
    b"\x1b[2B",
    b"\x1b[F",
    b"\x1b[H",
    b"\x1b[J",
    b"\x1b7",
    b"\x1b8",
    b"\x1b",
    b"\x1b[",
    b"\x1b]",
    b"\x1b[999C",
    b"\nerror: bad\n",
    b"\n  at x\n",
    b"\n1) a failed\n",
    b"\nBuilding the many parts of a b, one after another\n",
    b"\x1b[?1049h",
    b"\x1b[?1049l",
    b"\xe2\x80\xae",
    b"y\ny\ny\ny\ny\ny\ny\n",
];
const PATTERNS: &[&str] = &[
    "ab",
    "^a",
    "b$",
    r"\Aa*\z",
    "^$",
    "",
    r"a\s+b",
    r"(?s)a.b",
    r"[^a]$",
    r"\bb",
    r"\B",
    "é|°",
    r"(?m)^b.*a$",
    r"\W\W",
];

fn output(kinds: &[&[&'static [u8]]], most: usize) -> impl Strategy<Value = Vec<u8>> + use<> {
    vec(select(kinds.concat()), 0..most).prop_map(|parts| parts.concat())
}

/// Output whose lines are the log's own.
fn lined() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        output(&[TEXT, &[b"\r\n"]], 200),
        output(&[TEXT, TEXT, COLOURS], 400),
        output(&[TEXT, TEXT, TEXT, COLOURS, COLOURS, &[b"\r", b"\xc3", b"\xa9"]], 400),
        output(&[TEXT, TEXT, INVISIBLE, NOT_TEXT, REDRAWS], 200)
    ]
}

fn wild() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => output(&[TEXT, TEXT, INVISIBLE, NOT_TEXT, REDRAWS, WILD], 1500),
        1 => vec(any::<u8>(), 0..3000)
    ]
}

/// The lines that the `regex` crate finds, one at a time, with their numbers.
fn reference(raw: &[u8], source: &str) -> Vec<(usize, String)> {
    let regex = regex::Regex::new(source).unwrap();
    let text = clean(raw);
    (1..).zip(text.lines().map(str::to_owned)).filter(|(_, line)| regex.is_match(line)).collect()
}

proptest! {
    #[test]
    fn text_without_controls_is_decoded_as_std_does(raw in vec(0x20..=0xff_u8, 0..1500)) {
        let expected = String::from_utf8_lossy(&raw).replace('\x7f', "␡");
        prop_assert_eq!(clean(&raw), inert(&expected.replace(char::is_control, "\u{fffd}")));
    }

    #[test]
    fn cleaned_text_has_no_controls_and_stays_as_it_is(raw in wild(), longest_read in 1..9_usize) {
        let text = clean(&raw);
        prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(&clean(text.as_bytes()), &text);
        let log = Log { longest_read, ..Log::ended(&raw) };
        prop_assert_eq!(page(&log, START, usize::MAX).output, text);
    }

    #[test]
    fn frames_read_at_once_end_as_frames_read_byte_by_byte(
        frames in vec("[a-c ]{0,12}é?", 0..8),
        more in vec("[a-z ]{0,12}", 0..60),
    ) {
        let raw = [frames, more].concat().join("\r");
        let log = Log { longest_read: 1, ..Log::ended(&raw) };
        prop_assert_eq!(clean(raw.as_bytes()), page(&log, START, usize::MAX).output);
    }

    #[test]
    fn reads_between_any_writes_add_up(
        raw in output(&[TEXT, INVISIBLE, NOT_TEXT], 60),
        step in 1..9_usize,
    ) {
        let (mut log, mut cursor, mut seen) = (Log::running(""), START, String::new());
        for chunk in raw.chunks(step) {
            log.write(chunk);
            log.is_final = log.bytes.len() == raw.len();
            let text = fresh(&log, cursor, 8000);
            seen += &text.output;
            cursor = text.cursor;
        }
        prop_assert_eq!((seen, cursor), (clean(&raw), log.cursor()));
    }

    #[test]
    fn pages_of_any_size_add_up(
        raw in output(&[TEXT, INVISIBLE, NOT_TEXT], 200),
        max_bytes in 4..40_usize,
    ) {
        prop_assert_eq!(joined(&pages(|from| page(&raw[..], from, max_bytes))), clean(&raw));
    }

    #[test]
    fn pages_that_hold_a_line_add_up_whatever_is_redrawn(raw in wild(), spare in 1..40_usize) {
        let text = clean(&raw);
        let max_bytes = text.lines().map(str::len).max().unwrap_or(0) + spare;
        prop_assert_eq!(joined(&pages(|from| page(&raw[..], from, max_bytes))), text);
    }

    #[test]
    fn a_tail_is_the_end_of_the_cleaned_text(
        raw in wild(),
        lines in 1..40_usize,
        max_bytes in 0..600_usize,
    ) {
        let text = clean(&raw);
        let mut len = 0;
        for line in text.split_inclusive('\n').rev().take(lines) {
            if len + line.len() > max_bytes {
                len = if len == 0 { max_bytes } else { len };
                break;
            }
            len += line.len();
        }
        let expected = &text[text.ceil_char_boundary(text.len() - len)..];
        prop_assert_eq!(tail(&raw[..], lines, max_bytes).output, expected);
    }

    #[test]
    fn fitted_plain_text_is_the_log_around_what_is_omitted(
        raw in output(&[TEXT], 900),
        max_bytes in 0..900_usize,
        failed: bool,
    ) {
        let text = fresh_after(&raw[..], START, max_bytes, failed);
        prop_assume!(!text.output.contains("[repeated"));
        match text.omitted {
            None => prop_assert_eq!(text.output.as_bytes(), &raw[..]),
            Some(omitted) => {
                let start = &raw[..omitted.start.offset() as usize];
                let end = &raw[omitted.end.offset() as usize..];
                let rest = text.output.as_bytes().strip_prefix(start);
                let marker = rest.and_then(|rest| rest.strip_suffix(end)).unwrap().trim_ascii();
                prop_assert!(matches!(marker, [] | [b'[', .., b']']));
            }
        }
    }

    #[test]
    fn every_read_keeps_its_bounds(
        raw in wild(),
        max_bytes in prop_oneof![0..50_usize, 350..1500_usize],
        from in 0..300_u64,
        gap in (0..2000_u64, 0..2000_u64),
        is_final: bool,
        failed: bool,
    ) {
        let end = raw.len() as u64;
        let gap = gap.0.min(gap.1).min(end)..gap.1.min(end);
        let log = Log { gap: gap.clone(), is_final, ..Log::running(&raw) };
        let from = Cursor::new(from);
        let new = fresh_after(&log, from, max_bytes, failed);
        prop_assert!(telling_line(&log).is_none_or(|line| line.len() <= 200));
        prop_assert!(!new.more && (!is_final || new.cursor == log.cursor()));
        let mut texts = vec![new, tail(&log, 7, max_bytes)];
        texts.extend(pages(|from| page(&log, from, max_bytes)));
        let pattern = pattern("ab b");
        texts.extend(pages(|from| grep(&log, &pattern, 1, from, max_bytes, &never)));
        for text in texts {
            prop_assert!(text.output.len() <= max_bytes, "{:?}", text);
            prop_assert!(text.from <= text.cursor && text.cursor.offset() <= log.end());
            let dropped = text.cursor.offset().min(gap.end);
            prop_assert_eq!(text.skipped, dropped.saturating_sub(text.from.offset().max(gap.start)));
            if let Some(omitted) = text.omitted {
                prop_assert!(text.from <= omitted.start && omitted.end <= text.cursor);
            }
        }
    }

    #[test]
    fn grep_finds_what_a_search_of_each_line_finds(
        raw in lined(),
        source in select(PATTERNS),
        context in 0..3_usize,
        longest_read in 1..400_usize,
    ) {
        let (log, pattern) = (Log { longest_read, ..Log::ended(&raw) }, pattern(source));
        let matches = reference(&raw, source);
        let text = clean(&raw);
        let expected: String = (1_usize..).zip(text.lines()).filter_map(|(number, line)| {
            let distance = matches.iter().map(|(at, _)| number.abs_diff(*at)).min()?;
            let mark = if distance == 0 { ':' } else { '-' };
            (distance <= context).then(|| format!("{number}{mark} {line}\n"))
        }).collect();
        let whole = grep(&log, &pattern, context, START, usize::MAX, &never).output;
        let whole: String = whole.split_inclusive('\n').filter(|line| *line != "--\n").collect();
        prop_assert_eq!(whole, expected);

        let paged = joined(&pages(|from| grep(&log, &pattern, context, from, 30, &never)));
        let numbers = paged.lines().filter_map(|line| line.split_once(':')?.0.parse().ok());
        let expected: Vec<_> = matches.iter().map(|(number, _)| *number).collect();
        prop_assert_eq!(numbers.collect::<Vec<usize>>(), expected);
    }

    #[test]
    fn a_display_searched_in_blocks_gives_what_it_gives_byte_by_byte(
        raw in output(&[TEXT, TEXT, INVISIBLE, ROW_STARTS, ROW_STARTS, &[b"\xff", b"\xe2\x82", b"\x1b[A"]], 300),
        source in select(PATTERNS),
        context in 0..3_usize,
    ) {
        let found = |longest_read| {
            let log = Log { longest_read, ..Log::ended(&raw) };
            let newest = Matcher::new(pattern(source), &log, START).advance(&log, &never);
            (grep(&log, &pattern(source), context, START, usize::MAX, &never), newest)
        };
        prop_assert_eq!(found(usize::MAX), found(1));
    }

    #[test]
    fn a_matcher_finds_the_newest_line_however_it_arrives(
        raw in lined(),
        source in select(PATTERNS),
        step in 1..400_usize,
    ) {
        let mut log = Log::running("");
        let mut matcher = Matcher::new(pattern(source), &log, START);
        let mut newest = None;
        for chunk in raw.chunks(step) {
            log.write(chunk);
            newest = matcher.advance(&log, &never).or(newest);
            prop_assert_eq!(matcher.position(), log.cursor());
        }
        log.is_final = true;
        newest = matcher.advance(&log, &never).or(newest);
        prop_assert_eq!(newest, reference(&raw, source).pop().map(|(_, line)| line));
    }

    #[test]
    fn any_echo_of_any_send_is_survived(raw in wild(), sent in "[ab é\n\x03]{0,40}", at in 0..99_u64) {
        let log = Log::ended(&raw);
        let mut matcher = Matcher::after_send(pattern("b"), &log, Cursor::new(at), &sent);
        prop_assert!(matcher.advance(&log, &never).is_none_or(|line| line.contains('b')));
        prop_assert_eq!(matcher.position(), log.cursor());
    }
}
