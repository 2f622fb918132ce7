//! How the fields of a message cross a link, decided by their types and not one by one.
//!
//! Put `#[apply(request)]` or `#[apply(reply)]` first on a type, in place of deriving serde's
//! traits. A new field then needs no attribute.

pub(crate) use macro_rules_attribute::apply;

/// Derives serde's traits, with one form on every system for paths, and a compact one for bytes.
macro_rules! portable {
    ($($item:tt)*) => {
        #[serde_with::apply(
            OsString => #[serde(with = "serde_with::As::<crate::os_text::OsText>")],
            PathBuf => #[serde(with = "serde_with::As::<crate::os_text::OsText>")],
            Option<OsString> => #[serde(with = "serde_with::As::<Option<crate::os_text::OsText>>")],
            Option<PathBuf> => #[serde(with = "serde_with::As::<Option<crate::os_text::OsText>>")],
            Vec<OsString> => #[serde(with = "serde_with::As::<Vec<crate::os_text::OsText>>")],
            Vec<PathBuf> => #[serde(with = "serde_with::As::<Vec<crate::os_text::OsText>>")],
            Vec<(OsString, OsString)> =>
                #[serde(with = "serde_with::As::<Vec<(crate::os_text::OsText, crate::os_text::OsText)>>")],
            Result<OsString, String> =>
                #[serde(with = "serde_with::As::<Result<crate::os_text::OsText, serde_with::Same>>")],
            Vec<u8> => #[serde(with = "serde_bytes")],
            Option<Vec<u8>> => #[serde(with = "serde_bytes")],
        )]
        #[derive(serde::Serialize, serde::Deserialize)]
        $($item)*
    };
}

/// For a struct that a client sends. A field that has its type's default value is left out, so a
/// server that does not know the field refuses only the requests that use it.
///
/// A field whose type has no default is marked `#[serde_with(skip_apply)]`, and is always sent.
macro_rules! request {
    ($($item:tt)*) => {
        #[serde_with::apply(
            _ => #[serde(default, skip_serializing_if = "crate::protocol::fields::is_default")],
        )]
        #[macro_rules_attribute::apply(crate::protocol::fields::portable)]
        $($item)*
    };
}

/// For a struct that a server sends. A flag, a count, an option or a list that the server does not
/// know is read as empty.
macro_rules! reply {
    ($($item:tt)*) => {
        #[serde_with::apply(
            bool => #[serde(default)],
            u32 => #[serde(default)],
            u64 => #[serde(default)],
            Option<_> => #[serde(default)],
            Vec<_> => #[serde(default)],
        )]
        #[macro_rules_attribute::apply(crate::protocol::fields::portable)]
        $($item)*
    };
}

pub(crate) use {portable, reply, request};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
