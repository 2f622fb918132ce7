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
const HASH_BITS: u32 = 16;

/// A text to search for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Needle {
    pub(super) text: Vec<u8>,
    /// How many bytes at its start and at its end only show where the secret stands, and stay.
    before: usize,
    after: usize,
}

impl Needle {
    pub(super) fn between(before: &str, secret: &[u8], after: &str) -> Self {
        let text = [before.as_bytes(), secret, after.as_bytes()].concat();
        Self { text, before: before.len(), after: after.len() }
    }

    /// Whether its secret is masked wherever it stands.
    pub(super) fn is_bare(&self) -> bool {
        self.before == 0
    }
}

/// The end of a text that more bytes could make a needle. Both are the text's length if there is none.
pub(super) struct Unfinished {
    pub from: usize,
    /// Where the part of it begins that would be masked.
    pub secret_from: usize,
}

pub(super) struct Finder {
    /// In order, and each of at least [`MIN_SECRET_BYTES`].
    needles: Vec<Needle>,
    longest: usize,
    stride: usize,
    /// A bit for the hash of each sample.
    hashes: Box<[u64; (1 << HASH_BITS) / 64]>,
    /// In order.
    samples: Vec<Sample>,
    /// A bit for each two bytes that follow each other in a needle, less their highest bits.
    pairs: Box<[u128; 128]>,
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
    pub fn new(needles: Vec<Needle>) -> Self {
        let needles = Self::in_order(needles);
        let lengths = needles.iter().map(|needle| needle.text.len());
        let longest = lengths.clone().max().unwrap_or(0);
        let stride = lengths.map(|length| length - SAMPLE_BYTES + 1).fold(MOST_STRIDE, usize::min);
        let mut hashes = Box::new([0; _]);
        let mut samples = Vec::with_capacity(needles.len() * stride);
        let mut pairs = Box::new([0; _]);
        for (needle, Needle { text, .. }) in (0..).zip(&needles) {
            for pair in text.windows(2) {
                pairs[usize::from(pair[0] % 128)] |= 1 << (pair[1] % 128);
            }
            for (offset, window) in (0..).zip(text.windows(SAMPLE_BYTES).take(stride)) {
                let bytes = sample(window);
                hashes[hash(bytes) / 64] |= 1 << (hash(bytes) % 64);
                samples.push(Sample { bytes, needle, offset });
            }
        }
        samples.sort_unstable();
        Self { needles, longest, stride, hashes, samples, pairs }
    }

    /// The needles as a finder would keep them.
    pub fn in_order(mut needles: Vec<Needle>) -> Vec<Needle> {
        needles.retain(|needle| needle.text.len() >= MIN_SECRET_BYTES);
        needles.sort();
        needles.dedup();
        needles
    }

    pub fn needles(&self) -> &[Needle] {
        &self.needles
    }

    /// Whether `second` could follow `first` in a needle.
    pub fn may_join(&self, first: u8, second: u8) -> bool {
        self.pairs[usize::from(first % 128)] & (1 << (second % 128)) != 0
    }

    /// The length of the longest needle, or zero if there is none.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Where the secrets are in `text`, in no order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut at = 0;
        // Four samples share one branch, which is seldom taken.
        while let Some(block) = text.get(at..at + 3 * self.stride + SAMPLE_BYTES) {
            let samples = [0, 1, 2, 3].map(|step| sample(&block[step * self.stride..]));
            if samples.iter().fold(false, |any, bytes| any | self.may_have(*bytes)) {
                for (step, bytes) in samples.into_iter().enumerate() {
                    if self.may_have(bytes) {
                        self.confirm(text, at + step * self.stride, bytes, &mut found);
                    }
                }
            }
            at += 4 * self.stride;
        }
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
                && text[start..].starts_with(&needle.text)
            {
                found.push(start + needle.before..start + needle.text.len() - needle.after);
            }
        }
    }

    pub fn unfinished(&self, text: &[u8]) -> Unfinished {
        let (mut from, mut secret_from) = (text.len(), text.len());
        for at in text.len().saturating_sub(self.longest)..text.len() {
            let end = &text[at..];
            if at >= secret_from || end.len() >= SAMPLE_BYTES && !self.may_have(sample(end)) {
                continue;
            }
            let longer = &self.needles[self.needles.partition_point(|it| &it.text[..] <= end)..];
            for needle in longer.iter().take_while(|needle| needle.text.starts_with(end)) {
                (from, secret_from) = (from.min(at), secret_from.min(at + needle.before));
            }
        }
        Unfinished { from, secret_from }
    }
}

fn sample(window: &[u8]) -> u32 {
    window.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

fn hash(sample: u32) -> usize {
    (sample.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS)) as usize
}
