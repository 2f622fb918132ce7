//! The forms in which programs print a secret.

use std::ffi::OsStr;

use percent_encoding::percent_encode_byte;

use super::colours::Layout;
use super::finder::Needle;
use super::rule::{Credential, Role, credentials};
use super::words::is_plain;

/// What stands between a name and its value in `env`, `export -p`, `set`, JSON, YAML and Python.
const AFTER_NAME: &[&str] = &["=", "=\"", "='", "\":\"", "\": \"", "': '", ": ", ": '", ": \""];
/// A shorter plain value is the start of too many others.
const LEAST_PLAIN_BYTES: usize = 4;
/// The signs that different programs leave as they are in a URL: curl, Python's `quote`, and
/// JavaScript's `encodeURIComponent`, `URLSearchParams` and `URL.password`.
const KEPT_IN_URL: [&str; 5] = ["-._~", "-._~/", "-._~!'()*", "-._*", "-._~!$%&'()*+,"];

/// What to search for, so that the secrets of these variables are masked.
pub(crate) fn needles_of(
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
) -> Vec<Needle> {
    let mut needles = Vec::new();
    for (name, value) in variables {
        let (bytes, value) = (value.as_ref().as_encoded_bytes(), value.as_ref().to_string_lossy());
        for Credential { text, role } in credentials(&name.as_ref().to_string_lossy(), &value) {
            match role {
                // The value's own bytes may not be UTF-8.
                _ if !is_plain(&text) && text == value => needles.extend(anywhere(bytes)),
                _ if !is_plain(&text) => needles.extend(anywhere(text.as_bytes())),
                Role::PasswordOf(user) => {
                    let before = if user.len() < 4 { format!("://{user}:") } else { user + ":" };
                    needles.push(Needle::between(&before, text.as_bytes(), "@"));
                }
                Role::ValueOf(name) if text.len() >= LEAST_PLAIN_BYTES => {
                    let after =
                        |sign| Needle::between(&format!("{name}{sign}"), text.as_bytes(), "");
                    needles.extend(AFTER_NAME.iter().map(after));
                }
                Role::ValueOf(_) | Role::Part => {}
            }
        }
    }
    needles
}

/// The value as it is, on a terminal, in each of a shell's quotings, in JSON and in a URL.
pub(super) fn anywhere(value: &[u8]) -> Vec<Needle> {
    let mut text = Vec::new();
    Layout::of(value, false).append_text(value, &mut text);
    // The line end after a secret stays in the output.
    let text = text.trim_ascii_end();
    let with = |backslashed: &[u8], replaced: &[(u8, &str)]| {
        let mut form = Vec::with_capacity(text.len());
        for byte in text {
            match replaced.iter().find(|(plain, _)| plain == byte) {
                Some((_, escaped)) => form.extend(escaped.bytes()),
                None if backslashed.contains(byte) => form.extend([b'\\', *byte]),
                None => form.push(*byte),
            }
        }
        form
    };
    let controls = &[(b'\n', r"\n"), (b'\r', r"\r"), (b'\t', r"\t")];
    let json = with(b"\"\\", controls);
    let mut forms = vec![
        text.to_vec(),
        with(b"", &[(b'\n', "\r\n")]),
        // `set -x` of bash, and `export -p` of dash.
        with(b"", &[(b'\'', r"'\''")]),
        with(b"", &[(b'\'', r#"'"'"'"#)]),
        // `export -p` of bash, `printf %q`, and `$'…'` or Python's `repr`.
        with(b"\"\\$`", &[]),
        with(b" !\"$&'()*,;<>?[\\]^`{|}", &[]),
        with(b"'\\", controls),
        in_ascii(&json),
        json,
    ];
    for kept in KEPT_IN_URL {
        forms.extend(["%20", "+"].map(|space| in_url(text, kept, space, str::to_owned)));
    }
    forms.extend(["%20", "+"].map(|space| in_url(text, KEPT_IN_URL[0], space, str::to_lowercase)));
    forms.sort_unstable();
    forms.dedup();
    forms.iter().map(|form| Needle::between("", form, "")).collect()
}

/// `spell` gives each escape the case that a program writes it in.
fn in_url(text: &[u8], kept: &str, space: &str, spell: fn(&str) -> String) -> Vec<u8> {
    let mut form = Vec::with_capacity(text.len());
    for &byte in text {
        match byte {
            b' ' => form.extend(space.bytes()),
            _ if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) => form.push(byte),
            _ => form.extend(spell(percent_encode_byte(byte)).bytes()),
        }
    }
    form
}

/// A JSON string as Python writes it.
fn in_ascii(json: &[u8]) -> Vec<u8> {
    let mut form = Vec::with_capacity(json.len());
    for unit in String::from_utf8_lossy(json).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => form.push(byte),
            _ => form.extend(format!("\\u{unit:04x}").bytes()),
        }
    }
    form
}
