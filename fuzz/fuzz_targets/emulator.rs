//! Any output, cut anywhere and with any resizes between, leaves a screen of the terminal's size.
#![no_main]

use jobwarden_core::terminal::{Emulator, Size};

/// Perhaps a new size, and some output.
type Turn<'a> = (Option<(u8, u8)>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|turns: Vec<Turn<'_>>| {
    let mut terminal = Emulator::new(Size::new(20, 6).unwrap());
    for (size, mut bytes) in turns {
        if let Some((cols, rows)) = size {
            terminal.resize(Size::new(u64::from(cols % 40) + 1, u64::from(rows % 12) + 1).unwrap());
        }
        while !bytes.is_empty() {
            let drawn = terminal.feed(bytes);
            assert!(drawn > 0);
            bytes = &bytes[drawn..];
        }
        terminal.take_answers();
    }
    let screen = terminal.screen();
    assert!(screen.text.lines().count() <= usize::from(screen.size.rows()));
    terminal.shows_prompt();
    terminal.repaint();
});
