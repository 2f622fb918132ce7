//! Opens, lists and removes files. What is absent is empty; any other failure is an error.

use std::fs::{self, DirEntry, File, OpenOptions};
use std::io;
use std::path::Path;

use jobwarden_core::{Error, ErrorKind};

use crate::platform;

/// Opens a file empty.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    open_with(path, OpenOptions::new().write(true).truncate(true))
}

/// Opens a file that other processes may be using, and keeps what it holds.
pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
    open_with(path, OpenOptions::new().write(true).truncate(false))
}

/// Opens or creates a private file, and its directory if that is new or was deleted.
pub(crate) fn open_with(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let options = platform::private(options).read(true).create(true);
    match (options.open(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            platform::make_private_dir(parent)?;
            options.open(path)
        }
        (opened, _) => opened,
    }
}

/// `None` if the path is not there, or the file ends before what was to be read.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound, UnexpectedEof};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | UnexpectedEof) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Every entry of a directory.
pub(crate) fn list(dir: &Path) -> io::Result<Vec<DirEntry>> {
    Ok(if_present(fs::read_dir(dir).and_then(Iterator::collect))?.unwrap_or_default())
}

/// False only if the path is known not to be there.
pub(crate) fn may_exist(path: &Path) -> bool {
    !matches!(if_present(path.metadata()), Ok(None))
}

/// Removes files in order, and says whether all are gone. It stops at one that stays.
pub(crate) fn remove_all(paths: &[impl AsRef<Path>]) -> bool {
    paths.iter().all(|path| if_present(fs::remove_file(path)).is_ok())
}

/// The error for a path that cannot be used.
pub(crate) fn fault(path: &Path, error: &io::Error) -> Error {
    ErrorKind::Storage.error(format!("{} cannot be used: {error}", path.display()))
}

/// Whether a write was refused for what the file or its file system is, which will not pass.
pub(crate) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}
