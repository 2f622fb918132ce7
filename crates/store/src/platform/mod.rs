//! The file calls that differ between systems. No other module names one.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Whether this system's usual file system takes some different names for one file.
pub(crate) const CONFUSES_NAMES: bool = cfg!(any(windows, target_os = "macos"));
