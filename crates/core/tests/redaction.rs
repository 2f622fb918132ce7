//! Masking and decoding give the same output wherever the writes cut it.

use jobwarden_core::encoding::Decoder;
use jobwarden_core::redact::{MASK, Redactor, Secret, Secrets};
use jobwarden_core::{Encoding, ErrorKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const TOKEN: &str = "sk-live-4f9a1c77e2b0";

fn named(values: &[impl AsRef<str>]) -> Secrets {
    let values: Vec<Secret> = values.iter().map(|value| value.as_ref().into()).collect();
    Secrets::new(None::<(&str, &str)>, &values)
}

fn masked(secrets: &Secrets, text: &str) -> String {
    let mut text = text.to_owned();
    secrets.mask(&mut text);
    text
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
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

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
fn variables_that_look_like_secrets_are_masked_but_not_paths_or_short_values() {
    let is_masked = |name, value| masked(&Secrets::new([(name, value)], &[]), value).contains(MASK);
    assert!(is_masked("SHOP_API_TOKEN", TOKEN));
    assert!(is_masked("DB_PASSWORD", "12345678"));
    assert!(is_masked("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"));
    assert!(is_masked("DATABASE_URL", "postgres://shop:pw@db/shop"));
    assert!(!is_masked("DB_PASSWORD", "1234567"));
    assert!(!is_masked("EDITOR", "emacsclient"));
    assert!(!is_masked("SSH_AUTH_SOCK", "/tmp/ssh-XXXXXXAbCdEf/agent.41"));
    assert!(!is_masked("SIGNING_KEY", "/Users/Ann/Library/Keys/signing"));
    assert!(!is_masked("SIGNING_KEY", "~/.ssh/id_ed25519"));
    assert!(!is_masked("TOKEN_FILE", "secrets/token.txt"));
}

#[test]
fn a_secret_is_masked_in_the_forms_that_programs_print() {
    let variables = [
        ("A_KEY", "first line of it\nsecond line\n"),
        ("A_PASSWORD", r#"it's "quoted""#),
        ("DB", "postgres://shop:hunter2hunter2@db/shop"),
    ];
    let secrets = Secrets::new(variables, &[]);
    for (printed, shown) in [
        ("first line of it\r\nsecond line\r\n", "[redacted]\r\n"),
        ("> second line\n", "> [redacted]\n"),
        (r#"+ echo 'it'\''s "quoted"'"#, "+ echo '[redacted]'"),
        (r#"{"p": "it's \"quoted\""}"#, r#"{"p": "[redacted]"}"#),
        ("password=hunter2hunter2", "password=[redacted]"),
        (r#"env has "postgres://shop:hun"…: use"#, r#"env has "[redacted]"…: use"#),
    ] {
        assert_eq!(masked(&secrets, printed), shown);
    }
    let mut cut = "psql postgres://shop:hunt".to_owned();
    secrets.mask_cut(&mut cut);
    assert_eq!(cut, "psql [redacted]");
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
