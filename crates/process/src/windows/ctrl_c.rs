//! Whether another process is set to ignore Ctrl+C.
//!
//! Windows reports such a Ctrl+C as sent, and has no call that tells the setting. It is the lowest
//! bit of `ConsoleFlags` in the process's parameters, which are read here as a debugger would.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null_mut, without_provenance};

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::*;

use super::{check, owned};

const WORD: usize = size_of::<usize>();
/// Where a process's environment block points to its parameters.
const PARAMETERS_OFFSET: usize = 4 * WORD;
/// In the parameters, `ConsoleFlags` follows four 32-bit numbers and the console's handle.
const CONSOLE_FLAGS_OFFSET: usize = 16 + WORD;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn ReadProcessMemory(
        process: HANDLE,
        address: *const c_void,
        buffer: *mut c_void,
        size: usize,
        read: *mut usize,
    ) -> i32;
}

/// `None` if the process may not be read.
pub(super) fn ignores_ctrl_c(pid: u32) -> Option<bool> {
    let access = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ;
    // SAFETY: this takes no pointer, and the handle is new.
    let process = unsafe { owned(OpenProcess(access, 0, pid)) }.ok()?;
    // A `PROCESS_BASIC_INFORMATION`, whose second word is the address of the environment block.
    let mut basics = [0_usize; 6];
    let (class, size) = (ProcessBasicInformation, size_of_val(&basics) as u32);
    // SAFETY: the buffer is aligned, and has the size that is given.
    let status = unsafe {
        let buffer = basics.as_mut_ptr().cast();
        NtQueryInformationProcess(process.as_raw_handle(), class, buffer, size, null_mut())
    };
    let block = (status >= 0).then_some(basics[1])?;
    let parameters = word_at(&process, block.checked_add(PARAMETERS_OFFSET)?)?;
    Some(word_at(&process, parameters.checked_add(CONSOLE_FLAGS_OFFSET)?)? & 1 == 1)
}

fn word_at(process: &OwnedHandle, address: usize) -> Option<usize> {
    let (mut word, address) = (0_usize, without_provenance(address));
    // SAFETY: the buffer has the size that is given, and Windows checks the other process's address.
    let outcome = unsafe {
        let buffer = (&raw mut word).cast();
        ReadProcessMemory(process.as_raw_handle(), address, buffer, WORD, null_mut())
    };
    check(outcome).ok().map(|()| word)
}
