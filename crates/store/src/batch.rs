//! What a log in memory hands to its writer.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::marks::Mark;
use crate::ring::Ring;

/// The output in memory, at the moment a write began.
#[derive(Debug)]
pub struct Batch {
    pub(crate) ring: Ring,
    pub(crate) marks: Arc<VecDeque<Mark>>,
    /// The newlines in the output that was dropped before the ring.
    pub(crate) gap_lines: u64,
}
