//! Paths, arguments and variables in one serial form for every system. Use it with `serde(with)`.
//!
//! Serde writes an `OsString` as bytes on Unix and as UTF-16 on Windows, and neither system reads
//! the other's form. This is the Unix form everywhere, so that a link can join the two.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An `OsString`, as serde writes it on Unix.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename = "OsString")]
pub enum OsText {
    /// Its bytes, which are UTF-8 on Windows.
    Unix(Vec<u8>),
}

/// Bytes as a path, an argument or a variable. Windows takes only UTF-8, and replaces the rest.
pub fn os_string(bytes: Vec<u8>) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes);
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&bytes).into_owned().into();
}

/// A value that holds `OsString`s.
pub trait HasOsText: Sized {
    /// The same, with an [`OsText`] for each.
    type Portable: Serialize + DeserializeOwned;

    /// What to write.
    fn to_portable(&self) -> Self::Portable;

    /// What was read.
    fn from_portable(portable: Self::Portable) -> Self;
}

/// Writes the portable form.
pub fn serialize<T: HasOsText, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
    value.to_portable().serialize(to)
}

/// Reads the portable form.
pub fn deserialize<'de, T: HasOsText, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::Portable::deserialize(from).map(T::from_portable)
}

macro_rules! has_os_text {
    ($($type:ty => $portable:ty, |$value:pat_param| $to:expr, |$read:pat_param| $from:expr;)*) => {$(
        impl HasOsText for $type {
            type Portable = $portable;

            fn to_portable(&self) -> $portable {
                let $value = self;
                $to
            }

            fn from_portable($read: $portable) -> Self {
                $from
            }
        }
    )*};
}

has_os_text! {
    OsString => OsText,
        |text| OsText::Unix(text.as_encoded_bytes().to_vec()),
        |OsText::Unix(bytes)| os_string(bytes);
    PathBuf => OsText,
        |path| OsText::Unix(path.as_os_str().as_encoded_bytes().to_vec()),
        |OsText::Unix(bytes)| os_string(bytes).into();
    (OsString, OsString) => (OsText, OsText),
        |(name, value)| (name.to_portable(), value.to_portable()),
        |(name, value)| (OsString::from_portable(name), OsString::from_portable(value));
    Option<OsString> => Option<OsText>,
        |text| text.as_ref().map(OsString::to_portable),
        |text| text.map(OsString::from_portable);
    Result<OsString, String> => Result<OsText, String>,
        |text| text.as_ref().map(OsString::to_portable).map_err(String::clone),
        |text| text.map(OsString::from_portable);
}

impl<T: HasOsText> HasOsText for Vec<T> {
    type Portable = Vec<T::Portable>;

    fn to_portable(&self) -> Self::Portable {
        self.iter().map(T::to_portable).collect()
    }

    fn from_portable(portable: Self::Portable) -> Self {
        portable.into_iter().map(T::from_portable).collect()
    }
}
