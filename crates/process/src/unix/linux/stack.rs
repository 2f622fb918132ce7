//! The stack of a child between `clone` and exec.
//!
//! The child shares the host's memory, so an overflow would write into the host. A page that cannot
//! be touched lies below the stack, and Rust probes each page of a large frame, so the child would
//! die of SIGSEGV first.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::pool::locked;

const STACK_BYTES: usize = 64 << 10;

/// Mapping and unmapping would cost each spawn a flush of the TLB in all of the host's threads.
/// There are never more stacks than there have been spawns at once.
static SPARE: Mutex<Vec<Stack>> = Mutex::new(Vec::new());

/// The address of the guard page, which the stack follows. It is never unmapped.
pub(super) struct Stack(usize);

impl Stack {
    pub fn take() -> rustix::io::Result<Self> {
        if let Some(stack) = locked(&SPARE).pop() {
            return Ok(stack);
        }
        let guard = super::units::page_size();
        let flags = MapFlags::PRIVATE | MapFlags::STACK;
        // SAFETY: the kernel picks the address of a new mapping, and only that mapping is changed.
        unsafe {
            let base =
                mm::mmap_anonymous(null_mut(), guard + STACK_BYTES, ProtFlags::empty(), flags)?;
            let access = MprotectFlags::READ | MprotectFlags::WRITE;
            if let Err(error) = mm::mprotect(base.byte_add(guard), STACK_BYTES, access) {
                let _ = mm::munmap(base, guard + STACK_BYTES);
                return Err(error);
            }
            Ok(Self(base.expose_provenance()))
        }
    }

    /// Where the stack begins: it grows down from here.
    pub fn top(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0 + super::units::page_size() + STACK_BYTES)
    }

    /// Call this once the child has called exec or exited.
    pub fn give_back(self) {
        locked(&SPARE).push(self);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_below_a_stack_cannot_be_touched() {
        let stack = Stack::take().unwrap();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let access_at = |address: usize| {
            maps.lines().find_map(|line| {
                let (range, rest) = line.split_once(' ')?;
                let (from, to) = range.split_once('-')?;
                let [from, to] = [from, to].map(|hex| usize::from_str_radix(hex, 16).unwrap());
                (from..to).contains(&address).then_some(&rest[..4])
            })
        };
        let bottom = stack.top().addr() - STACK_BYTES;
        assert_eq!((access_at(bottom), access_at(bottom - 1)), (Some("rw-p"), Some("---p")));
    }
}
