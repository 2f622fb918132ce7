//! A client's configuration file: read whole, and replaced in one step or not at all.

use std::fs;
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jobwarden::ErrorKind;
use serde_json::Value;

use super::entry::{Entry, SERVER};
use super::json::{self, Syntax};
use super::toml;
use crate::cli::exit::{Failure, Outcome};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How a file is written, with the key under which it lists the servers.
#[derive(Debug, Clone, Copy)]
pub enum Format {
    Json(&'static str, Syntax),
    Toml(&'static str),
}

#[derive(Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub content: Value,
    pub entry: Option<Entry>,
    format: Format,
    /// `None` if there is no such file yet.
    text: Option<String>,
}

impl Format {
    /// The whole content, and jobwarden's entry in it.
    pub fn parse(self, text: &str) -> Result<(Value, Option<Entry>), String> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let (key, content, table) = match self {
            Self::Json(key, syntax) => (key, json::parse(text, syntax)?, "an object"),
            Self::Toml(key) => (key, toml::parse(text)?, "a table"),
        };
        let (servers, entry) = (&content[key], &content[key][SERVER]);
        let levels =
            [("its top level", &content), (key, servers), (&format!("{key}.{SERVER}"), entry)];
        if let Some((place, _)) = levels.iter().find(|(_, v)| !v.is_object() && !v.is_null()) {
            return Err(format!("{place} is not {table}"));
        }
        let entry = entry.as_object().cloned().map(Entry);
        Ok((content, entry))
    }

    /// `text` with the fields of `entry`, or without any entry. All else stays as it was.
    pub fn edit(self, text: &str, entry: Option<&Entry>) -> Result<String, String> {
        let old = self.parse(text)?.1.unwrap_or_default();
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let edited = match (self, entry) {
            (Self::Json(key, syntax), Some(entry)) => json::set(body, syntax, key, entry)?,
            (Self::Json(key, syntax), None) => json::remove(body, syntax, key)?,
            (Self::Toml(key), Some(entry)) => toml::set(body, key, &old, entry)?,
            (Self::Toml(key), None) => toml::remove(body, key)?,
        };
        Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
    }
}

impl ConfigFile {
    pub fn read(path: PathBuf, format: Format) -> Outcome<Self> {
        let mut file = Self { path, content: Value::Null, entry: None, format, text: None };
        let bytes = match fs::read(&file.path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(file),
            Err(error) => return Err(file.fault(format!("it cannot be read: {error}"))),
        };
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            file.fault(format!("line {line} is not UTF-8: save the file as UTF-8"))
        })?;
        (file.content, file.entry) = format.parse(&text).map_err(|cause| file.fault(cause))?;
        file.text = Some(text);
        Ok(file)
    }

    pub fn read_again(&self) -> Outcome<Self> {
        Self::read(self.path.clone(), self.format)
    }

    /// Of a client's files, the first with an entry, else the first that exists, else the first.
    pub fn in_force(files: &[Self]) -> &Self {
        let with_entry = files.iter().find(|file| file.entry.is_some());
        with_entry.or_else(|| files.iter().find(|file| file.text.is_some())).unwrap_or(&files[0])
    }

    /// A file of this format that holds only `entry`.
    pub fn sample(&self, entry: &Entry) -> Outcome<String> {
        self.format.edit("", Some(entry)).map_err(|cause| self.fault(cause))
    }

    /// Sets the entry, or with `None` removes it.
    pub fn save(&self, entry: Option<&Entry>) -> Outcome<()> {
        let old = self.text.as_deref().unwrap_or_default();
        let new = self.format.edit(old, entry).map_err(|cause| self.fault(cause))?;
        replace(&self.path, &new).map_err(|error| {
            self.fault(format!("it cannot be written: {error}; --print shows what to change"))
        })
    }

    pub fn fault(&self, cause: impl AsRef<str>) -> Failure {
        let message = format!("{} is left as it is: {}", self.path.display(), cause.as_ref());
        ErrorKind::Storage.error(message).into()
    }
}

