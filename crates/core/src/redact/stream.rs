//! Masks one stream of output, however its writes cut it.

use std::ops::Range;
use std::sync::Arc;

use super::colours::{Layout, has_escape};
use super::finder::Finder;
use super::{MASK, MIN_SECRET_BYTES};

/// How many bytes may be held for each of the longest secret's: room for a colour on every one.
const HELD_PER_BYTE: usize = 64;

/// Puts a mask in place of each run of bytes that belong to secrets.
///
/// [`push`](Self::push) holds back an end that could be the start of a secret. It has no clock: its
/// owner calls [`release`](Self::release) when that has waited long enough, and at the stream's end.
pub struct Redactor {
    finder: Arc<Finder>,
    /// Output that has not been passed on, with its colour sequences.
    held: Vec<u8>,
    /// The possible start of a secret, as far as it has been passed on. `held` continues it.
    shown: Vec<u8>,
    /// How much text, from the start of `shown`, belongs to a secret that began earlier.
    covered: usize,
    /// The last text that was passed on was a mask, which more of a secret only extends.
    is_in_mask: bool,
}

impl Redactor {
    pub(super) fn new(finder: Arc<Finder>) -> Self {
        Self { finder, held: Vec::new(), shown: Vec::new(), covered: 0, is_in_mask: false }
    }

    /// How many bytes it holds back.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Takes a write, and passes on what is settled, in pieces that are not empty.
    pub fn push(&mut self, mut bytes: Vec<u8>, mut pass_on: impl FnMut(Vec<u8>)) {
        let pieces = if self.is_plain(&bytes) {
            // A flood goes on in the buffers that it came in.
            let unfinished = bytes.split_off(self.finder.unfinished_from(&bytes));
            self.shown.clear();
            self.is_in_mask = false;
            [std::mem::replace(&mut self.held, unfinished), bytes]
        } else {
            self.held.extend_from_slice(&bytes);
            let settled = self.settle(true);
            let is_too_much = self.held.len() > self.finder.longest() * HELD_PER_BYTE;
            [settled, if is_too_much { self.release() } else { Vec::new() }]
        };
        for piece in pieces {
            if !piece.is_empty() {
                pass_on(piece);
            }
        }
    }

    /// Gives up what it holds. If that was the start of a secret, the rest will still be masked.
    pub fn release(&mut self) -> Vec<u8> {
        self.settle(false)
    }

    /// Whether `bytes` has no part of a whole secret, no escape, and settles all that came before.
    fn is_plain(&self, bytes: &[u8]) -> bool {
        let longest = self.finder.longest();
        bytes.len() > longest
            && self.covered == 0
            && !has_escape(&self.held)
            && !has_escape(bytes)
            && self.finder.find(&[&self.shown, &self.held, &bytes[..longest]].concat()).is_empty()
            && self.finder.find(bytes).is_empty()
    }

    /// Takes from `held` what can be passed on, and masks it. That is all of it unless `may_hold`.
    fn settle(&mut self, may_hold: bool) -> Vec<u8> {
        let output = std::mem::take(&mut self.held);
        let layout = Layout::of(&output, may_hold);
        let mut text = std::mem::take(&mut self.shown);
        let shown = text.len();
        layout.append_text(&output, &mut text);

        let unfinished = self.finder.unfinished_from(&text);
        let mut secrets = self.finder.find(&text);
        secrets.push(0..self.covered);
        // A secret that trickles in would otherwise be released piece by piece.
        if !may_hold && unfinished < shown && text.len() - unfinished >= MIN_SECRET_BYTES {
            secrets.push(shown..text.len());
        }
        secrets.sort_unstable_by_key(|secret| secret.start);
        let earlier = secrets.iter().filter(|secret| secret.start <= unfinished);
        self.covered = earlier.map(|it| it.end.saturating_sub(unfinished)).max().unwrap_or(0);

        let settled = if may_hold { unfinished.max(shown) } else { text.len() };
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
