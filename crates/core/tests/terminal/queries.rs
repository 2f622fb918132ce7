//! What a program hears when it asks its terminal.

use crate::showing;

fn answers(output: &str) -> String {
    String::from_utf8(showing(80, 24, output).take_answers()).unwrap()
}

#[test]
fn queries_get_the_answers_of_an_xterm() {
    for (query, answer) in [
        ("\x1b[c", "\x1b[?62;22c"),
        ("\x1b[>0c", "\x1b[>1;10;0c"),
        ("\x1b[5n", "\x1b[0n"),
        ("\x1b[18t", "\x1b[8;24;80t"),
        ("\x1b[?2004$p\x1b[?2004h\x1b[?2004$p", "\x1b[?2004;2$y\x1b[?2004;1$y"),
        ("\x1b[?1002;1006h\x1b[?1006$p", "\x1b[?1006;1$y"),
        ("\x1b[?2026$p", "\x1b[?2026;0$y"),
        ("\x1b]11;?\x07", "\x1b]11;rgb:0000/0000/0000\x07"),
        ("\x1b]10;?\x1b\\", "\x1b]10;rgb:e5e5/e5e5/e5e5\x1b\\"),
        ("\x1b]4;208;?\x07", "\x1b]4;208;rgb:ffff/8787/0000\x07"),
    ] {
        assert_eq!(answers(query), answer);
    }
}

#[test]
fn the_cursor_is_reported_where_it_was_when_asked() {
    assert_eq!(
        answers("ab\x1b[6n\r\n漢\x1b[6n\x1b[999;999Hx\x1b[6n"),
        "\x1b[1;3R\x1b[2;3R\x1b[24;80R"
    );
    assert_eq!(answers("\x1b[5;9r\x1b[?6h\x1b[2;2H\x1b[6n"), "\x1b[2;2R");
}

#[test]
fn output_cannot_type_its_own_text_through_the_title_or_the_clipboard() {
    assert_eq!(answers("\x1b]2;words\x07\x1b[21t\x1b]52;c;?\x07\x1bP$qwords\x1b\\"), "");
}

#[test]
fn an_echoed_answer_is_not_answered_again() {
    let first = answers("\x1b[c\x1b[>c\x1b[=c\x1b[>q\x1b[5n\x1b[6n\x1b[14t\x1b[18t\x1b]11;?\x07");
    assert_eq!(answers(&first), "");
}

#[test]
fn answers_that_nobody_takes_are_bounded_and_whole() {
    assert_eq!(answers(&"\x1b[6n".repeat(5000)), "\x1b[1;1R".repeat(4096 / 6));
}
