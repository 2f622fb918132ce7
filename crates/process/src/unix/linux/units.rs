//! The units in which the kernel counts time and memory.
//!
//! These ask libc. Before Linux 6.4 rustix reads them from `/proc/self/auxv`, and panics in a host
//! that may not open it, such as one that has changed its user.

pub(super) fn ticks_per_second() -> u64 {
    // SAFETY: the call takes no pointer, and Linux always has this value.
    unsafe { libc::sysconf(libc::_SC_CLK_TCK) as u64 }
}

pub(super) fn page_size() -> usize {
    // SAFETY: the call takes no pointer, and Linux always has this value.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
