//! Masks one stream of output, however its writes cut it.

use std::ops::Range;
use std::sync::Arc;

use super::colours::{Layout, has_colour_between, may_be_colour, next_text};
use super::finder::{Finder, Unfinished};
use super::shared::Sources;
use super::{MASK, MIN_SECRET_BYTES};

/// How many bytes may be held for each of the longest secret's: room for a colour on every one.
const HELD_PER_BYTE: usize = 64;
/// How far from each end of a write a place is sought that no secret can cross.
const CUT_WITHIN: usize = 256;
/// Ordinary output often ends in a shorter start of some secret.
const LEAST_TELLING_BYTES: usize = 4;

/// Puts a mask in place of each run of bytes that belong to secrets.
///
/// [`push`](Self::push) holds back an end that could be the start of a secret. It has no clock: its
/// owner calls [`release`](Self::release) when that has waited long enough, and at the stream's end.
pub struct Redactor {
    sources: Sources,
    /// What `sources` gave at this version of them.
    finder: Arc<Finder>,
    version: u64,
    /// Output that has not been passed on, with its colour sequences.
    held: Vec<u8>,
    /// The possible start of a secret, as far as it has been passed on. `held` continues it.
    shown: Vec<u8>,
    /// The secrets that have been found in `shown` and the text after it.
    covered: Vec<Range<usize>>,
    /// How much of a secret the output may end in, and whether that begins inside a word.
    start_bytes: usize,
    starts_in_word: bool,
    /// The last text that was passed on was a mask, which more of a secret only extends.
    is_in_mask: bool,
}

impl Redactor {
    pub(super) fn new(sources: Sources) -> Self {
        Self {
            version: sources.version(),
            finder: sources.finder(),
            sources,
            held: Vec::new(),
            shown: Vec::new(),
            covered: Vec::new(),
            start_bytes: 0,
            starts_in_word: false,
            is_in_mask: false,
        }
    }

    /// Whether what it holds is more than a chance likeness, and so worth a wait. A terminal echoes
    /// each key, so there even a word's first letters are not.
    pub fn holds_likely_secret(&self, is_terminal: bool) -> bool {
        self.start_bytes >= LEAST_TELLING_BYTES
            || self.start_bytes > 0 && !is_terminal && !self.starts_in_word
    }

    /// How many bytes it holds back.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Takes a write, and passes on what is settled, in pieces that are not empty.
    pub fn push(&mut self, mut bytes: Vec<u8>, mut pass_on: impl FnMut(Vec<u8>)) {
        let version = self.sources.version();
        if std::mem::replace(&mut self.version, version) != version {
            self.finder = self.sources.finder();
        }
        let mut pieces = if self.finder.longest() == 0 {
            [std::mem::take(&mut self.held), bytes]
        } else if let Some(plain) = self.plain_bytes(&bytes) {
            // A flood goes on in the buffers that it came in.
            let earlier = std::mem::replace(&mut self.held, bytes.split_off(plain));
            self.shown.clear();
            self.is_in_mask = false;
            let before = bytes.last().copied();
            bytes.extend(self.settle(true, before));
            [earlier, bytes]
        } else {
            self.held.extend_from_slice(&bytes);
            [Vec::new(), self.settle(true, None)]
        };
        if self.held.len() > self.finder.longest() * HELD_PER_BYTE {
            pieces[1].extend(self.release());
        }
        for piece in pieces {
            if !piece.is_empty() {
                pass_on(piece);
            }
        }
    }

    /// Gives up what it holds. If that was the start of a secret, the rest will still be masked.
    pub fn release(&mut self) -> Vec<u8> {
        self.settle(false, None)
    }

