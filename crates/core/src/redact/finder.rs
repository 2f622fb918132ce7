//! Finds any of a few long strings in a flood, overlapping ones too.
//!
//! It looks at four bytes in every `stride`. Each needle is long enough that one such sample falls
//! whole within its first bytes, and a table of bits says whether a sample could be from there. So
//! most of the text is never read, and the tables take a few KiB of each job, where an automaton
//! for a private key would take hundreds.

use std::ops::Range;

use super::MIN_SECRET_BYTES;

const SAMPLE_BYTES: usize = 4;
/// A longer stride would fill the table of bits, and save little.
const MOST_STRIDE: usize = 24;
const HASH_BITS: u32 = 15;

pub(super) struct Finder {
    /// In order, and each of at least [`MIN_SECRET_BYTES`].
    needles: Vec<Vec<u8>>,
    longest: usize,
    stride: usize,
    /// A bit for the hash of each sample.
    hashes: Box<[u64; (1 << HASH_BITS) / 64]>,
    /// In order.
    samples: Vec<Sample>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Sample {
    bytes: u32,
    needle: u32,
    /// Where in the needle it is.
    offset: u8,
}

impl Finder {
    /// Leaves out the needles that are too short.
    pub fn new(mut needles: Vec<Vec<u8>>) -> Self {
        needles.retain(|needle| needle.len() >= MIN_SECRET_BYTES);
        needles.sort();
        needles.dedup();
        let lengths = needles.iter().map(Vec::len);
        let longest = lengths.clone().max().unwrap_or(0);
        let stride = lengths.map(|length| length - SAMPLE_BYTES + 1).fold(MOST_STRIDE, usize::min);
        let mut hashes = Box::new([0; _]);
        let mut samples = Vec::with_capacity(needles.len() * stride);
        for (needle, text) in (0..).zip(&needles) {
            for (offset, window) in (0..).zip(text.windows(SAMPLE_BYTES).take(stride)) {
                let bytes = sample(window);
                hashes[hash(bytes) / 64] |= 1 << (hash(bytes) % 64);
                samples.push(Sample { bytes, needle, offset });
            }
        }
        samples.sort_unstable();
        Self { needles, longest, stride, hashes, samples }
    }

    /// The length of the longest needle, or zero if there is none.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Where the needles are in `text`, in no order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut at = 0;
        while let Some(window) = text.get(at..at + SAMPLE_BYTES) {
            let bytes = sample(window);
            if self.may_have(bytes) {
                self.confirm(text, at, bytes, &mut found);
            }
            at += self.stride;
        }
        found
    }

    fn may_have(&self, sample: u32) -> bool {
        self.hashes[hash(sample) / 64] & (1 << (hash(sample) % 64)) != 0
    }

    /// Adds the needles that have the sample `bytes`, taken at `at`, and are there whole.
    #[cold]
    fn confirm(&self, text: &[u8], at: usize, bytes: u32, found: &mut Vec<Range<usize>>) {
        let first = self.samples.partition_point(|sample| sample.bytes < bytes);
        for sample in self.samples[first..].iter().take_while(|sample| sample.bytes == bytes) {
            let needle = &self.needles[sample.needle as usize];
            if let Some(start) = at.checked_sub(sample.offset.into())
                && text[start..].starts_with(needle)
            {
                found.push(start..start + needle.len());
            }
        }
    }

    /// Where the longest end of `text` begins that more bytes could make a needle. That is the
    /// length of `text` if there is none.
    pub fn unfinished_from(&self, text: &[u8]) -> usize {
        let is_unfinished = |end: &[u8]| {
            if end.len() >= SAMPLE_BYTES && !self.may_have(sample(end)) {
                return false;
            }
            let next = self.needles.partition_point(|needle| &needle[..] <= end);
            self.needles.get(next).is_some_and(|needle| needle.starts_with(end))
        };
        let earliest = text.len().saturating_sub(self.longest);
        (earliest..text.len()).find(|at| is_unfinished(&text[*at..])).unwrap_or(text.len())
    }
}

fn sample(window: &[u8]) -> u32 {
    window.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

fn hash(sample: u32) -> usize {
    (sample.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS)) as usize
}
