//! Files of variables, as people write and save them.

use std::collections::BTreeMap;
use std::path::Path;

use jobwarden_core::{EnvFile, ErrorKind, Result, UserFile};
use proptest::prelude::*;
use proptest::sample::select;

fn read(bytes: impl AsRef<[u8]>) -> Result<BTreeMap<String, String>> {
    let file = EnvFile::parse(&UserFile::decode(Path::new(".env"), bytes.as_ref())?)?;
    let text = |it: std::ffi::OsString| it.into_string().unwrap();
    Ok(file.variables.into_iter().map(|(name, value)| (text(name), text(value))).collect())
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn each_way_to_write_a_value_gives_what_its_writer_meant() {
    for (text, value) in [
        ("A=", ""),
        ("A= # none", ""),
        ("  export\tA = café au lait  # it's good", "café au lait"),
        ("A=pa$$w#rd${B}", "pa$$w#rd${B}"),
        ("A=#fff", "#fff"),
        ("A=it's a=\"b\"", "it's a=\"b\""),
        ("A=$(touch ran) `id`", "$(touch ran) `id`"),
        (r"A=C:\new\temp\", r"C:\new\temp\"),
        (r"A=' a\n # \' # comment", r" a\n # \"),
        (r#"A="a\n\"b\" \\ \$c \d 'e'""#, "a\n\"b\" \\ $c \\d 'e'"),
        ("A=\"one\r\n\r\n# two\r\nB=3\"\r\n", "one\n\n# two\nB=3"),
        ("A=first\n\u{feff}A=second\u{a0}", "second"),
    ] {
        assert_eq!(read(text).unwrap(), [("A".into(), value.into())].into(), "{text}");
    }
    assert_eq!(read("export=1").unwrap()["export"], "1");
}

#[test]
fn a_reference_to_an_earlier_line_is_filled_in_and_any_other_stays() {
    for (written, value) in [
        ("${HOST}:$PORT/$HOST", "db:5/db"),
        (r#""${HOST} \${HOST} \$HOST""#, "db ${HOST} $HOST"),
        ("'${HOST} $HOST'", "${HOST} $HOST"),
        ("${QUOTED}", "$HOST"),
        ("${A}, again", "first, again"),
        ("${HOST:-x} ${NONE:-x} ${EMPTY:-x} ${NONE-x} [${EMPTY-x}]", "db x x x []"),
        ("${NONE:-db://h:${PORT}/a} ${HOST:-${NONE:-$PORT}}/z}", "db://h:5/a db/z}"),
        ("${NONE:-${OTHER}/x} ${HOST:-${OTHER}/x}", "${OTHER}/x db"),
        ("$HOST ${NONE:-never closed", "$HOST ${NONE:-never closed"),
        (
            "$HOSTS $PATH ${LATER} ${HOST ${HOST%b} ${} $",
            "$HOSTS $PATH ${LATER} ${HOST ${HOST%b} ${} $",
        ),
    ] {
        let text =
            format!("HOST=db\nPORT=5\nEMPTY=\nQUOTED='$HOST'\nA=first\nA={written}\nLATER=1");
        assert_eq!(read(text).unwrap()["A"], value, "{written}");
    }
}

#[test]
fn references_that_multiply_are_refused_with_their_line() {
    let error = read(format!("A=x\n{}", "A=$A$A\n".repeat(64))).unwrap_err();
    assert!(error.message.contains("line 21: the variables that the file refers to"), "{error}");
}

#[test]
fn an_error_names_the_line_and_the_cause_and_quotes_nothing() {
    for (bytes, cause) in [
        (&b"A='1\n'\nhunter2"[..], "line 3: it has no '='"),
        (b"\nsource hunter2 B=1", "line 2: what is before its '='"),
        (b"=hunter2", "line 1: what is before its '='"),
        (b"A=1\r\nB=\"hunter2\r\nC=3", "line 2: the quote that opens"),
        (b"A='hunter2's'", "line 1: its value goes on"),
        (b"A=1\nB=hunter2 caf\xe9", "line 2: it is not valid UTF-8"),
        (&utf16("A=hunter2", u16::to_le_bytes), "line 1: it has a NUL"),
    ] {
        let error = read(bytes).unwrap_err();
        assert!(error.message.contains(cause) && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_may_have_1_mib_and_no_more() {
    let largest = "A=1\n".repeat(UserFile::MAX_BYTES / 4);
    assert_eq!(read(&largest).unwrap()["A"], "1");
    assert_eq!(read(largest + "\n").unwrap_err().kind, ErrorKind::Limit);
}

/// A value, and one way to write it.
fn written_value() -> impl Strategy<Value = (String, String)> {
    let escaped = |it: &str| it.replace('\\', r"\\").replace('"', "\\\"");
    prop_oneof![
        r#"([aé$#\\=]([aé$\\="'#]| [aé$])*)?"#.prop_map(|it| (it.clone(), it)),
        "[aé$#\\\\=\" \n]*".prop_map(|it| (it.clone(), format!("'{it}'"))),
        "[né$#\\\\=\"' \n]*".prop_map(move |it| (it.clone(), format!("\"{}\"", escaped(&it)))),
    ]
}

proptest! {
    #[test]
    fn variables_come_back_however_they_are_laid_out_and_saved(
        lines in prop::collection::vec((
            select(&["", "  ", "export ", "\n\n", "# A='comment\n"][..]),
            "[A-C_]{1,2}",
            select(&["=", " ="][..]),
            written_value(),
            select(&["", " \t", " # it's \"so\""][..]),
        ), 0..8),
        line_end in select(&["\n", "\r\n", "\r"][..]),
    ) {
        let (mut text, mut meant) = (String::new(), BTreeMap::new());
        for (before, name, sign, (value, written), after) in lines {
            text += &format!("{before}{name}{sign}{written}{after}\n").replace('\n', line_end);
            meant.insert(name, value);
        }
        let marked = format!("\u{feff}{text}");
        let (little, big) = (utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes));
        for bytes in [text.into_bytes(), marked.into_bytes(), little, big] {
            prop_assert_eq!(&read(bytes).unwrap(), &meant);
        }
    }

    #[test]
    fn any_text_gives_variables_that_a_process_can_have_or_an_error_with_its_line(
        text in "(export|[A${}:é=\"'#\\\\ \n\r\u{feff}\0])*",
    ) {
        match read(text) {
            Ok(variables) => for (name, value) in variables {
                prop_assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
            },
            Err(error) => prop_assert!(error.message.starts_with(".env, line ")),
        }
    }
}
