//! Masking and decoding give the same output wherever the writes cut it.

use jobwarden_core::encoding::Decoder;
use jobwarden_core::redact::{MASK, Redactor, Secret, Secrets};
use jobwarden_core::{Encoding, ErrorKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const TOKEN: &str = "sk-live-4f9a1c77e2b0";

fn named(values: &[impl AsRef<str>]) -> Secrets {
    let values: Vec<Secret> = values.iter().map(|value| value.as_ref().into()).collect();
    Secrets::new(None::<(&str, &str)>, &values)
}

fn push(redactor: &mut Redactor, bytes: impl AsRef<[u8]>) -> String {
    let mut passed = Vec::new();
    redactor.push(bytes.as_ref().to_vec(), |piece| {
        assert!(!piece.is_empty());
        passed.extend(piece);
    });
    String::from_utf8(passed).unwrap()
}

fn release(redactor: &mut Redactor) -> String {
    String::from_utf8(redactor.release()).unwrap()
}

fn writes<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).collect();
    cuts.extend([0, bytes.len()]);
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

/// The slow and obvious way.
fn expected(secrets: &[String], text: &str) -> String {
    let mut is_secret = vec![false; text.len()];
    for at in 0..text.len() {
        for secret in secrets.iter().filter(|secret| text[at..].starts_with(*secret)) {
            is_secret[at..at + secret.len()].fill(true);
        }
    }
    let mut result = String::new();
    for (at, letter) in text.char_indices() {
        if !is_secret[at] {
            result.push(letter);
        } else if at == 0 || !is_secret[at - 1] {
            result.push_str(MASK);
        }
    }
    result
}

/// Secrets of two letters overlap and repeat themselves. The text has them whole and in parts.
fn secrets_and_text() -> impl Strategy<Value = (Vec<String>, String)> {
    let part = (any::<Index>(), any::<Index>(), 0..4, "[abx\n]{0,4}|x{40,60}");
    (vec("[ab]{8,12}|[ab]{25,40}", 1..4), vec(part, 0..8)).prop_map(|(secrets, parts)| {
        let mut text = String::new();
        for (which, cut, kind, filler) in parts {
            let secret = which.get(&secrets);
            let (start, end) = secret.split_at(cut.index(secret.len()));
            text.extend([[start, end, secret, secret][kind as usize], &filler]);
        }
        (secrets, text)
    })
}

const COLOURS: &[&str] = &["\x1b[01;31m", "\x1b[K", "\x1b[m", "\x1b(B", "\x1b[38:5:1m"];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn exactly_the_secrets_are_masked_wherever_the_writes_cut(
        (secrets, text) in secrets_and_text(),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let mut redactor = named(&secrets).redactor().unwrap();
        let mut output = String::new();
        for write in writes(text.as_bytes(), &cuts) {
            output += &push(&mut redactor, write);
            prop_assert!(secrets.iter().any(|secret| redactor.held() < secret.len()));
        }
        output += &release(&mut redactor);
        prop_assert_eq!(output, expected(&secrets, &text));
    }

    #[test]
    fn colours_hide_no_secret_and_all_stay(
        (secrets, text) in secrets_and_text(),
        colours in vec((any::<Index>(), select(COLOURS)), 0..8),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let mut letters: Vec<String> = text.chars().map(String::from).collect();
        for (at, colour) in colours {
            letters.insert(at.index(letters.len() + 1), colour.into());
        }
        let coloured = letters.concat();
        let mut redactor = named(&secrets).redactor().unwrap();
        let writes = writes(coloured.as_bytes(), &cuts);
        let mut output: String = writes.iter().map(|write| push(&mut redactor, write)).collect();
        output += &release(&mut redactor);
        for colour in COLOURS {
            prop_assert_eq!(output.matches(colour).count(), coloured.matches(colour).count());
            output = output.replace(colour, "");
        }
        prop_assert_eq!(output, expected(&secrets, &text));
    }

    #[test]
    fn no_secret_gets_through_whole_however_often_the_held_part_is_released(
        (secrets, text) in secrets_and_text(),
        cuts in vec(any::<Index>(), 0..30),
        pauses in vec(any::<bool>(), 32),
    ) {
        let mut redactor = named(&secrets).redactor().unwrap();
        let mut output = String::new();
        for (write, pause) in writes(text.as_bytes(), &cuts).into_iter().zip(pauses) {
            output += &push(&mut redactor, write);
            if pause {
                output += &release(&mut redactor);
                prop_assert_eq!(redactor.held(), 0);
            }
        }
        output += &release(&mut redactor);
        prop_assert!(secrets.iter().all(|secret| !output.contains(secret)), "{output}");
        prop_assert_eq!(output.matches('x').count(), text.matches('x').count());
    }

    #[test]
    fn a_secret_is_found_among_coloured_lines(
        parts in vec(select(&["\x1b[32m", "\x1b[0m", "ok", " ", "\n", "sk-", "%", "&"][..]), 0..60),
        cuts in vec(any::<Index>(), 0..4),
    ) {
        // A dot keeps two masks apart.
        let text = parts.concat();
        let printed = text.replace('%', &format!("{TOKEN}.")).replace('&', "sk-\x1b[1mlive-4f9a1c77e2b0.");
        let mut redactor = named(&[TOKEN]).redactor().unwrap();
        let writes = writes(printed.as_bytes(), &cuts);
        let output: String = writes.iter().map(|write| push(&mut redactor, write)).collect();
        let shown = text.replace('%', "[redacted].").replace('&', "[redacted]\x1b[1m.");
        prop_assert_eq!(output + &release(&mut redactor), shown);
    }

    #[test]
    fn output_without_a_secret_is_unchanged(
        bytes in vec(prop_oneof![any::<u8>(), select(&b"\x1b\x1b[(Bm;1Ksk-"[..])], 0..200),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let mut redactor = named(&[TOKEN]).redactor().unwrap();
        let mut output = Vec::new();
        for write in writes(&bytes, &cuts) {
            redactor.push(write.to_vec(), |piece| output.extend(piece));
        }
        output.extend(redactor.release());
        prop_assert_eq!(output, bytes);
    }

    #[test]
    fn any_bytes_decode_to_the_same_utf8_wherever_the_writes_cut(
        label in select(&["gbk", "shift_jis", "utf-16le", "iso-2022-jp", "big5", "utf-8"][..]),
        bytes in vec(any::<u8>(), 0..100),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let mut decoder = Decoder::new(label.parse().unwrap());
        let writes = writes(&bytes, &cuts);
        let mut output: Vec<u8> = writes.iter().flat_map(|write| decoder.push(write)).collect();
        output.extend(decoder.finish());
        let whole = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
        prop_assert_eq!(String::from_utf8(output).unwrap(), whole.decode_with_bom_removal(&bytes).0);
    }
}

