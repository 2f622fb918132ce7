//! The screen of a terminal job, and the keys that are sent to it.

mod clusters;
mod emulator;
mod flood;
mod grid;
mod key;
mod paste;
mod query;
mod repaint;
mod screen;
mod sequence;
mod settings;
mod size;
mod style;
mod utf8;

pub use emulator::Emulator;
pub use key::{Key, PipeKey};
pub use paste::encode_text;
pub use screen::{Highlight, Screen};
pub use settings::Modes;
pub use size::Size;
