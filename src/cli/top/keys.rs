//! The keys of `top`.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Press {
    /// By this many rows, downwards.
    Move(isize),
    Attach,
    Kill,
    Restart,
    HideEnded,
    Yes,
    Quit,
    Other,
}

const PAGE: isize = 10;

pub fn decode(mut bytes: &[u8]) -> Vec<Press> {
    let mut presses = Vec::new();
    while !bytes.is_empty() {
        let length = match bytes {
            [0x1b, b'[' | b'O', rest @ ..] => {
                rest.iter().position(|byte| *byte >= 0x40).map_or(bytes.len(), |last| last + 3)
            }
            [0x1b, _, ..] => 2,
            _ => 1,
        };
        let (key, rest) = bytes.split_at(length);
        presses.push(match key {
            [0x1b, _, b'A'] | b"p" => Press::Move(-1),
            [0x1b, _, b'B'] | b"n" => Press::Move(1),
            b"\x1b[5~" => Press::Move(-PAGE),
            b"\x1b[6~" => Press::Move(PAGE),
            [0x1b, _, b'H'] | b"\x1b[1~" => Press::Move(isize::MIN),
            [0x1b, _, b'F'] | b"\x1b[4~" => Press::Move(isize::MAX),
            b"a" | b"\r" => Press::Attach,
            b"k" => Press::Kill,
            b"r" => Press::Restart,
            b"h" => Press::HideEnded,
            b"y" | b"Y" => Press::Yes,
            b"q" | b"\x03" => Press::Quit,
            _ => Press::Other,
        });
        bytes = rest;
    }
    presses
}

#[cfg(test)]
mod tests {
    use super::{Press::*, decode};

    #[test]
    fn the_letters_of_an_unknown_sequence_are_not_keys() {
        assert_eq!(
            decode(b"\x1b[B\x1bOA\x1b[1;5y\x1bkq\x1b["),
            [Move(1), Move(-1), Other, Other, Quit, Other]
        );
    }
}
