//! Mends the functions that bash 3.2, the one of macOS, prints in a form that it cannot read.
//!
//! What belongs on the line that opens a here-document, such as `|` or `&&`, it prints after the
//! document's end. Reading that is a syntax error, which would also lose each later definition.

use memchr::memmem;

/// What joins two commands, as bash prints it. Each comes before any that is a part of it.
const OPERATORS: [&[u8]; 4] = [b" &&", b" ||", b" |", b" &"];

/// What `declare -f` has printed, with each such operator back in its place.
pub(super) fn mended(printed: &[u8]) -> Vec<u8> {
    if memmem::find(printed, b"<<").is_none() {
        return printed.to_vec();
    }
    let mut lines: Vec<Vec<u8>> = printed.split(|byte| *byte == b'\n').map(Vec::from).collect();
    let mut opening = 0;
    while opening < lines.len() {
        let mut next = opening + 1;
        while let Some(delimiter) = delimiter(&lines[opening])
            && let Some(length) = lines[next..].iter().position(|line| line == delimiter)
        {
            next += length + 1;
            let Some(line) = lines.get_mut(next) else { break };
            if line.starts_with(b"<<") {
                // The same command has another here-document.
                let another = lines.remove(next);
                lines[opening].extend([b" ", &another[..]].concat());
                continue;
            }
            if let Some(operator) = OPERATORS.into_iter().find(|it| line.starts_with(it)) {
                line.drain(..operator.len());
                lines[opening].extend(operator);
            }
            break;
        }
        opening = next;
    }
    lines.join(&b'\n')
}

/// The word that ends the here-document which is opened at the end of `line`.
fn delimiter(line: &[u8]) -> Option<&[u8]> {
    let (before, word) = line.split_at(memmem::rfind(line, b"<<")?);
    let word = word[2..].strip_prefix(b"-").unwrap_or(&word[2..]);
    let word = word.strip_prefix(b"'").and_then(|it| it.strip_suffix(b"'")).unwrap_or(word);
    (!before.ends_with(b"<") && !word.is_empty()).then_some(word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_follows_a_here_document_goes_back_to_its_first_line() {
        for (printed, expected) in [
            ("cat  <<E\na\nE\n | tr a b\n}", "cat  <<E |\na\nE\n tr a b\n}"),
            ("a <<-'E'\nE\n && b <<F\nE\nF\n || c", "a <<-'E' &&\nE\n b <<F ||\nE\nF\n c"),
            ("a <<E\n1\nE\n<<F\n2\nF\n & b", "a <<E <<F &\n1\nE\n2\nF\n b"),
        ] {
            assert_eq!(str::from_utf8(&mended(printed.as_bytes())), Ok(expected));
        }
    }

    #[test]
    fn what_only_looks_like_that_stays() {
        for text in ["a <<E\nb <<F\nF\n | c\nE\n}", "a <<<E\nE\n | b", "((1<<2))\n | b", "a <<E\nE"]
        {
            assert_eq!(mended(text.as_bytes()), text.as_bytes());
        }
    }

    proptest! {
        #[test]
        fn no_word_is_lost_or_added(text in "(<<|E|F|\n|\nE\n| \\|| &&|'|-){0,30}") {
            let sorted = |mut bytes: Vec<u8>| {
                bytes.retain(|byte| !byte.is_ascii_whitespace());
                bytes.sort_unstable();
                bytes
            };
            prop_assert_eq!(sorted(mended(text.as_bytes())), sorted(text.into_bytes()));
        }
    }
}
