//! The file calls of Windows.
//!
//! Files get the access list of their directory, which in a user's profile admits no other user.
//! `std` opens them so that others may read, write, rename and delete them meanwhile.

use std::fs::{self, DirEntry, File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

const ERROR_SHARING_VIOLATION: i32 = 32;
const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
/// How long a virus scanner, an indexer or a reader may keep a file from being replaced.
const REPLACE_PATIENCE: Duration = Duration::from_secs(1);

/// Reads and writes at an offset, which let threads share a file.
pub(crate) trait AtOffset {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl AtOffset for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.seek_read(bytes, offset)
    }

    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.read_at(&mut bytes[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => done += count,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}

pub(crate) fn make_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub(crate) fn private(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

/// A name that only waits for its file to be closed is not counted.
pub(crate) fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(winapi_util::file::information(file)?.number_of_links() == 0)
}

/// What an administrator writes in a home gets that home's access list, so its user can read it.
pub(crate) fn is_foreign(_: &Path) -> bool {
    false
}

/// Only trying tells what an access list allows.
pub(crate) fn check_writable(dir: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    options.open(dir.join(format!("trial-{}", std::process::id()))).map(drop)
}

/// A directory's own figures for a file lag while that file is open.
pub(crate) fn metadata(entry: &DirEntry) -> io::Result<Metadata> {
    fs::symlink_metadata(entry.path())
}

pub(crate) fn replace(new: &Path, old: &Path) -> io::Result<()> {
    let is_in_use = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied
            || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
    };
    let began = Instant::now();
    loop {
        match fs::rename(new, old) {
            Err(error) if is_in_use(&error) && began.elapsed() < REPLACE_PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}
