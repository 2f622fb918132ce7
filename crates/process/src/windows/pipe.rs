//! Makes named pipes that only this user can open. An anonymous pipe cannot be overlapped.

use std::fs::OpenOptions;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::Pipes::*;

use super::security::OwnerOnly;
use super::transfer::{PipeReader, PipeWriter};
use super::{owned, wide};

pub(super) const NAME_PREFIX: &str = r"\\.\pipe\jobwarden-";
const BUFFER_BYTES: u32 = 64 << 10;

/// A name that nobody can guess, and so take first.
pub(super) fn new_name() -> String {
    format!("{NAME_PREFIX}{}", uuid::Uuid::now_v7().simple())
}

/// An overlapped instance of a pipe, for clients on this machine.
pub(super) fn create(name: &str, mode: u32, most_instances: u32) -> io::Result<OwnedHandle> {
    let (name, access) = (wide(name), OwnerOnly::new()?);
    let (mode, kind) = (mode | FILE_FLAG_OVERLAPPED, PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS);
    let (size, attributes) = (BUFFER_BYTES, access.attributes());
    // SAFETY: the name and the attributes outlive the call, and the handle is new.
    unsafe {
        owned(CreateNamedPipeW(
            name.as_ptr(),
            mode,
            kind,
            most_instances,
            size,
            size,
            0,
            &attributes,
        ))
    }
}

/// A pipe from a child: this process's end, and the child's.
pub(super) fn from_child() -> io::Result<(PipeReader, OwnedHandle)> {
    let (ours, theirs) = pair(PIPE_ACCESS_INBOUND, GENERIC_WRITE | FILE_READ_ATTRIBUTES)?;
    Ok((PipeReader::new(ours)?, theirs))
}

/// A pipe to a child: this process's end, and the child's.
pub(super) fn to_child() -> io::Result<(PipeWriter, OwnedHandle)> {
    let (ours, theirs) = pair(PIPE_ACCESS_OUTBOUND, GENERIC_READ | FILE_WRITE_ATTRIBUTES)?;
    Ok((PipeWriter::new(ours)?, theirs))
}

/// The child's end is not overlapped, as programs expect, and lets them ask and set its mode.
fn pair(direction: u32, access: u32) -> io::Result<(Arc<OwnedHandle>, OwnedHandle)> {
    let name = new_name();
    let ours = create(&name, direction | FILE_FLAG_FIRST_PIPE_INSTANCE, 1)?;
    Ok((Arc::new(ours), OpenOptions::new().access_mode(access).open(name)?.into()))
}

/// A stdin that is at its end. It is not writable, or Git Bash would take it for `/dev/stderr`.
pub(super) fn no_input() -> io::Result<OwnedHandle> {
    Ok(OpenOptions::new().read(true).open(r"\\.\NUL")?.into())
}
