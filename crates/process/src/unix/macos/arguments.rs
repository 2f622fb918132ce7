//! The arguments and the environment that a process was started with.

use super::family::own_marker;
use super::kernel;

/// Reads them for one process after another.
#[derive(Debug)]
pub(super) struct ArgumentReader {
    /// As large as the kernel allows: given less than it needs, it hands over the wrong part.
    buffer: Vec<u8>,
}

impl ArgumentReader {
    pub fn new() -> Self {
        let mut most = [0; 4];
        let _ = kernel::sysctl([libc::CTL_KERN, libc::KERN_ARGMAX], &mut most);
        Self { buffer: vec![0; (u32::from_ne_bytes(most) as usize).max(256 << 10)] }
    }

    pub fn arguments(&mut self, pid: u32) -> impl Iterator<Item = &[u8]> {
        self.read(pid).into_iter().flat_map(|(count, strings)| strings.take(count))
    }

    /// The kernel hides the environment of other users' processes and of most of Apple's own
    /// programs, such as `/bin/sh`. A marker among the arguments is not the process's own.
    pub fn marker(&mut self, pid: u32) -> Option<u64> {
        let (count, strings) = self.read(pid)?;
        own_marker(strings.skip(count))
    }

    /// The number of arguments, and the arguments followed by the variables.
    fn read(&mut self, pid: u32) -> Option<(usize, impl Iterator<Item = &[u8]>)> {
        let name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.try_into().ok()?];
        let (count, rest) = kernel::sysctl(name, &mut self.buffer).ok()?.split_first_chunk()?;
        // The program's path and its padding come first.
        let strings = rest.split(|byte| *byte == 0).skip(1).skip_while(|pad| pad.is_empty());
        Some((u32::from_ne_bytes(*count) as usize, strings))
    }
}