    /// How much of a write, which is all but its end, has no part of a secret. That settles all that
    /// came before it too.
    fn plain_bytes(&self, bytes: &[u8]) -> Option<usize> {
        let finder = &self.finder;
        let is_cut = |at: &usize| {
            !may_be_colour(bytes[at - 1])
                && next_text(bytes, *at)
                    .is_some_and(|it| !finder.may_join(bytes[at - 1], bytes[it]))
        };
        let has_secret_in_text = |shown: &[u8], output: &[u8]| {
            let mut text = Vec::with_capacity(shown.len() + output.len());
            text.extend_from_slice(shown);
            Layout::of(output, false).append_text(output, &mut text);
            !finder.find(&text).is_empty()
        };
        let first = (1..bytes.len()).take(CUT_WITHIN).find(is_cut)?;
        let last = (first..bytes.len()).rev().take(CUT_WITHIN).find(is_cut)?;
        let middle = &bytes[first..last];
        let has_secret = !self.covered.is_empty()
            || has_secret_in_text(&self.shown, &[&self.held, &bytes[..first]].concat())
            || if has_colour_between(middle, |before, after| finder.may_join(before, after)) {
                has_secret_in_text(&[], middle)
            } else {
                !finder.find(middle).is_empty()
            };
        (!has_secret).then_some(last)
    }

    /// Takes from `held` what can be passed on, and masks it. That is all of it unless `may_hold`.
    /// `before` is the byte before it, if that is known.
    fn settle(&mut self, may_hold: bool, before: Option<u8>) -> Vec<u8> {
        let output = std::mem::take(&mut self.held);
        let layout = Layout::of(&output, may_hold);
        let mut text = std::mem::take(&mut self.shown);
        let shown = text.len();
        layout.append_text(&output, &mut text);

        let Unfinished { from: unfinished, secret_from } = self.finder.unfinished(&text);
        let before = secret_from.checked_sub(1).map(|at| text[at]).or(before);
        self.starts_in_word = before.is_some_and(|byte| byte.is_ascii_alphanumeric());
        self.start_bytes = text.len() - secret_from;
        let mut secrets = self.finder.find(&text);
        secrets.append(&mut self.covered);
        secrets.sort_unstable_by_key(|secret| (secret.start, secret.end));
        secrets.dedup();
        let lasting = secrets.iter().filter(|secret| secret.end > unfinished);
        self.covered =
            lasting.map(|it| it.start.saturating_sub(unfinished)..it.end - unfinished).collect();
        // A secret that trickles in would otherwise be released piece by piece.
        if !may_hold && secret_from < shown && self.start_bytes >= MIN_SECRET_BYTES {
            secrets.insert(0, shown..text.len());
        }

        let settled = if may_hold { secret_from.max(shown) } else { text.len() };
        let mut masked = Vec::with_capacity(output.len());
        let (mut secrets, mut at, mut taken) = (&secrets[..], shown, 0);
        for run in &layout.runs {
            masked.extend_from_slice(&output[taken..run.start]);
            let count = run.len().min(settled - at);
            self.write(&text, at..at + count, &mut secrets, &mut masked);
            at += count;
            taken = run.start + count;
            if count < run.len() {
                break;
            }
        }
        self.held = output[taken..].to_vec();
        self.shown = text[unfinished..settled].to_vec();
        masked
    }

    /// Writes this `part` of `text` with masks, and moves `secrets` past those that it has left behind.
    fn write(
        &mut self,
        text: &[u8],
        mut part: Range<usize>,
        secrets: &mut &[Range<usize>],
        masked: &mut Vec<u8>,
    ) {
        while !part.is_empty() {
            match secrets.first() {
                Some(secret) if secret.end <= part.start => *secrets = &secrets[1..],
                Some(secret) if secret.start <= part.start => {
                    if !std::mem::replace(&mut self.is_in_mask, true) {
                        masked.extend_from_slice(MASK.as_bytes());
                    }
                    part.start = secret.end;
                }
                next => {
                    let end = next.map_or(part.end, |secret| secret.start.min(part.end));
                    masked.extend_from_slice(&text[part.start..end]);
                    self.is_in_mask = false;
                    part.start = end;
                }
            }
        }
    }
}
