//! The values to mask, and who asks for that.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::finder::{Finder, Needle};
use super::forms::{anywhere, needles_of};
use super::shared::{SharedSecrets, Sources};
use super::{MASK, MIN_SECRET_BYTES, Redactor};

/// How far the secrets among a job's variables are masked, from the least to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Redaction {
    /// Not at all.
    Off,
    /// In all that is stored or shown, except to the starter of a piped job.
    #[default]
    Usual,
    /// For that starter too. A host that asks for this asks it for all its clients.
    Always,
}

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
pub struct Secrets(Option<Sources>);

impl Secrets {
    /// The values of those `variables` that look like secrets, and the `named` ones.
    pub fn new(
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        named: &[Secret],
    ) -> Self {
        Self::of_needles(needles_of(variables), named, None, &[])
    }

    /// These needles and `named` values, and whatever is `shared` at the time. If one of the `known`
    /// has the same needles, its tables are used.
    pub(crate) fn of_needles(
        mut needles: Vec<Needle>,
        named: &[Secret],
        shared: Option<Arc<SharedSecrets>>,
        known: &[&Self],
    ) -> Self {
        for Secret(value) in named {
            let lines = value.lines().map(str::trim_ascii).chain([value.as_str()]);
            let long_lines = lines.filter(|line| line.len() >= MIN_SECRET_BYTES);
            needles.extend(long_lines.flat_map(|line| anywhere(line.as_bytes())));
        }
        let needles = Finder::in_order(needles);
        if needles.is_empty() && shared.is_none() {
            return Self(None);
        }
        let mut finders = known.iter().filter_map(|it| Some(&it.0.as_ref()?.own));
        let same = finders.find(|finder| finder.needles() == needles).cloned();
        let own = same.unwrap_or_else(|| Arc::new(Finder::new(needles)));
        Self(Some(Sources { own, shared }))
    }

    /// Whether there is nothing to mask, and never will be.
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

    /// Whether output that had this text would be likely to have it masked: it holds a secret, or is
    /// a telling part of one.
    pub fn hides(&self, text: &str) -> bool {
        let Some(sources) = &self.0 else { return false };
        let mut masked = text.to_owned();
        self.mask_cut(&mut masked);
        // Such as `ghp_`, which is no word.
        let is_prefix = text.len() >= 3 && text.ends_with(['-', '_']);
        let is_part = |needle: &Needle| {
            is_prefix && needle.text.starts_with(text.as_bytes())
                || text.len() >= MIN_SECRET_BYTES
                    && memchr::memmem::find(&needle.text, text.as_bytes()).is_some()
        };
        masked != text || sources.finder().needles().iter().filter(|it| it.is_bare()).any(is_part)
    }

    fn with_end_masked(&self, text: &str) -> String {
        let Some(sources) = &self.0 else { return text.to_owned() };
        let from = sources.finder().unfinished(text.as_bytes()).secret_from;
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
