//! The Windows back end, with real processes.
#![cfg(windows)]

mod ending;
mod links;
mod puppet;
mod running;
mod starting;