/// Keeps the file's mode and owner, and a link to it, as from a repository of dotfiles.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut target = std::path::absolute(path)?;
    // Reading the file has ruled out a loop. `canonicalize` would fail on a link to a new file.
    while let Ok(next) = fs::read_link(&target) {
        target.pop();
        target.push(next);
    }
    let folder = target.parent().unwrap_or(&target);
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&target) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        // Only root may give a file away. Anyone else keeps it, as with an editor.
        #[cfg(unix)]
        let _ = std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&target)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const JSON: Format = Format::Json("servers", Syntax::CommentsAndTrailingCommas);
    const TOML: Format = Format::Toml("servers");

    /// Some of `parts` in any order, with either line ending.
    fn file_of(parts: &'static [&str]) -> impl Strategy<Value = String> {
        let chosen = prop::sample::subsequence(parts, 0..=parts.len()).prop_shuffle();
        (chosen, prop::sample::select(&["\n", "\r\n"][..]))
            .prop_map(|(parts, ending)| parts.concat().replace('\n', ending))
    }

    fn files() -> impl Strategy<Value = (Format, String)> {
        let json = file_of(&[
            "  // kept\n",
            "  /* kept */\n",
            "\n",
            "  \"a\": 1.50, // kept\n",
            "\t\"servers\": {\"other\": {\"command\": \"x\"}},\n",
            "  \"servers\": {\n    // kept\n  },\n",
            "  \"servers\": null,\n",
            "  \"servers\": {\n // kept\n \"jobwarden\": {\"args\": [\"old\"]}\n},\n",
        ]);
        let toml = file_of(&[
            "# kept\n",
            "\n",
            "a = 1_0 # kept\n",
            "b = '''\n[servers.jobwarden]\n'''\n",
            "[servers]\n",
            "[servers.other]\ncommand = 'x'\n",
            "[servers.jobwarden]\nargs = ['old']\n[more]\n",
            "[[list]]\n",
        ]);
        prop_oneof![
            json.prop_map(|members| (JSON, format!("{{\n{members}}}"))),
            toml.prop_map(|text| (TOML, text)),
        ]
    }

    fn without_entry(mut content: Value) -> Value {
        if let Some(servers) = content["servers"].as_object_mut() {
            servers.remove(SERVER);
        }
        if content["servers"].is_null() {
            content["servers"] = json!({});
        }
        content
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn an_edit_changes_the_entry_and_no_other_value_or_comment(
            (format, text) in files(),
            args in prop::collection::vec("(?s).{0,6}", 0..3),
        ) {
            let (before, _) = format.parse(&text).unwrap();
            let entry = Entry::from(json!({ "command": "c", "args": args }));
            let added = format.edit(&text, Some(&entry)).unwrap();
            let removed = format.edit(&added, None).unwrap();
            for (edited, expected) in [(added, Some(entry)), (removed, None)] {
                let (after, found) = format.parse(&edited).unwrap();
                prop_assert_eq!(found, expected, "{}", edited);
                prop_assert_eq!(without_entry(after), without_entry(before.clone()), "{}", edited);
                prop_assert_eq!(edited.matches("kept").count(), text.matches("kept").count());
            }
        }

        #[test]
        fn a_damaged_file_is_refused_or_stays_readable(
            (format, text) in files(),
            place: prop::sample::Index,
            damage in "[\\[\\]{}\",:=#/*.a\n]{0,2}",
        ) {
            let (start, end) = text.split_at(place.index(text.len() + 1));
            let text = format!("{start}{damage}{}", end.get(1..).unwrap_or_default());
            let entry = Entry::from(json!({ "args": ["new"] }));
            if let Ok(edited) = format.edit(&text, Some(&entry)) {
                prop_assert_eq!(&format.parse(&edited).unwrap().1.unwrap().0["args"], &json!(["new"]));
            }
        }
    }
}
