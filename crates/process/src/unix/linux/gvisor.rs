//! gVisor, the kernel of many sandboxes, imitates Linux and leaves some of it out.
//!
//! | It lacks | So |
//! |---|---|
//! | a limit on locks that can be set | jobs have the marker and no tag |
//! | the addresses in `/proc/PID/stat` | an environment is taken as it is read |
//! | start times on the boot clock | they are compared with `/proc/uptime` |
//! | `/proc/PID/syscall` | a prompt is judged by its look and by silence |
//! | an order in `/proc/net/tcp` | the whole list is read |

use std::sync::OnceLock;

/// Whether this process runs on gVisor. Linux always tells a process where its own code starts.
pub(super) fn is_the_kernel() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    if let Some(answer) = ANSWER.get() {
        return *answer;
    }
    // A read that fails, as for want of descriptors, is not remembered.
    let Ok(stat) = std::fs::read("/proc/self/stat") else { return false };
    let stat = String::from_utf8_lossy(&stat);
    let start_of_code = stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(26 - 3));
    *ANSWER.get_or_init(|| start_of_code == Some("0"))
}

/// The time since the boot in hundredths of a second, which are gVisor's ticks, to the nearest.
pub(super) fn uptime() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    text.split(' ').next()?.replace('.', "").parse().ok()
}
