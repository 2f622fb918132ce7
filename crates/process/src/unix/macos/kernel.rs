//! The kernel's two ways of answering questions, `sysctl` and libproc, behind safe calls.

use std::ffi::{CStr, c_int};
use std::io;
use std::ptr::null_mut;

/// A record that the `libc` crate has no type for. Its readers give the offsets of the 64-bit ABI.
pub(super) struct Record<const BYTES: usize>(pub [u8; BYTES]);

impl<const BYTES: usize> Record<BYTES> {
    pub fn bytes<const AT: usize, const COUNT: usize>(&self) -> [u8; COUNT] {
        const { assert!(AT + COUNT <= BYTES) };
        std::array::from_fn(|index| self.0[AT + index])
    }

    pub fn u32<const AT: usize>(&self) -> u32 {
        u32::from_ne_bytes(self.bytes::<AT, 4>())
    }

    pub fn u64<const AT: usize>(&self) -> u64 {
        u64::from_ne_bytes(self.bytes::<AT, 8>())
    }
}

/// How many bytes the answer would take at this moment.
pub(super) fn sysctl_size<const N: usize>(mut name: [c_int; N]) -> io::Result<usize> {
    let mut size = 0;
    // SAFETY: without a buffer, the call writes only the size, which is a local.
    match unsafe { libc::sysctl(name.as_mut_ptr(), N as u32, null_mut(), &mut size, null_mut(), 0) }
    {
        0 => Ok(size),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Gives the part of `buffer` that the answer filled.
pub(super) fn sysctl<const N: usize>(mut name: [c_int; N], buffer: &mut [u8]) -> io::Result<&[u8]> {
    let (start, mut size) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: the kernel writes at most `size` bytes, and there is no new value to set.
    match unsafe { libc::sysctl(name.as_mut_ptr(), N as u32, start, &mut size, null_mut(), 0) } {
        0 => Ok(&buffer[..size.min(buffer.len())]),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A short string that has a name but no fixed number.
pub(super) fn sysctl_text(name: &CStr) -> Option<String> {
    let mut buffer = [0_u8; 128];
    let (start, mut size) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: the kernel writes at most `size` bytes, and there is no new value to set.
    if unsafe { libc::sysctlbyname(name.as_ptr(), start, &mut size, null_mut(), 0) } != 0 {
        return None;
    }
    Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_str().ok()?.to_owned())
}

/// Times and memory. Like all that follows, it is refused for another user's process.
pub(super) fn resource_usage(pid: u32) -> Option<libc::rusage_info_v2> {
    // SAFETY: the record is plain data, and is the one that this flavour fills. The parameter's
    // type says "pointer to pointer", but the call takes the address of the record itself.
    unsafe {
        let mut usage: libc::rusage_info_v2 = std::mem::zeroed();
        let result =
            libc::proc_pid_rusage(pid as i32, libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        (result == 0).then_some(usage)
    }
}

/// How many of a process's threads run or could.
pub(super) fn running_threads(pid: u32) -> Option<i32> {
    let size = size_of::<libc::proc_taskinfo>() as c_int;
    // SAFETY: the record is plain data, and the call is given its size.
    unsafe {
        let mut task: libc::proc_taskinfo = std::mem::zeroed();
        let start = (&raw mut task).cast();
        let filled = libc::proc_pidinfo(pid as i32, libc::PROC_PIDTASKINFO, 0, start, size);
        (filled == size).then_some(task.pti_numrunning)
    }
}

/// A number above all of a process's descriptors: the size of its table, and some to spare. This
/// neither allocates nor locks.
pub(super) fn descriptor_bound(pid: u32) -> Option<c_int> {
    // SAFETY: without a buffer, the call only says how large one should be.
    let size = unsafe { libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, null_mut(), 0) };
    (size > 0).then_some(size / libc::PROC_PIDLISTFD_SIZE)
}

/// A process's descriptors of one `PROX_FDTYPE`.
pub(super) fn descriptors(pid: u32, kind: c_int) -> Vec<c_int> {
    let Some(bound) = descriptor_bound(pid) else { return Vec::new() };
    let mut list = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; bound as usize];
    let (start, size) = (list.as_mut_ptr().cast(), bound * libc::PROC_PIDLISTFD_SIZE);
    // SAFETY: the entries are plain data, and the call is given their size.
    let filled = unsafe { libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, start, size) };
    list.truncate((filled.max(0) / libc::PROC_PIDLISTFD_SIZE) as usize);
    list.iter().filter(|fd| fd.proc_fdtype == kind as u32).map(|fd| fd.proc_fd).collect()
}

/// One `PROC_PIDFD…INFO` record. A record of another size than expected is not guessed at.
pub(super) fn describe<const BYTES: usize>(
    pid: u32,
    fd: c_int,
    flavour: c_int,
) -> Option<Record<BYTES>> {
    let mut record = Record([0; BYTES]);
    let start = record.0.as_mut_ptr().cast();
    // SAFETY: the call is given the buffer's size.
    let filled = unsafe { libc::proc_pidfdinfo(pid as i32, fd, flavour, start, BYTES as c_int) };
    (filled == BYTES as c_int).then_some(record)
}
