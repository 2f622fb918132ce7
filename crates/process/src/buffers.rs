//! Read buffers that no job holds. Reusing them spares a flood a page fault for every 4 KiB.

use std::sync::Mutex;

use crate::pool::locked;

/// The most that one read takes. A longer read keeps the writer from its pipe for longer. And from
/// 128 KiB glibc maps a buffer 16 bytes into a page, where some AMD processors copy far more slowly.
pub(crate) const READ_BYTES: usize = 64 << 10;
const MOST_SPARE: usize = 48;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub(crate) fn take() -> Vec<u8> {
    let spare = locked(&SPARE).pop();
    spare.unwrap_or_else(|| Vec::with_capacity(READ_BYTES))
}

/// Offers a buffer that came from an [`Output`](crate::Output) for another read.
pub fn recycle(mut buffer: Vec<u8>) {
    if buffer.capacity() == READ_BYTES {
        buffer.clear();
        let mut spare = locked(&SPARE);
        if spare.len() < MOST_SPARE {
            spare.push(buffer);
        }
    }
}

/// The buffer's bytes, in at most twice the memory that they need.
pub(crate) fn compact(buffer: Vec<u8>) -> Vec<u8> {
    if buffer.len() >= READ_BYTES / 2 {
        return buffer;
    }
    let bytes = buffer.clone();
    recycle(buffer);
    bytes
}
