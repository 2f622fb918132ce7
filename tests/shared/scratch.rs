//! Temporary directories whose path a job reports as the test knows it.

use tempfile::TempDir;

/// A new directory. On macOS the usual ones lie behind a symbolic link, which `pwd` resolves, and
/// their long path leaves little room for a socket's name.
pub fn tempdir() -> std::io::Result<TempDir> {
    if cfg!(target_os = "macos") {
        tempfile::tempdir_in("/private/tmp")
    } else {
        tempfile::tempdir()
    }
}
