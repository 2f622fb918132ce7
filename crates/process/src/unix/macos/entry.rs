//! What the process table says of a process. Unlike libproc, it also speaks of setuid programs.

use std::ffi::CStr;
use std::io;

use super::kernel::{self, Record};
use crate::unix::Identity;

/// The size of `struct kinfo_proc`, from `sys/sysctl.h`.
const ENTRY_BYTES: usize = 648;
/// From `sys/proc.h`.
const P_TRACED: u32 = 0x800;
/// How often to ask again for a table that outgrew the room made for it.
const MOST_TRIES: usize = 6;

/// The fields of `struct kinfo_proc` that matter here.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// The start is in microseconds of the wall clock, and is kept through an exec.
    pub id: Identity,
    pub parent: u32,
    /// The parent that a debugger has taken it from.
    pub parent_before_trace: Option<u32>,
    pub group: u32,
    /// The device of its controlling terminal, and the group in that terminal's foreground.
    pub terminal: u32,
    pub foreground: u32,
    state: u32,
    name: [u8; 17],
}

impl Entry {
    pub fn of(pid: u32) -> Option<Self> {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.try_into().ok()?];
        let mut buffer = [0; ENTRY_BYTES];
        // For a pid that nobody has, the call succeeds and gives nothing.
        let answer = kernel::sysctl(name, &mut buffer).ok()?;
        Some(Self::parse(answer.try_into().ok()?)).filter(|entry| entry.id.pid == pid)
    }

    /// The entry of this very process, if it has not ended.
    pub fn of_live(id: Identity) -> Option<Self> {
        Self::of(id.pid).filter(|entry| entry.id == id && entry.is_alive())
    }

    /// Every process that has not ended.
    pub fn all() -> io::Result<Vec<Self>> {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_ALL];
        for attempt in 0..MOST_TRIES {
            let mut buffer = vec![0; kernel::sysctl_size(name)? + ((64 * ENTRY_BYTES) << attempt)];
            match kernel::sysctl(name, &mut buffer) {
                Ok(answer) => {
                    let entries = answer.as_chunks().0.iter().copied().map(Self::parse);
                    return Ok(entries.filter(Self::is_alive).collect());
                }
                Err(error) if error.raw_os_error() == Some(libc::ENOMEM) => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::from_raw_os_error(libc::ENOMEM))
    }

    pub fn is_alive(&self) -> bool {
        self.state != libc::SZOMB
    }

    pub fn is_stopped(&self) -> bool {
        self.state == libc::SSTOP
    }

    /// The start of its program's file name.
    pub fn name(&self) -> String {
        CStr::from_bytes_until_nul(&self.name).unwrap_or_default().to_string_lossy().into_owned()
    }

    fn parse(bytes: [u8; ENTRY_BYTES]) -> Self {
        let record = Record(bytes);
        // `kp_proc`: `p_starttime`, `p_stat`, `p_pid` and `p_comm`.
        let (seconds, micros) = (record.u64::<0>(), record.u32::<8>());
        let ([state], pid, name) =
            (record.bytes::<36, 1>(), record.u32::<40>(), record.bytes::<243, 17>());
        let start = seconds.wrapping_mul(1_000_000).wrapping_add(micros.into());
        // `p_flag` and `p_oppid`.
        let is_traced = record.u32::<32>() & P_TRACED != 0;
        let parent_before_trace = Some(record.u32::<44>()).filter(|pid| is_traced && *pid != 0);
        // `kp_eproc`: `e_ppid`, `e_pgid`, `e_tdev` and `e_tpgid`.
        let (parent, group) = (record.u32::<560>(), record.u32::<564>());
        let (terminal, foreground) = (record.u32::<572>(), record.u32::<576>());
        let (id, state) = (Identity { pid, start }, state.into());
        Self { id, parent, parent_before_trace, group, terminal, foreground, state, name }
    }
}
