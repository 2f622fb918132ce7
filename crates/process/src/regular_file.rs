//! Reads a file at a path that a caller has named, where anything may be.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The first `most` bytes of a regular file. Anything else is refused without waiting for it, as
/// `IsADirectory` or as `InvalidInput`.
pub fn read_regular_file(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    // Windows takes a named pipe for a regular file, and a name such as `NUL` for a device.
    if cfg!(windows) && std::path::absolute(path)?.to_string_lossy().starts_with(r"\\.\") {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // Merely opening a device can have an effect.
    check(&path.metadata()?)?;
    let mut options = File::options();
    // A named pipe may have taken the file's place since.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = options.read(true).open(path)?;
    check(&file.metadata()?)?;
    let mut bytes = Vec::new();
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A directory's path without links or dots, and on Windows in its true case. `None` if there is
/// none that every program takes, as for a network share on Windows.
pub fn real_directory(directory: &Path) -> Option<PathBuf> {
    let real = directory.canonicalize().ok()?;
    #[cfg(windows)]
    let real = Some(crate::windows::command::plain(&real)).filter(|it| *it != real)?.to_owned();
    Some(real)
}

fn check(file: &std::fs::Metadata) -> io::Result<()> {
    if file.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if file.is_file() {
        Ok(())
    } else {
        Err(io::ErrorKind::InvalidInput.into())
    }
}
