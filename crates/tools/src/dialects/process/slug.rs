//! Spells a job's number in words. Ids outlast a restart and an upgrade, so the lists never change.

use jobwarden_core::{JobId, Result};

use crate::dialects::id::{Alias, unknown};

const BASE: u64 = 64;
/// Makes neighbouring numbers differ in both words.
const STRIDE: u64 = 11;

const ADJECTIVES: [&str; BASE as usize] = [
    "able", "calm", "bold", "brisk", "amber", "clear", "cool", "crisp", "deft", "eager", "early",
    "fair", "fast", "fine", "firm", "fond", "free", "fresh", "glad", "good", "grand", "green",
    "happy", "hardy", "jolly", "keen", "kind", "light", "lively", "loyal", "lucky", "merry",
    "mild", "neat", "nimble", "noble", "plain", "polite", "proud", "quick", "quiet", "rapid",
    "ready", "rosy", "round", "sandy", "sharp", "shy", "silver", "sleek", "smart", "snowy", "soft",
    "solid", "spry", "steady", "sunny", "swift", "tall", "tidy", "vivid", "warm", "wise", "young",
];

const ANIMALS: [&str; BASE as usize] = [
    "ant", "badger", "bat", "bear", "beaver", "bee", "bison", "camel", "cat", "crab", "crane",
    "otter", "crow", "deer", "dove", "duck", "eagle", "eel", "elk", "falcon", "ferret", "finch",
    "fox", "frog", "gecko", "goat", "goose", "hare", "hawk", "heron", "horse", "ibis", "koala",
    "lark", "lemur", "lion", "llama", "lynx", "mole", "moose", "moth", "mouse", "newt", "owl",
    "panda", "pike", "puffin", "quail", "raven", "robin", "seal", "shark", "sheep", "snail",
    "stork", "swan", "tiger", "toad", "trout", "whale", "wolf", "wren", "yak", "zebra",
];

/// Two words for the first 4,095 jobs of a home, and one more adjective for each further digit.
pub(super) fn slug(job: JobId) -> Alias {
    let number = job.number();
    let (low, mut high) = (number % BASE, number / BASE / BASE);
    let animal = (number / BASE + low * STRIDE) % BASE;
    let mut text = format!("{}-{}", ADJECTIVES[low as usize], ANIMALS[animal as usize]);
    while high > 0 {
        text = format!("{}-{text}", ADJECTIVES[(high % BASE) as usize]);
        high /= BASE;
    }
    Alias { job, text }
}

pub(super) fn parse(text: &str) -> Result<Alias> {
    let alias = number(text).map(|number| slug(JobId::new(number)));
    alias.filter(|alias| alias.text == text).ok_or_else(|| unknown(text))
}

fn number(text: &str) -> Option<u64> {
    let digit =
        |words: &[&str], word| words.iter().position(|own| *own == word).map(|at| at as u64);
    let mut words = text.split('-');
    let animal = digit(&ANIMALS, words.next_back()?)?;
    let low = digit(&ADJECTIVES, words.next_back()?)?;
    let push = |number: u64, digit: u64| number.checked_mul(BASE)?.checked_add(digit);
    let high = words.try_fold(0, |high, word| push(high, digit(&ADJECTIVES, word)?))?;
    push(push(high, (animal + (BASE - low) * STRIDE) % BASE)?, low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_comes_back_from_its_slug() {
        for number in (0..10_000).chain((12..64).map(|bits| 1 << bits)).chain([u64::MAX]) {
            let job = JobId::new(number);
            assert_eq!(parse(&slug(job).text).unwrap().job, job);
        }
    }

    #[test]
    fn a_job_has_only_one_slug() {
        assert_eq!(slug(JobId::new(1)).text, "calm-otter");
        for text in ["able-calm-otter", "otter", "calm-", "", &("young-".repeat(20) + "yak")] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
