//! Finding a program, and handing it its arguments and variables.

use std::path::Path;

use jobwarden_core::{Command, ErrorKind};
use jobwarden_process::{Program, native};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::puppet::{argv, output_of, program};

/// A directory such as Node's, with `npm.cmd` beside an `npm` that is for another shell.
fn npm(dir: &Path, arguments: &[&str]) -> Program {
    let script = format!("@\"{}\" puppet arguments %*\r\n", argv(&[])[0].display());
    std::fs::write(dir.join("npm.cmd"), script).unwrap();
    std::fs::write(dir.join("npm"), "#!/bin/sh\n").unwrap();
    let mut npm = program(&[]);
    npm.command = Command::Argv(["npm"].iter().chain(arguments).map(Into::into).collect());
    npm.env.push(("PATH".into(), dir.into()));
    npm
}

fn refusal(program: Program) -> ErrorKind {
    native().unwrap().start(program).err().expect("it started").kind
}

#[tokio::test]
async fn any_arguments_arrive_as_they_were_given() {
    let words = proptest::collection::vec("[a \t\n\"'\\\\%&^*é語]{0,6}", 1500);
    let words = words.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let echoed = output_of(program(&[&["arguments"], &words[..]].concat())).await;
    assert_eq!(echoed, format!("{words:?}"));
}

#[tokio::test]
async fn a_batch_file_is_found_by_its_bare_name_and_no_argument_becomes_a_command() {
    let dir = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
    let words = ["run", "a b", "", "x&echo no", "\"&echo no&\"", "a|b>c", "^", "!OS!", r"c:\a b\"];
    assert_eq!(output_of(npm(dir.path(), &words)).await, format!("{words:?}"));
    assert_eq!(refusal(npm(dir.path(), &["a\necho no"])), ErrorKind::InvalidArgument);
}

#[tokio::test]
async fn no_argument_of_a_batch_file_becomes_a_variable() {
    let (dir, words) = (tempfile::tempdir().unwrap(), ["%OS%", "100%", "%%"]);
    assert_eq!(output_of(npm(dir.path(), &words)).await, format!("{words:?}"));
}

#[test]
fn a_bare_name_is_not_looked_for_in_the_directory_of_the_job() {
    let dir = tempfile::tempdir().unwrap();
    let mut npm = npm(dir.path(), &[]);
    npm.env.push(("Path".into(), r";C:\nowhere".into()));
    npm.cwd = dir.path().into();
    assert_eq!(refusal(npm), ErrorKind::SpawnFailed);
}

#[test]
fn a_line_that_is_too_long_a_missing_directory_and_confinement_are_refused() {
    assert_eq!(refusal(program(&["arguments", &"x".repeat(40_000)])), ErrorKind::Limit);
    assert_eq!(
        refusal(Program { cwd: r"C:\nowhere".into(), ..program(&["stay"]) }),
        ErrorKind::SpawnFailed
    );
    assert_eq!(
        refusal(Program {
            confinements: vec![jobwarden_core::recipe::Confinement {
                directories: vec![],
                temporary: None
            }],
            ..program(&["stay"])
        }),
        ErrorKind::Unsupported
    );
}

#[tokio::test]
async fn of_two_variables_that_differ_by_case_the_later_counts() {
    let env = [("b", "0"), ("NAME", "old"), ("Name", "new")].map(|(a, b)| (a.into(), b.into()));
    let said = output_of(Program { env: env.into(), ..program(&["variable", "name"]) }).await;
    assert_eq!(said, r#"Some("new")"#);
}

#[tokio::test]
async fn a_last_backslash_does_not_escape_a_quote_that_a_batch_file_adds() {
    let dir = tempfile::tempdir().unwrap();
    let npm = npm(dir.path(), &[r"c:\a\", "b"]);
    let script = format!("@\"{}\" puppet arguments \"%~1\" \"%~2\"\r\n", argv(&[])[0].display());
    std::fs::write(dir.path().join("npm.cmd"), script).unwrap();
    assert_eq!(output_of(npm).await, format!("{:?}", [r"c:\a\", "b"]));
}
