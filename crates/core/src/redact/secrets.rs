//! The values to mask, and the forms in which programs print them.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::colours::Layout;
use super::finder::Finder;
use super::{MASK, MIN_SECRET_BYTES, Redactor};
use crate::environment::{is_secret, url_passwords};

/// A variable whose name ends so says where a secret is kept.
const PATH_SUFFIXES: &[&str] = &["_FILE", "_PATH", "_DIR"];
/// A shorter value that begins with a slash is never taken for base64.
const LEAST_BASE64_BYTES: usize = 24;

/// A value that a host wants masked. Text converts to it, and `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value)
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self(value.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// All that is masked for one job. It is cheap to clone, and the default masks nothing.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Finder>>);

impl Secrets {
    /// The values of those `variables` that look like secrets, and the `named` ones.
    pub fn new(
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        named: &[Secret],
    ) -> Self {
        let mut needles: Vec<_> = named.iter().flat_map(|it| forms(it.0.as_bytes())).collect();
        for (name, value) in variables {
            let (name, text) = (name.as_ref().to_string_lossy(), value.as_ref().to_string_lossy());
            if text.len() >= MIN_SECRET_BYTES && is_secret(&name, &text) && !is_path(&name, &text) {
                needles.extend(forms(value.as_ref().as_encoded_bytes()));
                needles.extend(url_passwords(&text).flat_map(|it| forms(it.as_bytes())));
            }
        }
        let finder = Finder::new(needles);
        Self((finder.longest() > 0).then(|| Arc::new(finder)))
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// What masks one stream of output, unless there is nothing to mask.
    pub fn redactor(&self) -> Option<Redactor> {
        self.0.clone().map(Redactor::new)
    }

    /// Masks a whole text, such as a command line or an error. Where it quotes only the start of a
    /// secret, up to an ellipsis, that is masked too.
    pub fn mask(&self, text: &mut String) {
        let Some(mut redactor) = self.redactor() else { return };
        let mut masked = Vec::new();
        redactor.push(std::mem::take(text).into_bytes(), |piece| masked.extend(piece));
        masked.extend(redactor.release());
        for part in String::from_utf8_lossy(&masked).split_inclusive('…') {
            let kept = part.strip_suffix('…').map(|kept| kept.strip_suffix('"').unwrap_or(kept));
            match kept {
                Some(kept) => text.extend([&self.with_end_masked(kept), &part[kept.len()..]]),
                None => text.push_str(part),
            }
        }
    }

    /// Masks a text that may have been cut short, in a secret or even in a character.
    pub fn mask_cut(&self, text: &mut String) {
        if !self.is_empty() {
            self.mask(text);
            *text = self.with_end_masked(text.trim_end_matches(char::REPLACEMENT_CHARACTER));
        }
    }

    fn with_end_masked(&self, text: &str) -> String {
        let from = self.0.as_ref().map_or(text.len(), |it| it.unfinished_from(text.as_bytes()));
        if text.len() - from < MIN_SECRET_BYTES {
            return text.to_owned();
        }
        format!("{}{MASK}", &text[..text.floor_char_boundary(from)])
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// One key in 64 begins with a slash, as base64 has it. Its capitals tell it from a path.
fn is_path(name: &str, value: &str) -> bool {
    let is_base64 = value.len() >= LEAST_BASE64_BYTES
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && value.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= value.len();
    let begins_as_one = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start));
    let is_named_as_one = PATH_SUFFIXES.iter().any(|end| name.to_ascii_uppercase().ends_with(end));
    (begins_as_one || is_named_as_one)
        && !is_base64
        && !value.contains('\n')
        && !value.contains("://")
}

/// The value as it is, on a terminal, in a shell's quotes, in a JSON string, and line by line.
fn forms(value: &[u8]) -> Vec<Vec<u8>> {
    let mut text = Vec::new();
    Layout::of(value, false).append_text(value, &mut text);
    // The line end after a secret stays in the output.
    let text = text.trim_ascii_end();
    let with = |escapes: &[(u8, &str)]| {
        let mut form = Vec::with_capacity(text.len());
        for byte in text {
            match escapes.iter().find(|(plain, _)| plain == byte) {
                Some((_, escaped)) => form.extend(escaped.bytes()),
                None => form.push(*byte),
            }
        }
        form
    };
    let mut forms = vec![
        text.to_vec(),
        with(&[(b'\n', "\r\n")]),
        with(&[(b'\'', r"'\''")]),
        with(&[(b'"', "\\\""), (b'\\', r"\\"), (b'\n', r"\n"), (b'\r', r"\r"), (b'\t', r"\t")]),
    ];
    forms.extend(text.split(|byte| *byte == b'\n').map(|line| line.trim_ascii().to_vec()));
    forms
}
