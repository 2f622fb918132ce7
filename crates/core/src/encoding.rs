//! Turns output in another encoding into UTF-8.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// An encoding that a job writes in. Parse one from its WHATWG label, such as `gbk`, `shift_jis`
/// or `utf-16le`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    pub(crate) fn is_utf16(self) -> bool {
        self.0 == encoding_rs::UTF_16LE || self.0 == encoding_rs::UTF_16BE
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self, Error> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(|| {
            ErrorKind::InvalidArgument.error(format!(
                "\"{:.60}\" is not an encoding that can be read: use a WHATWG label, such as gbk, shift_jis, euc-kr, windows-1252 or utf-16le",
                label.escape_debug().to_string()
            ))
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl TryFrom<String> for Encoding {
    type Error = Error;

    fn try_from(label: String) -> Result<Self, Error> {
        label.parse()
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        encoding.to_string()
    }
}

/// Decodes one stream, however its writes cut it. What is not in the encoding becomes U+FFFD.
pub struct Decoder(encoding_rs::Decoder);

impl Decoder {
    /// It drops the encoding's own byte order mark, and takes no other as a sign of anything.
    pub fn new(encoding: Encoding) -> Self {
        Self(encoding.0.new_decoder_with_bom_removal())
    }

    /// The characters that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.decode(bytes, false)
    }

    /// What stands for a character that the stream's end has cut, if there is one.
    pub fn finish(mut self) -> Vec<u8> {
        self.decode(&[], true)
    }

    fn decode(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let most = self.0.max_utf8_buffer_length(bytes.len()).expect("a read is far below 1 GiB");
        let mut text = vec![0; most];
        let (_, _, written, _) = self.0.decode_to_utf8(bytes, &mut text, is_last);
        text.truncate(written);
        text.shrink_to_fit();
        text
    }
}
