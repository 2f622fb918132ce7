//! Windows 10 1809 and later.
//!
//! A job is a job object that ends its processes when its last handle closes, so there is no
//! scanner and no watchdog. `docs/windows.md` says how this differs from Unix.

mod arguments;
pub(crate) mod carrier;
pub(crate) mod command;
mod console;
mod ctrl_c;
pub(crate) mod detach;
mod event;
mod input;
mod inspector;
mod interrupt;
mod job;
mod output;
mod pipe;
mod platform;
mod ports;
mod process;
pub(crate) mod program;
mod security;
mod shell;
pub(crate) mod socket;
mod spawn;
mod state_file;
mod transfer;
mod tree;
mod variables;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, FromRawHandle, OwnedHandle};
use std::path::PathBuf;

pub use platform::native;
pub use shell::usual_shell;
pub use variables::user_variables;
use windows_sys::Win32::Foundation::*;

/// Whether the machine or this process has run out of handles, memory or quota.
pub fn is_exhaustion(error: &io::Error) -> bool {
    let codes = [
        ERROR_TOO_MANY_OPEN_FILES,
        ERROR_NOT_ENOUGH_MEMORY,
        ERROR_OUTOFMEMORY,
        ERROR_NO_SYSTEM_RESOURCES,
        ERROR_COMMITMENT_LIMIT,
        ERROR_NOT_ENOUGH_QUOTA,
    ];
    codes.into_iter().any(|code| is_code(error, code))
}

/// Whether a process has this id and has not ended.
#[cfg(feature = "faults")]
pub fn is_running(pid: u32) -> bool {
    process::Process::open(pid).is_ok_and(|process| !process.has_ended())
}

/// A console has no background.
pub fn is_in_front(_terminal: impl AsHandle) -> Option<bool> {
    Some(true)
}

/// A job object keeps its orphans already.
pub fn adopt_orphans() {}

/// Windows has no such limit.
pub fn raise_open_file_limit() {}

/// Windows has none.
pub fn umask() -> Option<u32> {
    None
}

/// The user's local application data, which does not roam to other machines.
pub fn state_dir() -> Option<PathBuf> {
    let named = std::env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|dir| dir.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(r"AppData\Local")))
}

/// The directory of `cmd.exe` and the like, which no variable can redirect.
fn system_dir() -> PathBuf {
    use std::os::windows::ffi::OsStringExt;
    use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
    let mut path = [0; MAX_PATH as usize];
    // SAFETY: the buffer has the length that is given.
    let length = unsafe { GetSystemDirectoryW(path.as_mut_ptr(), MAX_PATH) };
    std::ffi::OsString::from_wide(path.get(..length as usize).unwrap_or_default()).into()
}

/// UTF-16, with a NUL at its end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// The outcome of a call that gives zero for a failure.
fn check(outcome: i32) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn is_code(error: &io::Error, code: WIN32_ERROR) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// The outcome of a call that gives a handle.
///
/// # Safety
///
/// Unless it stands for a failure, `handle` must be open and have no other owner.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Some work on a thread of its own, which needs no runtime.
fn on_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(format!("jobwarden-{name}")).spawn(work).map(drop)
}
