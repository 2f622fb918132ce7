//! Paths, arguments and environment variables in one serial form for every system.
//!
//! Serde writes an `OsString` as bytes on Unix and as UTF-16 on Windows, and neither system reads
//! the other's form. A link must be able to join the two.

use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Deserializer, Serializer};
use serde_bytes::ByteBuf;
use serde_with::{DeserializeAs, SerializeAs};

/// Bytes as a path, an argument or a variable. Windows takes only UTF-8, and replaces the rest.
pub fn os_string(bytes: Vec<u8>) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes);
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&bytes).into_owned().into();
}

/// Writes an `OsString` or a `PathBuf` as a string, or as bytes if it is not UTF-8.
#[derive(Debug)]
pub struct OsText;

impl<T: AsRef<OsStr>> SerializeAs<T> for OsText {
    fn serialize_as<S: Serializer>(text: &T, to: S) -> Result<S::Ok, S::Error> {
        match text.as_ref().to_str() {
            Some(text) => to.serialize_str(text),
            None => to.serialize_bytes(text.as_ref().as_encoded_bytes()),
        }
    }
}

impl<'de, T: From<OsString>> DeserializeAs<'de, T> for OsText {
    fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        ByteBuf::deserialize(from).map(|bytes| os_string(bytes.into_vec()).into())
    }
}
