//! Finds any of a few long strings in a flood, overlapping ones too.
//!
//! It looks at four bytes in every `stride`. Each needle is long enough that one such sample falls
//! whole within its first bytes, and a table says whether a sample could be from there. So
//! most of the text is never read, and the tables take tens of KiB, where an automaton
//! for a private key would take hundreds.

use std::ops::Range;

use super::MIN_SECRET_BYTES;

const SAMPLE_BYTES: usize = 4;
/// The strides that the search is compiled for. A longer one would fill the table, and save little.
const STRIDES: [usize; 4] = [5, 9, 13, 21];
/// How many samples share one branch, which is seldom taken.
const BLOCK_SAMPLES: usize = 16;
const HASH_BITS: u32 = 15;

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
    /// Whether any sample has this hash.
    hashes: Box<[bool; 1 << HASH_BITS]>,
    /// In order.
    samples: Vec<Sample>,
    /// For each two bytes, less their highest bits, whether they follow each other in a needle.
    pairs: Box<[[bool; 128]; 128]>,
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
        let shortest = lengths.min().unwrap_or(0);
        let fits = |stride: &usize| stride + SAMPLE_BYTES - 1 <= shortest;
        let stride = STRIDES.into_iter().rfind(fits).unwrap_or(STRIDES[0]);
        let mut hashes = Box::new([false; _]);
        let mut samples = Vec::with_capacity(needles.len() * stride);
        let mut pairs = Box::new([[false; _]; _]);
        for (needle, Needle { text, .. }) in (0..).zip(&needles) {
            for pair in text.windows(2) {
                pairs[usize::from(pair[0] % 128)][usize::from(pair[1] % 128)] = true;
            }
            for (offset, window) in (0..).zip(text.windows(SAMPLE_BYTES).take(stride)) {
                let bytes = sample(window);
                hashes[hash(bytes)] = true;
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
        self.pairs[usize::from(first % 128)][usize::from(second % 128)]
    }

    /// The length of the longest needle, or zero if there is none.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Where the secrets are in `text`, in no order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        match STRIDES.iter().position(|stride| *stride == self.stride) {
            Some(3) => self.find_by::<{ STRIDES[3] }>(text),
            Some(2) => self.find_by::<{ STRIDES[2] }>(text),
            Some(1) => self.find_by::<{ STRIDES[1] }>(text),
            _ => self.find_by::<{ STRIDES[0] }>(text),
        }
    }

    /// With a constant stride, a block is unrolled and needs no checks of bounds.
    fn find_by<const STRIDE: usize>(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut look_closely = |part: Range<usize>| {
            for at in part.step_by(STRIDE).filter(|at| at + SAMPLE_BYTES <= text.len()) {
                let bytes = sample(&text[at..]);
                if self.may_have(bytes) {
                    self.confirm(text, at, bytes, &mut found);
                }
            }
        };
        let (mut at, size) = (0, STRIDE * BLOCK_SAMPLES);
        while let Some(block) = text.get(at..at + size) {
            let samples = (0..BLOCK_SAMPLES).map(|step| sample(&block[step * STRIDE..]));
            if samples.fold(false, |any, bytes| any | self.may_have(bytes)) {
                look_closely(at..at + size);
            }
            at += size;
        }
        look_closely(at..text.len());
        found
    }

    fn may_have(&self, sample: u32) -> bool {
        self.hashes[hash(sample)]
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
