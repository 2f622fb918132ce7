use jobwarden_core::text::{clean, fresh, grep, inert, page, tail};

use crate::log::{Log, START, never, pattern};

#[test]
fn a_line_comes_out_as_a_person_saw_it() {
    for (raw, seen) in [
        ("a\tb\r\nc\r\r\n", "a\tb\nc\n"),
        ("\x1b[1;31mred\x1b(B\x1b[m\n", "red\n"),
        ("\x1b]0;title\x07a\x1b]8;;file:x\x1b\\b\x1b]8;;\x1b\\", "ab"),
        ("\x1bP+q544e\x1b\\\x1b[?25l\x1b[>4;2m\x1b[2 q\x1b=x", "x"),
        ("10%\r20%\r100%\n", "100%\n"),
        ("hello\rJ\n", "Jello\n"),
        ("━━━ 1\r=== 2\r━é", "━é= 2"),
        ("working\r\x1b[Kok\n", "ok\n"),
        ("working\x1b[2K\x1b[1Gok\n", "ok\n"),
        ("working\r       \rok\n", "ok\n"),
        ("50%\r", "50%"),
        ("Name: x\x08 \x08", "Name: "),
        ("_\x08ab\x08b\x08\x08\x08c", "cb"),
        ("ac\x1b[D\x1b[@b", "abc"),
        ("abxc\x1b[2D\x1b[P", "abc"),
        ("abcd\x1b[2G\x1b[2X", "a  d"),
        ("abcd\x1b[2G\x1b[1K", "  cd"),
        ("a\x1b[3Cb", "a   b"),
        ("a\x1b7123\x1b8b", "ab23"),
        ("one\x1b[5;1Htwo", "one\ntwo"),
        ("\x1b]0;no end\nnext\x1b[3\nlast", "\nnext\nlast"),
        ("a\0b\x07\x7f\u{9b}°", "a␀b␇␡\u{fffd}°"),
    ] {
        assert_eq!(clean(raw.as_bytes()), seen, "{raw:?}");
    }
}

#[test]
fn bytes_that_are_not_text_are_replaced_and_said() {
    let text = fresh(&b"a\xffb\nafter\n"[..], START, 8000);
    assert_eq!((text.output.as_str(), text.lossy), ("a\u{fffd}b\nafter\n", true));
    assert!(!fresh("\x1b[1mé\u{fffd}\r\n".as_bytes(), START, 8000).lossy);
    assert_eq!(clean(b"cut \xe2\x82"), "cut \u{fffd}");
}

#[test]
fn half_a_character_or_escape_sequence_waits_for_the_rest() {
    for (first, second, seen) in
        [(&b"\xc3"[..], &b"\xa9\n"[..], "é\n"), (b"\x1b[3", b"1mred\x1b[0m\n", "red\n")]
    {
        let mut log = Log::running(first);
        for text in [fresh(&log, START, 8000), page(&log, START, 8000), tail(&log, 5, 8000)] {
            assert_eq!((text.output.as_str(), text.cursor, text.more), ("", START, false));
        }
        log.write(second);
        assert_eq!(fresh(&log, START, 8000).output, seen);
    }
}

#[test]
fn a_carriage_return_and_its_late_newline_make_one_line_end() {
    let mut log = Log::running("done\r");
    let first = fresh(&log, START, 8000);
    log.write("\nnext\r\n");
    assert_eq!(first.output + &fresh(&log, first.cursor, 8000).output, "done\nnext\n");
}

#[test]
fn an_escape_sequence_that_never_ends_does_not_hold_output_back() {
    let log = Log::running(format!("\x1b]{}", "x".repeat(5000)));
    assert_eq!(page(&log, START, 8000).output.len(), 5000);
}

#[test]
fn inert_text_is_one_line_that_cannot_act_on_a_terminal() {
    assert_eq!(inert("a\n\x1b[2J\t\u{9b}\u{202e}é"), r"a␊␛[2J␉\u{9b}\u{202e}é");
}

#[test]
fn marks_that_reorder_text_are_made_visible_in_every_read() {
    let lines = "‘plain’\n".repeat(200);
    let raw = format!("{lines}a\u{202e}b\u{2066}\u{61c}\u{2028}…\n{lines}");
    let (raw, seen) = (raw.as_bytes(), r"a\u{202e}b\u{2066}\u{61c}\u{2028}…");
    let found = grep(raw, &pattern("202e"), 0, START, 8000, &never);
    for text in [fresh(raw, START, 8000), page(raw, START, 8000), tail(raw, 300, 8000), found] {
        assert!(text.output.contains(seen) && text.lossy, "{}", text.output);
    }
}
