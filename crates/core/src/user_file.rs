//! A small text file that a person has written for jobwarden, such as a `.env` or a `Procfile`.

use std::fmt;
use std::path::{Path, PathBuf};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use crate::protocol::fields::{apply, portable};
use crate::{Error, ErrorKind, Result};

/// The text of such a file. `Debug` does not show it, since it may hold secrets.
#[apply(portable)]
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserFile {
    /// Its absolute path, on the machine where the session runs.
    pub path: PathBuf,
    /// It has no byte order mark and no NUL, and its lines end in a newline alone.
    pub text: String,
}

impl UserFile {
    /// The size of the largest file that is taken. A reader needs only one byte more than this.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Takes UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell writes it.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(ErrorKind::Limit.error(format!(
                "{} is larger than the limit of 1 MiB: check that it is the file that you mean",
                path.display()
            )));
        }
        let (encoding, mark_bytes) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let mut text = String::with_capacity(2 * bytes.len() + 16);
        let (outcome, _) = encoding
            .new_decoder_without_bom_handling()
            .decode_to_string_without_replacement(&bytes[mark_bytes..], &mut text, true);
        let file = Self { path: path.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") };
        if let Some(at) = file.text.find('\0') {
            let why = "it has a NUL, so the file is binary, or UTF-16 without a byte order mark: \
                       save it as UTF-8";
            return Err(file.error_at(file.line_of(at), why));
        }
        if outcome != DecoderResult::InputEmpty {
            let why = format!(
                "it is not valid {}, and may be in an encoding such as Latin-1: save the file as UTF-8",
                encoding.name()
            );
            return Err(file.error_at(file.line_of(file.text.len()), why));
        }
        Ok(file)
    }

    /// The number of the line that has this offset of `text`. The first is 1.
    pub fn line_of(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    /// The error for a line that cannot be taken.
    pub fn error_at(&self, line: usize, why: impl fmt::Display) -> Error {
        ErrorKind::InvalidArgument.error(format!("{}, line {line}: {why}", self.path.display()))
    }
}

impl fmt::Debug for UserFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserFile").field("path", &self.path).finish_non_exhaustive()
    }
}