#[test]
fn the_rest_of_a_secret_is_masked_after_its_start_was_released() {
    let mut redactor = named(&[TOKEN]).redactor().unwrap();
    assert_eq!(push(&mut redactor, "key: sk-live-4f"), "key: ");
    assert_eq!(release(&mut redactor), "sk-live-4f");
    assert_eq!(push(&mut redactor, "9a1c77e2b0\n"), "[redacted]\n");
}

#[test]
fn a_secret_that_is_typed_slowly_shows_seven_bytes() {
    let mut redactor = named(&[TOKEN]).redactor().unwrap();
    let echo = |byte| push(&mut redactor, [byte]) + &release(&mut redactor);
    assert_eq!(format!("{TOKEN}\n").bytes().map(echo).collect::<String>(), "sk-live[redacted]\n");
}

#[test]
fn endless_colours_after_a_possible_start_are_not_held() {
    let mut redactor = named(&[TOKEN]).redactor().unwrap();
    let output = format!("sk-{}", "\x1b[m".repeat(10_000));
    assert_eq!(push(&mut redactor, &output), output);
}

#[test]
fn only_a_likely_start_of_a_secret_is_worth_a_wait() {
    let waits = |output: &str, is_terminal: bool| {
        let variables = [("API_TOKEN", TOKEN), ("DB_PASSWORD", "postgres")];
        let mut redactor = Secrets::new(variables, &[]).redactor().unwrap();
        push(&mut redactor, output);
        redactor.holds_likely_secret(is_terminal)
    };
    assert!(waits("key sk", false) && waits("key sk-l", true));
    assert!(!waits("how many ticks", false) && !waits("$ s", true));
    assert!(!waits("DB_PASSWORD: ", false));
}

#[test]
fn a_plain_password_is_masked_in_its_place_wherever_the_writes_cut() {
    let secrets = Secrets::new([("DB", "postgres://postgres:postgres@db")], &[]);
    let text = "postgres is at postgres:postgres:postgres@db, postgres:postgresql";
    for size in 1..text.len() {
        let mut redactor = secrets.redactor().unwrap();
        let output: String =
            text.as_bytes().chunks(size).map(|it| push(&mut redactor, it)).collect();
        assert_eq!(output + &release(&mut redactor), text.replace("postgres@", "[redacted]@"));
    }
}

#[test]
fn debug_output_shows_no_secret() {
    assert!(!format!("{:?} {:?}", Secret::from(TOKEN), named(&[TOKEN])).contains("sk-"));
}

#[test]
fn a_label_that_cannot_be_decoded_is_refused() {
    // The standard maps the second to an encoding that gives only U+FFFD.
    for label in ["klingon", "iso-2022-kr", ""] {
        assert_eq!(label.parse::<Encoding>().unwrap_err().kind, ErrorKind::InvalidArgument);
    }
    assert_eq!(" GB2312 ".parse::<Encoding>().unwrap().to_string(), "GBK");
}
