//! What the screen shows.

use jobwarden_core::ErrorKind;
use jobwarden_core::terminal::{Emulator, Size};

use crate::{feed, showing, size};

fn highlights(emulator: &Emulator) -> Vec<String> {
    emulator.screen().highlighted.iter().map(|run| format!("{}: {}", run.row, run.text)).collect()
}

#[test]
fn a_side_is_from_1_to_500_also_when_deserialized() {
    assert_eq!(Size::new(0, 1).unwrap_err().kind, ErrorKind::InvalidArgument);
    assert_eq!(Size::new(1, 501).unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(Size::new(65536 + 80, 1).unwrap_err().kind, ErrorKind::Limit);

    let config = bincode::config::standard();
    let decode = |bytes: Vec<u8>| bincode::serde::decode_from_slice::<Size, _>(&bytes, config);
    let encoded = bincode::serde::encode_to_vec(size(500, 1), config).unwrap();
    assert_eq!(decode(encoded).unwrap().0, size(500, 1));
    assert!(decode(bincode::serde::encode_to_vec((0u16, 1u16), config).unwrap()).is_err());
}

#[test]
fn a_wide_character_takes_two_cells_and_shows_once() {
    let screen = showing(5, 3, "漢字漢x").screen();
    assert_eq!((&*screen.text, screen.cursor), ("漢字\n漢x", Some((2, 4))));
}

#[test]
fn a_combining_mark_shares_the_cell_of_its_base() {
    let mut emulator = showing(4, 2, "e\u{301}か\u{3099}a\u{323}\u{302}");
    assert_eq!(emulator.screen().text, "e\u{301}か\u{3099}a\u{323}\u{302}");
    feed(&mut emulator, "\x1b[4GZ\rY");
    assert_eq!(emulator.screen().text, "Yか\u{3099}Z");
}

#[test]
fn endless_marks_and_strings_leave_a_small_screen_that_still_works() {
    let marks = "\u{301}".repeat(50_000);
    let text =
        showing(9, 2, format!("e{marks}\x1b]0;{marks}\x07\x1bP{marks}\x1b\\!")).screen().text;
    assert_eq!(text, format!("e{}!", "\u{301}".repeat(15)));
}

#[test]
fn line_drawing_shows_as_unicode() {
    assert_eq!(showing(9, 2, "\x1b(0lqk\x1b(Bq\x1b)0\x0ex\x0fx").screen().text, "┌─┐q│x");
}

#[test]
fn binary_output_is_replaced_and_swallows_nothing() {
    assert_eq!(showing(9, 2, b"a\xff\xc2\x90b\xe6\xbcc").screen().text, "a\u{fffd}b\u{fffd}c");
}

#[test]
fn a_synchronized_update_that_never_ends_does_not_freeze_the_screen() {
    assert_eq!(showing(9, 2, "\x1b[?2026hshown").screen().text, "shown");
}

#[test]
fn the_alternate_screen_is_full_screen_and_gives_the_primary_one_back() {
    for mode in [47, 1047, 1049] {
        let mut emulator = showing(9, 3, format!("$ vim\r\n\x1b[?{mode}h\x1b[H~"));
        assert!(emulator.is_full_screen());
        assert_eq!(emulator.screen().text, "~");
        feed(&mut emulator, format!("\x1b[?{mode}l"));
        assert!(!emulator.is_full_screen());
        assert_eq!(emulator.screen().text, "$ vim");
    }
}

#[test]
fn top_is_full_screen_while_it_runs_but_a_cleared_shell_or_a_spinner_is_not() {
    let top = "\x1b[?1h\x1b=\x1b[?25l\x1b[H\x1b[2Jtop - 10:00\r\nTasks: 3";
    assert!(showing(20, 4, top).is_full_screen());
    assert!(!showing(20, 4, format!("{top}\x1b[?1l\x1b>\x1b[?25h")).is_full_screen());
    assert!(!showing(20, 4, format!("{top}\r\nKilled\r\n$ ls\r\n")).is_full_screen());
    assert!(!showing(20, 4, "\x1b[?1h\x1b[H\x1b[2J% ").is_full_screen());
    assert!(!showing(20, 4, "\x1b[?25l\x1b[H\x1b[2Jbuilding").is_full_screen());
}

#[test]
fn a_prompt_is_an_unfinished_line_a_hidden_cursor_or_the_alternate_screen() {
    for output in ["Go? ", "12345678", "pick\r\n\x1b[?25l", "\x1b[?1049h"] {
        assert!(showing(8, 3, output).shows_prompt(), "{output:?}");
    }
    for output in ["", "ready\r\n", "50%\r", "   "] {
        assert!(!showing(8, 3, output).shows_prompt(), "{output:?}");
    }
}

#[test]
fn the_selected_row_of_a_menu_is_highlighted() {
    let menu = showing(20, 5, " one\r\n\x1b[7m two \x1b[1mx \x1b[m\r\n three \x1b[41mOK\x1b[m");
    assert_eq!(highlights(&menu), ["2: two x", "3: OK"]);
}

#[test]
fn a_selection_in_a_coloured_dialog_is_highlighted_and_the_dialog_is_not() {
    let dialog = "\x1b[44m\x1b[2JTitle\x1b[47m\x1b[3;3H+-----+\x1b[4;3H| one |\
        \x1b[5;3H| \x1b[44mtwo\x1b[47m |\x1b[6;3H+-----+";
    assert_eq!(highlights(&showing(20, 8, dialog)), ["5: two"]);
}

#[test]
fn highlights_are_bounded() {
    assert_eq!(highlights(&showing(80, 24, "\x1b[7mx\x1b[my".repeat(900))).len(), 64);
}

#[test]
fn a_resize_rewraps_lines() {
    let mut emulator = showing(20, 4, "abcdefghijkl");
    emulator.resize(size(4, 4));
    feed(&mut emulator, "m");
    assert_eq!(emulator.screen().text, "abcd\nefgh\nijkl\nm");
}

#[test]
fn an_ordinary_chunk_goes_in_one_call_and_shows_its_last_lines() {
    let lines: String = (1..=10_000).map(|n| format!("{n}\r\n")).collect();
    let mut emulator = Emulator::new(Size::default());
    assert_eq!(emulator.feed(lines.as_bytes()), lines.len());
    let last: Vec<_> = (9962..=10_000).map(|n| n.to_string()).collect();
    assert_eq!(emulator.screen().text, last.join("\n"));
}

#[test]
fn costly_output_is_taken_a_little_at_a_time() {
    for costly in
        ["\x1b[2J", "\x1bc", "\x1b#8", "\x1b[999S", "\x1b[?47h\x1b[?47l", "\x1b[4hx\x1b[65535b"]
    {
        let taken = Emulator::new(size(500, 500)).feed(costly.repeat(10_000).as_bytes());
        assert!((1..200).contains(&taken), "{costly:?}: {taken}");
    }
}

#[test]
fn further_output_lands_the_same_after_a_repaint() {
    let mut original =
        showing(10, 5, "$ less\r\n\x1b[?1049h\x1b[2;4r\x1b[4H\x1b[7m0123456789\x1b(0");
    let mut copy = showing(10, 5, original.repaint());
    for output in ["qq\r\nx", "\x1b[?1049l"] {
        feed(&mut original, output);
        feed(&mut copy, output);
        assert_eq!(copy.screen(), original.screen());
    }
}

#[test]
fn an_emulator_can_move_between_threads() {
    let emulator = showing(9, 2, "moved");
    assert_eq!(std::thread::spawn(move || emulator.screen().text).join().unwrap(), "moved");
}
