//! Tells text that a person wrote from text that a generator made.

use super::MIN_SECRET_BYTES;

/// Longer runs of letters, and longer phrases, do not turn up in output by chance.
const MOST_PLAIN_BYTES: usize = 15;
const LEAST_RANDOM_BYTES: usize = 12;
/// These mark a phrase of any length as one that is meant to be replaced.
const PLACEHOLDERS: &str = "CHANGE CHANGEME DEFAULT DEV DEVELOPMENT DUMMY EXAMPLE FAKE HERE \
    INSECURE LOCAL NOT PLACEHOLDER REPLACE SAMPLE TODO YOUR";

/// Whether `word`, in any case, is among the words of `list`.
pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}

/// The runs of letters and of digits in `text`. A capital after a small letter starts a new one.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let goes_on = |a: &u8, b: &u8| {
        a.is_ascii_digit() == b.is_ascii_digit()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .flat_map(move |part| part.as_bytes().chunk_by(goes_on))
        .filter_map(|word| str::from_utf8(word).ok())
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it could be spoken, as the words of a dictionary and the names of products can.
pub(super) fn is_word(text: &str) -> bool {
    let mut consonants = text.split(|c: char| "aeiouy".contains(c.to_ascii_lowercase()));
    (2..=MOST_PLAIN_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphabetic())
        && consonants.all(|run| run.len() <= 4)
}

/// Whether ordinary output could have this text: it is short, a word or two, or a placeholder.
pub(super) fn is_plain(text: &str) -> bool {
    let distinct = (0..=u8::MAX).filter(|byte| text.as_bytes().contains(byte)).take(5).count();
    let is_pattern = distinct < 5
        || "01234567890123456789".contains(text)
        || "abcdefghijklmnopqrstuvwxyz".contains(text)
        || text.to_ascii_lowercase().contains("xxxxx");
    let is_phrase = text.chars().all(|c| c.is_ascii_alphanumeric() || " -_.<>[]".contains(c));
    let is_short_phrase = text.len() <= MOST_PLAIN_BYTES && words(text).all(is_word);
    let is_placeholder = words(text).any(|word| is_among(PLACEHOLDERS, word))
        && words(text).all(|word| word.len() <= 4 || is_word(word))
        && !is_random(text);
    text.len() < MIN_SECRET_BYTES || is_pattern || is_phrase && (is_short_phrase || is_placeholder)
}

/// Whether it has a long part that is neither words nor a number, as a generated key has. Random
/// letters fall into words that are hard to speak, or very short, or oddly capitalised.
pub(super) fn is_random(text: &str) -> bool {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+');
    parts.filter(|part| part.len() >= LEAST_RANDOM_BYTES && !is_number(part)).any(|part| {
        let has_vowel = |word: &str| word.contains(|c: char| "aeiouyAEIOUY".contains(c));
        let odd_words = words(part).filter(|word| !is_word(word) || !has_vowel(word));
        let odd_bytes: usize = odd_words.map(str::len).sum();
        // A name such as `TextIOWrapper` has one of these, and seldom more.
        let begins_with_capitals = |word: &&str| {
            word[1..].starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase)
        };
        odd_bytes * 4 > part.len()
            || words(part).count() * 3 >= part.len()
            || words(part).filter(begins_with_capitals).count() > 1
    })
}
