//! The file calls of Linux and macOS.

use std::fs::{DirBuilder, DirEntry, File, Metadata, OpenOptions};
use std::io;
/// Reads and writes at an offset, which let threads share a file: `read_at`, `read_exact_at` and
/// `write_all_at`.
pub(crate) use std::os::unix::fs::FileExt as AtOffset;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Makes a directory and its parents, for the owner alone.
pub(crate) fn make_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a file that these options create readable by its owner alone.
pub(crate) fn private(options: &mut OpenOptions) -> &mut OpenOptions {
    options.mode(0o600)
}

/// Whether an open file has lost its last name.
pub(crate) fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() == 0)
}

/// Whether a path is there, and belongs to another user than this process's.
pub(crate) fn is_foreign(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw())
}

/// Fails unless this process may make and remove files in a directory.
pub(crate) fn check_writable(dir: &Path) -> io::Result<()> {
    use rustix::fs::{Access, access};
    Ok(access(dir, Access::WRITE_OK | Access::EXEC_OK)?)
}

/// A listed file's size and times, as they are now.
pub(crate) fn metadata(entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

/// Puts one file in the place of another, in one step.
pub(crate) fn replace(new: &Path, old: &Path) -> io::Result<()> {
    std::fs::rename(new, old)
}
