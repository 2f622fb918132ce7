//! A session's name as a file's name.
//!
//! Windows and macOS take `Agent` and `agent` for one file. Windows also drops a last dot, and takes
//! `nul` and `con.1` for devices. There such a name is stored as `+NAME+CAPITALS`, whose last part
//! has a bit for each capital letter, in hexadecimal. No session's name has a `+`.

use jobwarden_core::SessionName;

use crate::platform::CONFUSES_NAMES;

pub(crate) fn of(session: &SessionName) -> String {
    if CONFUSES_NAMES { escaped(session.as_str()) } else { session.as_str().into() }
}

/// The session that has this file name.
pub(crate) fn parse(file_name: &str) -> Option<SessionName> {
    let session = file_name.split('+').nth(1).unwrap_or(file_name).parse().ok()?;
    (of(&session) == file_name).then_some(session)
}

fn escaped(name: &str) -> String {
    let capitals =
        name.bytes().rfold(0_u64, |bits, byte| bits << 1 | u64::from(byte.is_ascii_uppercase()));
    let is_device = matches!(
        name.split('.').next().unwrap_or_default().as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    if capitals != 0 || is_device || name.ends_with('.') {
        format!("+{name}+{capitals:x}")
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_name_that_a_file_system_could_confuse_is_escaped() {
        let names = ["agent-1.b", "Agent", "nul", "com1.x", "console", "a."];
        let files = ["agent-1.b", "+Agent+1", "+nul+0", "+com1.x+0", "console", "+a.+0"];
        assert_eq!(names.map(escaped), files);
    }

    proptest! {
        #[test]
        fn two_sessions_never_share_a_file_and_each_is_read_back(
            a in "[aA][aA.]{0,2}|[aA]{64}",
            b in "[aA][aA.]{0,2}|[aA]{64}",
        ) {
            let on_disk = |name| escaped(name).to_lowercase().trim_end_matches('.').to_owned();
            prop_assert_eq!(on_disk(&a) == on_disk(&b), a == b);
            let session: SessionName = a.parse().unwrap();
            prop_assert_eq!(parse(&of(&session)), Some(session));
        }
    }
}
