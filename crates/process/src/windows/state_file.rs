//! Where a job's shell writes its last state.
//!
//! No pipe can lie in a directory, so this is a file that Windows keeps in memory if it can, and
//! deletes when it is closed, even by the host's death. A writer must share its deletion.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::task::Context;

use jobwarden_core::Stream;
use jobwarden_core::shell::MAX_CAPTURE_BYTES;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_DELETE_ON_CLOSE,
};

use crate::{Output, Sink};

pub(super) struct StateFile(File);

impl StateFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.attributes(FILE_ATTRIBUTE_TEMPORARY).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        options.read(true).write(true).create_new(true).open(path).map(Self)
    }
}

impl Output for StateFile {
    /// A file never holds its writer up, so it is read once, at the end.
    fn poll(&mut self, _: &mut dyn Sink, _: &mut Context<'_>) {}

    fn catch_up(&mut self, _: &mut dyn Sink) {}

    fn drain(&mut self, sink: &mut dyn Sink) {
        let mut bytes = Vec::new();
        if let Ok(1..) = (&self.0).take(MAX_CAPTURE_BYTES as u64 + 1).read_to_end(&mut bytes) {
            sink.accept(Stream::Stdout, bytes);
        }
    }
}
