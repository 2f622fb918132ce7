//! The environment variables that Windows gives this user's programs at a login.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::sync::OnceLock;

use windows_sys::Win32::Security::{TOKEN_DUPLICATE, TOKEN_QUERY};
use windows_sys::Win32::System::Environment::{CreateEnvironmentBlock, DestroyEnvironmentBlock};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, owned};

/// Those of the system and of the user, whatever this process was started with. They are read once.
pub fn user_variables() -> &'static [(OsString, OsString)] {
    static VARIABLES: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();
    VARIABLES.get_or_init(|| {
        read().unwrap_or_else(|error| {
            tracing::warn!(%error, "the user's environment variables cannot be read");
            Vec::new()
        })
    })
}

fn read() -> io::Result<Vec<(OsString, OsString)>> {
    let (mut token, mut block) = (null_mut(), null_mut());
    // SAFETY: the token's handle is new. The block is texts that each end with a NUL, up to an empty
    // one, and is ours to free.
    let units = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY | TOKEN_DUPLICATE, &mut token))?;
        let token = owned(token)?;
        check(CreateEnvironmentBlock(&mut block, token.as_raw_handle(), 0))?;
        let (start, mut length) = (block.cast::<u16>(), 0);
        while *start.add(length) != 0 {
            length += (length..).take_while(|at| *start.add(*at) != 0).count() + 1;
        }
        let units = std::slice::from_raw_parts(start, length).to_vec();
        DestroyEnvironmentBlock(block);
        units
    };
    let variable = |text: &[u16]| {
        let sign = text.iter().position(|unit| *unit == u16::from(b'=')).filter(|at| *at > 0)?;
        Some((OsString::from_wide(&text[..sign]), OsString::from_wide(&text[sign + 1..])))
    };
    Ok(units.split(|unit| *unit == 0).filter_map(variable).collect())
}
