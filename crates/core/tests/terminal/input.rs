//! The bytes that keys and text send.

use jobwarden_core::ErrorKind;
use jobwarden_core::terminal::{Key, Modes, PipeKey, encode_text};

use crate::showing;

fn key(name: &str) -> Key {
    name.parse().unwrap()
}

#[test]
fn keys_send_what_xterm_sends_and_survive_being_shown_or_stored() {
    for (name, sent) in [
        ("enter", "\r"),
        ("Return", "\r"),
        ("ESC", "\x1b"),
        ("Backspace", "\x7f"),
        ("Space", " "),
        ("Up", "\x1b[A"),
        ("End", "\x1b[F"),
        ("PageDown", "\x1b[6~"),
        ("f1", "\x1bOP"),
        ("F12", "\x1b[24~"),
        ("G", "G"),
        ("+", "+"),
        ("é", "é"),
        ("Ctrl+C", "\x03"),
        ("C-c", "\x03"),
        ("Ctrl+\\", "\x1c"),
        ("Ctrl+Space", "\0"),
        ("M-x", "\x1bx"),
        ("ALT+X", "\x1bx"),
        ("Alt++", "\x1b+"),
        ("Alt+Shift+x", "\x1bX"),
        ("C-M-a", "\x1b\x01"),
        ("Shift+Tab", "\x1b[Z"),
        ("Ctrl+Left", "\x1b[1;5D"),
        ("Shift+F2", "\x1b[1;2Q"),
        ("Ctrl+Alt+Delete", "\x1b[3;7~"),
    ] {
        let parsed = key(name);
        assert_eq!(parsed.for_terminal(Modes::default()), sent.as_bytes(), "{name}");
        assert_eq!(key(&parsed.to_string()), parsed);
        let config = bincode::config::standard();
        let stored = bincode::serde::encode_to_vec(&parsed, config).unwrap();
        assert_eq!(bincode::serde::decode_from_slice::<Key, _>(&stored, config).unwrap().0, parsed);
    }
}

#[test]
fn cursor_keys_follow_the_mode_that_the_program_set() {
    let modes = showing(9, 2, "\x1b[?1h").modes();
    assert_eq!(key("Up").for_terminal(modes), b"\x1bOA");
    assert_eq!(key("Shift+Up").for_terminal(modes), b"\x1b[1;2A");
}

#[test]
fn a_pipe_has_a_newline_an_interrupt_and_an_end() {
    assert_eq!(key("Enter").for_pipe(), PipeKey::Bytes(b"\n".into()));
    assert_eq!(key("ctrl+c").for_pipe(), PipeKey::Interrupt);
    assert_eq!(key("C-d").for_pipe(), PipeKey::Eof);
    assert_eq!(key("Tab").for_pipe(), PipeKey::Bytes(b"\t".into()));
}

#[test]
fn an_impossible_key_is_refused_briefly_with_the_way_out() {
    let long = "Ctrl+".repeat(1000);
    for (name, way_out) in [
        ("", "PageDown"),
        ("F13", "F1 to F12"),
        ("Ctrl+", "one character"),
        (&long, "as text"),
        ("Ctrl+é", "a letter"),
        ("Shift+1", "that character itself"),
    ] {
        let error = name.parse::<Key>().unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidArgument);
        assert!(error.message.contains(way_out) && error.message.len() < 400, "{error}");
    }
}

#[test]
fn only_several_lines_go_as_a_paste_and_only_when_the_program_asked() {
    let pasting = showing(9, 2, "\x1b[?2004h").modes();
    assert_eq!(encode_text(b"a\nb\n", Modes::default()), b"a\nb\n");
    assert_eq!(encode_text(b"a\n", pasting), b"a\n");
    assert_eq!(encode_text(b"a\nb", pasting), b"\x1b[200~a\nb\x1b[201~");
    assert_eq!(encode_text(b"a\nb\n", pasting), b"\x1b[200~a\nb\x1b[201~\n");
    assert_eq!(encode_text(b"a\r\nb\r\n", pasting), b"\x1b[200~a\r\nb\x1b[201~\r");
}

#[test]
fn text_cannot_end_its_paste_early() {
    let pasting = showing(9, 2, "\x1b[?2004h").modes();
    assert_eq!(encode_text(b"a\x1b[20\x1b[201~1~\nb", pasting), b"\x1b[200~a\nb\x1b[201~");
}
