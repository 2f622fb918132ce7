//! Decodes a stream that may be cut inside a character.

use std::borrow::Cow;

#[derive(Default)]
pub(super) struct Decoder {
    unfinished: Vec<u8>,
}

impl Decoder {
    /// Invalid bytes become U+FFFD. C1 controls are dropped: they come from binary data, where one
    /// could open a control string that swallows the text after it.
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        if self.unfinished.is_empty()
            && let Ok(text) = str::from_utf8(bytes)
            && (text.is_ascii() || !text.contains(is_c1))
        {
            return Cow::Borrowed(text);
        }
        self.unfinished.extend_from_slice(bytes);
        let mut text = String::with_capacity(self.unfinished.len());
        let mut kept = 0;
        let mut chunks = self.unfinished.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            text.extend(chunk.valid().chars().filter(|&ch| !is_c1(ch)));
            match str::from_utf8(chunk.invalid()) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    kept = chunk.invalid().len();
                }
                Err(_) => text.push(char::REPLACEMENT_CHARACTER),
            }
        }
        self.unfinished.drain(..self.unfinished.len() - kept);
        Cow::Owned(text)
    }
}

fn is_c1(ch: char) -> bool {
    ('\u{80}'..='\u{9f}').contains(&ch)
}
