//! The Linux side: a tag in a resource limit, pidfds and `/proc`.

mod activity;
mod adoption;
mod blocked;
mod confine;
mod gvisor;
mod hosts;
mod marker;
mod pipes;
mod process;
mod shield;
mod spawn;
mod stack;
mod stat;
mod table;
mod units;
mod usage;

pub use activity::activity;
pub use adoption::{Ancestor, adopt_orphans, give_up_orphans, orphans_of_system, without_adopting};
pub use blocked::blocked_on;
pub use confine::write_rules;
pub use hosts::{has_watchdog, process_space, start_of};
pub use marker::marker;
pub use pipes::{drain_unread_output, open_pty, pipe, pipe_inode, resize_pipe, write_quietly};
pub use process::{containment, cpu_of, exit_notice, signal_process, start_if_born_now, umask};
pub use shield::shield;
pub use spawn::spawn;
pub use table::{ProcessTable, is_surely_alone};
pub use usage::{
    command_line, ephemeral_ports, listener_on, listening_ports, memory_bytes, program_name,
    taken_ports,
};

/// The variables that a job must not inherit.
pub const WITHHELD: [&str; 1] = [super::MARKER];

/// This system's part of the watchdog's script, for `/bin/sh`.
pub const WATCHDOG_SCRIPT: &str = include_str!("watchdog.sh");
