//! The screen of a terminal job, and the keys that are sent to it.

mod clusters;
mod emulator;
mod flood;
mod grid;
mod key;
mod paste;
mod query;
mod relative_moves;
mod repaint;
mod screen;
mod sequence;
mod settings;
mod size;
mod style;
mod utf8;

pub use emulator::Emulator;
pub use key::{Key, PipeKey};
pub use paste::{encode_text, with_carriage_returns};
pub use relative_moves::RelativeMoves;
pub use screen::{Highlight, Screen};
pub use settings::Modes;
pub use size::Size;
