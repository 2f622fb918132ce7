//! Who a process runs as, and access for this user alone.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Threading::*;

use super::{check, owned, wide};

/// The integrity level of a process that is neither elevated nor sandboxed.
const USUAL_INTEGRITY: u32 = 0x2000;

/// What a process's token says.
#[derive(Debug)]
pub(super) struct Account {
    /// The user's security identifier, such as `S-1-5-21-…-1001`.
    pub user: String,
    /// Higher for an elevated process, and lower for a sandboxed one.
    pub integrity: u32,
}

impl Account {
    pub fn own() -> io::Result<Self> {
        // SAFETY: this takes nothing, and its handle needs no closing.
        Self::of_process(unsafe { GetCurrentProcess() })
    }

    pub fn of(pid: u32) -> io::Result<Self> {
        // SAFETY: this takes no pointer, and the handle is new.
        let process = unsafe { owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)) }?;
        Self::of_process(process.as_raw_handle())
    }

    fn of_process(process: HANDLE) -> io::Result<Self> {
        let mut token = null_mut();
        // SAFETY: the process's handle is open, and the token's is new.
        let token = unsafe {
            check(OpenProcessToken(process, TOKEN_QUERY, &mut token))?;
            owned(token)?
        };
        // A label is `S-1-16-LEVEL`.
        let label = identifier(&token, TokenIntegrityLevel)?;
        let level = label.rsplit('-').next().and_then(|level| level.parse().ok());
        let integrity = level.ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { user: identifier(&token, TokenUser)?, integrity })
    }
}

/// A token's user or label, as text. Both start with a `SID_AND_ATTRIBUTES`.
fn identifier(token: &OwnedHandle, class: TOKEN_INFORMATION_CLASS) -> io::Result<String> {
    // An identifier has 68 bytes at most.
    let (mut buffer, mut used, mut text) = ([0_u64; 32], 0, null_mut());
    let (size, buffer) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr());
    // SAFETY: the buffer is aligned and has that size, and the identifier lies in it. The text ends
    // with a NUL, and is ours to free.
    unsafe {
        check(GetTokenInformation(token.as_raw_handle(), class, buffer.cast(), size, &mut used))?;
        check(ConvertSidToStringSidW((*buffer.cast::<SID_AND_ATTRIBUTES>()).Sid, &mut text))?;
        let length = (0..).take_while(|at| *text.add(*at) != 0).count();
        let identifier = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        Ok(identifier)
    }
}

/// A security descriptor that admits this user and nobody else. A pipe's default lets everyone read.
pub(super) struct OwnerOnly(*mut c_void);

impl OwnerOnly {
    pub fn new() -> io::Result<Self> {
        let Account { user, integrity } = Account::own()?;
        let mut text = format!("D:P(A;;GA;;;{user})");
        if integrity > USUAL_INTEGRITY {
            // Without this label, the user's other programs could open the pipe and add instances.
            text += &format!("S:(ML;;NWNR;;;S-1-16-{integrity})");
        }
        let (text, mut made) = (wide(text), null_mut());
        // SAFETY: the text ends with a NUL, and the size may be null.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut made,
                null_mut(),
            )
        })?;
        Ok(Self(made))
    }

    /// They hold for as long as this lives.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }
}

impl Drop for OwnerOnly {
    fn drop(&mut self) {
        // SAFETY: the system allocated it for us.
        unsafe { LocalFree(self.0) };
    }
}
