//! The macOS side: a marker in the environment, kqueue, `sysctl` and libproc.

mod adoption;
mod arguments;
mod blocked;
mod entry;
mod family;
mod kernel;
mod pipes;
mod process;
mod spawn;
mod table;
mod usage;

pub use adoption::{Ancestor, adopt_orphans, give_up_orphans, orphans_of_system, without_adopting};
pub use blocked::blocked_on;
pub use pipes::{drain_unread_output, open_pty, pipe, pipe_inode, resize_pipe, write_quietly};
pub use process::{
    containment, exit_notice, has_watchdog, process_space, signal_process, start_if_born_now,
    start_of, umask,
};
pub use spawn::{spawn, write_rules};
pub use table::{ProcessTable, is_surely_alone};
pub use usage::{
    command_line, cpu_of, listener_on, listening_ports, memory_bytes, program_name, taken_ports,
};

/// The variables that a job must not inherit.
pub const WITHHELD: [&str; 2] = [super::MARKER, family::APPLICATION];

/// This system's part of the watchdog's script, for `/bin/sh`.
pub const WATCHDOG_SCRIPT: &str = include_str!("watchdog.sh");

/// The value of a job's marker.
pub fn marker(tag: u64, _id: Option<u64>, _born: u64) -> String {
    tag.to_string()
}
