//! Joins arguments into the one string that a Windows program gets, so that it splits them back.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;
const PERCENT: u16 = b'%' as u16;
/// What `cmd` and a batch file's parameters take as plain text, beside letters and digits.
const PLAIN_IN_BATCH: &[u8] = br"#$*+-./:?@\_";

/// For a program that splits its line as Microsoft's C runtime does.
pub(super) fn for_program(program: &OsStr, arguments: &[OsString]) -> OsString {
    // The first word knows no escapes, and no path has a quote.
    let mut line: Vec<u16> =
        [QUOTE].into_iter().chain(program.encode_wide()).chain([QUOTE]).collect();
    for argument in arguments {
        // Git Bash's programs would expand wildcards and braces, and take `'` for a quote.
        let is_special =
            |byte: &u8| byte.is_ascii_whitespace() || b"\x0b\"'*?[]{}()~".contains(byte);
        let is_quoted = argument.is_empty() || argument.as_encoded_bytes().iter().any(is_special);
        line.push(b' '.into());
        append(&mut line, argument, is_quoted, |unit| (unit == QUOTE).then_some("\\"));
    }
    OsString::from_wide(&line)
}

/// For `cmd` to run a batch file, such as `npm.cmd`, with no argument taken for a command or a
/// variable.
pub(super) fn for_batch(script: &OsStr, arguments: &[OsString]) -> io::Result<OsString> {
    // No AutoRun, the extensions that the escape of `%` needs, and no expansion of `!`.
    let mut line: Vec<u16> = r#"cmd.exe /d /e:on /v:off /s /c ""#.encode_utf16().collect();
    for (position, word) in [script].into_iter().chain(arguments.iter().map(|it| &**it)).enumerate()
    {
        let bytes = word.as_encoded_bytes();
        if bytes.contains(&b'\n') || bytes.contains(&b'\r') {
            let why = "a batch file cannot be given an argument with a line break";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || PLAIN_IN_BATCH.contains(byte);
        // A batch file that passes on `"%~1"` would have a last backslash escape its own quote.
        let is_quoted = position == 0
            || bytes.is_empty()
            || bytes.ends_with(b"\\")
            || !bytes.iter().all(is_plain);
        line.extend((position > 0).then_some(u16::from(b' ')));
        append(&mut line, word, is_quoted, |unit| match unit {
            // A doubled quote leaves `cmd` inside the quotes, where `&` and `|` are text.
            QUOTE => Some("\""),
            // `%cd:~,%` expands to nothing, and keeps the `%` before it from starting a name.
            PERCENT => Some("%%cd:~,"),
            _ => None,
        });
    }
    line.push(QUOTE);
    Ok(OsString::from_wide(&line))
}

/// `escape` gives what goes before a unit. Backslashes count double before a quote, and only there.
fn append(
    line: &mut Vec<u16>,
    word: &OsStr,
    is_quoted: bool,
    escape: impl Fn(u16) -> Option<&'static str>,
) {
    line.extend(is_quoted.then_some(QUOTE));
    let mut backslashes = 0;
    for unit in word.encode_wide() {
        if unit == QUOTE {
            line.extend(std::iter::repeat_n(BACKSLASH, backslashes));
        }
        backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
        line.extend(escape(unit).unwrap_or_default().encode_utf16().chain([unit]));
    }
    if is_quoted {
        line.extend(std::iter::repeat_n(BACKSLASH, backslashes).chain([QUOTE]));
    }
}
