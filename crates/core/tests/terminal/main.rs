//! The emulator, keys and pastes, through their public interface.

mod input;
mod properties;
mod queries;
mod relative_moves;
mod screen;

use jobwarden_core::terminal::{Emulator, Size};

fn size(cols: u64, rows: u64) -> Size {
    Size::new(cols, rows).unwrap()
}

fn feed(emulator: &mut Emulator, output: impl AsRef<[u8]>) {
    let mut rest = output.as_ref();
    while !rest.is_empty() {
        let taken = emulator.feed(rest);
        assert!(taken > 0);
        rest = &rest[taken..];
    }
}

fn showing(cols: u64, rows: u64, output: impl AsRef<[u8]>) -> Emulator {
    let mut emulator = Emulator::new(size(cols, rows));
    feed(&mut emulator, output);
    emulator
}
