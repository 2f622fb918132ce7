//! What holds for any output.

use jobwarden_core::terminal::{Emulator, Size};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{feed, size};

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "\r", "\n", "\r\n", "\t", "\x08", "\x07", "\x0e", "\x0f", "\x18", "\x7f", "\u{9b}", "\u{90}",
    "\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b_", "\x1b\\", "\x1b7", "\x1b8", "\x1bM", "\x1bE",
    "\x1bH", "\x1bc", "\x1b=", "\x1b#8", "\x1b(0", "\x1b(B", "\x1b)0", "\x1b[!p", "\x1b[H",
    "\x1b[4h", "\x1b[4l", "\x1b[20h", "\x1b[6n", "\x1b[7m", "\x1b[m", "\x1b[44m", "\x1b[1;91m",
    "\x1b[48;5;200m", "\x1b[38:2::1:2:3m", "\x1b[?1h\x1b[?25l\x1b[H", "\x1b]11;?", "\x1b[?6$p",
    "\x1bP1$t2;3;1;@;@;I;0;2;@;BBBB\x1b\\", "漢", "字字字", "😀", "é", "e\u{301}", "\u{301}",
    "\u{200d}", "\u{fe0f}", "\u{202e}", "\u{10f000}", "\u{3f000}", "lqk", " ", "a long run of words",
];

fn token() -> impl Strategy<Value = Vec<u8>> {
    let number = || prop_oneof![8 => 0..9u32, 1 => select(&[22, 500, 65535, 4_000_000_000][..])];
    let command = select(&b"@ABCDEFGHIJKLMPSTWXZ`abcdefgmnrrrstu"[..]);
    let mode = select(&[1, 6, 7, 25, 47, 1000, 1006, 1047, 1048, 1049, 2004, 2026][..]);
    let line = select(
        &["one\r\n", "\n", "x\n", "\r\n", "\x1b[42mwide 漢字\x1b[K\r\n", "\x1b[0m\ta\u{301}\r\n"][..],
    );
    prop_oneof![
        10 => select(FRAGMENTS).prop_map(|text| text.into()),
        5 => (number(), number(), command)
            .prop_map(|(a, b, command)| format!("\x1b[{a};{b}{}", char::from(command)).into()),
        2 => (mode, select(&['h', 'l'][..])).prop_map(|(n, to)| format!("\x1b[?{n}{to}").into()),
        1 => vec(line, 0..30).prop_map(|lines| lines.concat().into()),
        1 => vec(any::<u8>(), 1..6),
    ]
}

fn output() -> impl Strategy<Value = Vec<u8>> {
    vec(token(), 0..60).prop_map(|tokens| tokens.concat())
}

fn sizes() -> impl Strategy<Value = Size> {
    (prop_oneof![1..5u64, 1..40u64], 1..9u64).prop_map(|(cols, rows)| size(cols, rows))
}

fn after(history: &[(Size, Vec<u8>)]) -> Emulator {
    let mut emulator = Emulator::new(history[0].0);
    for (size, output) in history {
        emulator.resize(*size);
        feed(&mut emulator, output);
    }
    emulator
}

proptest! {
    #[test]
    fn any_output_and_resizes_leave_a_screen_of_plain_text_within_its_size(
        history in vec((sizes(), output()), 1..6),
        last in sizes(),
    ) {
        let mut emulator = after(&history);
        emulator.resize(last);
        let screen = emulator.screen();
        prop_assert_eq!(screen.size, last);
        prop_assert!(screen.text.lines().count() <= last.rows().into());
        for line in screen.text.split('\n') {
            prop_assert!(!line.contains(char::is_control) && !line.ends_with(' '));
            let cells: usize = line.chars().filter_map(unicode_width::UnicodeWidthChar::width).sum();
            prop_assert!(cells <= last.cols().into());
        }
        if let Some((row, col)) = screen.cursor {
            prop_assert!((1..=last.rows()).contains(&row) && (1..=last.cols()).contains(&col));
        }
        for highlight in &screen.highlighted {
            let line = screen.text.lines().nth(usize::from(highlight.row) - 1);
            prop_assert!(line.is_some_and(|line| line.contains(&highlight.text)));
        }
    }

    // Single bytes never take the shortcut for floods, so this also checks that shortcut.
    #[test]
    fn any_cut_of_a_stream_gives_the_same_screen_and_answers(
        size in sizes(),
        output in output(),
        cut in 2..50usize,
    ) {
        let [whole, chunks, bytes] = [usize::MAX, cut, 1].map(|len| {
            let mut emulator = Emulator::new(size);
            output.chunks(len).for_each(|chunk| feed(&mut emulator, chunk));
            (emulator.screen(), emulator.take_answers(), String::from_utf8(emulator.repaint()))
        });
        prop_assert_eq!(&whole, &bytes);
        prop_assert_eq!(&chunks, &bytes);
    }

    #[test]
    fn a_repaint_gives_another_terminal_the_same_screen_and_asks_it_nothing(
        history in vec((sizes(), output()), 1..3),
    ) {
        let original = after(&history);
        let mut copy = Emulator::new(original.size());
        feed(&mut copy, original.repaint());
        prop_assert_eq!(copy.screen(), original.screen());
        prop_assert_eq!(copy.modes(), original.modes());
        prop_assert_eq!(String::from_utf8(copy.repaint()), String::from_utf8(original.repaint()));
        prop_assert_eq!(copy.take_answers(), b"");
        prop_assert!(!original.repaint().windows(2).any(|pair| matches!(pair, b"\x1b]" | b"\x1bP")));
    }
}
