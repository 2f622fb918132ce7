use jobwarden_core::terminal::{RelativeMoves, with_carriage_returns};
use jobwarden_core::text::clean;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{showing, size};

#[test]
fn the_lines_of_a_windows_console_keep_their_blank_lines_and_are_not_split() {
    for (drawn, lines) in [
        ("first\x1b[3;1Hthird", "first\n\nthird"),
        ("\x1b[2J\x1b[Hname\x1b[1;8Hsize\x1b[2;3Hnext", "name   size\n  next"),
        ("a\r\n10%\x1b[2;1H99%\x1b[2;4H!", "a\n99%!"),
    ] {
        let rewritten = RelativeMoves::new(size(20, 5)).rewrite(drawn.as_bytes());
        assert_eq!(clean(&rewritten), lines, "{drawn:?}");
    }
}

#[test]
fn every_line_end_is_one_carriage_return_for_a_windows_console() {
    assert_eq!(with_carriage_returns(b"y\n\na\r\nb\r"), b"y\r\ra\rb\r");
}

fn piece() -> impl Strategy<Value = String> {
    let others = ["\r\n", "\x1b[K", "\x1b[H", "\x1b[1m", "\x1b[2;4r", "\x1b[r", "\x1b]0;a", "\x07"];
    prop_oneof![
        "[a-c 漢]{1,9}",
        (0..7, 0..11).prop_map(|(row, col)| format!("\x1b[{row};{col}H")),
        prop::sample::select(others.to_vec()).prop_map(String::from),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn rewritten_output_draws_the_same_screen_however_it_is_cut(
        pieces in prop::collection::vec(piece(), 0..30),
        cut in 1..20_usize,
    ) {
        let (drawn, mut moves) = (pieces.concat() + "\x1b[mend", RelativeMoves::new(size(10, 5)));
        let parts = drawn.as_bytes().chunks(cut);
        let rewritten: Vec<u8> = parts.flat_map(|part| moves.rewrite(part)).collect();
        prop_assert_eq!(showing(10, 5, rewritten).screen(), showing(10, 5, drawn).screen());
    }
}
