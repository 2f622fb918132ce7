//! One process. While its handle is open, no other process gets its pid.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Exit, Signal};
use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, ProcessCommandLineInformation,
};
use windows_sys::Win32::Foundation::{FILETIME, STATUS_CONTROL_C_EXIT, UNICODE_STRING};
use windows_sys::Win32::System::ProcessStatus::*;
use windows_sys::Win32::System::Threading::*;

use super::event::{Waitable, is_set_within};
use super::{check, owned};

/// The longest path or command line, in UTF-16 units.
pub(super) const MOST_UNITS: usize = 32_767;

#[derive(Debug, Clone)]
pub(super) struct Process {
    pub pid: u32,
    handle: Arc<OwnedHandle>,
}

impl Process {
    pub fn new(pid: u32, handle: OwnedHandle) -> Self {
        Self { pid, handle: Arc::new(handle) }
    }

    /// Opens it to be looked at and waited for.
    pub fn open(pid: u32) -> io::Result<Self> {
        let access = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
        // SAFETY: this takes no pointer, and the handle is new.
        Ok(Self::new(pid, unsafe { owned(OpenProcess(access, 0, pid)) }?))
    }

    pub fn raw(&self) -> RawHandle {
        self.handle.as_raw_handle()
    }

    pub fn end(&self) -> Waitable {
        Waitable::new(self.handle.clone())
    }

    pub fn has_ended(&self) -> bool {
        self.ends_within(Duration::ZERO)
    }

    /// This blocks.
    pub fn ends_within(&self, patience: Duration) -> bool {
        is_set_within(&self.handle, patience)
    }

    /// How it ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        let mut code = 0;
        // SAFETY: the handle is open, and the pointer is to a local.
        let is_known =
            self.has_ended() && unsafe { GetExitCodeProcess(self.raw(), &mut code) } != 0;
        is_known.then_some(match code as i32 {
            STATUS_CONTROL_C_EXIT => Exit::Signal(Signal::Int),
            code => Exit::Code(code),
        })
    }

    /// When it was created, in steps of 100 ns since 1601.
    pub fn born(&self) -> io::Result<u64> {
        let mut times = [FILETIME::default(); 4];
        let [created, ended, kernel, user] = &mut times;
        // SAFETY: the handle is open, and the pointers are to locals.
        check(unsafe { GetProcessTimes(self.raw(), created, ended, kernel, user) })?;
        Ok(u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime))
    }

    /// Its program.
    pub fn image(&self) -> Option<PathBuf> {
        let (mut path, mut length) = (vec![0; MOST_UNITS], MOST_UNITS as u32);
        // SAFETY: the buffer has the length that is given.
        check(unsafe { QueryFullProcessImageNameW(self.raw(), 0, path.as_mut_ptr(), &mut length) })
            .ok()?;
        Some(OsString::from_wide(&path[..length as usize]).into())
    }

    /// Its command line, or else its program.
    pub fn command_line(&self) -> String {
        let (mut buffer, mut used) = (vec![0_u64; MOST_UNITS / 4 + 8], 0);
        let (size, buffer) = (size_of_val(&*buffer) as u32, buffer.as_mut_ptr());
        let class = ProcessCommandLineInformation;
        // SAFETY: the buffer is aligned and has that size. A success leaves a header in it, which
        // points to the text behind it.
        unsafe {
            if NtQueryInformationProcess(self.raw(), class, buffer.cast(), size, &mut used) >= 0
                && let UNICODE_STRING { Length: bytes @ 1.., Buffer: text, .. } = *buffer.cast()
            {
                let units = std::slice::from_raw_parts(text, usize::from(bytes) / 2);
                return String::from_utf16_lossy(units);
            }
        }
        self.image().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The memory that it holds for itself. Its working set also counts shared libraries, and its
    /// commit charge also counts pages that were never touched, so this is the smaller of the two.
    pub fn memory_bytes(&self) -> u64 {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        // SAFETY: the structure has the size that is given.
        unsafe { K32GetProcessMemoryInfo(self.raw(), &mut counters, size) };
        counters.WorkingSetSize.min(counters.PagefileUsage) as u64
    }
}
