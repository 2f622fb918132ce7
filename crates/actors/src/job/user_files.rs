//! Reads a user's file for a job, with no more rights than that job has.
//!
//! The host may see what a sandbox or a wrapper hides. So where there is one, a shell inside it
//! does the reading.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jobwarden_core::recipe::Recipe;
use jobwarden_core::{Cause, Command, EnvFile, Error, ErrorKind, Exit, Result, UserFile};
use jobwarden_process::pool::blocking;
use jobwarden_process::read_regular_file;
use tokio::time::timeout;

use super::program;
use crate::engine::Engine;
use crate::unlisted;

const PATIENCE: Duration = Duration::from_secs(10);
/// The most that the jobs of one call get from their files, since each has its own copy.
const MOST_BYTES_OF_CALL: usize = 64 << 20;
/// What the shell tests of the file, with its exit code and the failure if the test does not hold.
const TESTS: [(&str, i32, io::ErrorKind); 4] = [
    ("-e", 101, io::ErrorKind::NotFound),
    ("! -d", 102, io::ErrorKind::IsADirectory),
    ("-f", 103, io::ErrorKind::InvalidInput),
    ("-r", 104, io::ErrorKind::PermissionDenied),
];

/// Reads the file at this absolute path as the job of `recipe` could.
pub(crate) async fn read_user_file(
    engine: &Engine,
    recipe: &Recipe,
    path: &Path,
) -> Result<UserFile> {
    let protections = &recipe.protections;
    let is_enclosed = protections.sandbox.is_some() || !protections.wrappers.is_empty();
    let bytes = if is_enclosed {
        read_inside(engine, recipe, path).await?
    } else {
        let same_path = path.to_owned();
        let reading = blocking(move || read_regular_file(&same_path, UserFile::MAX_BYTES + 1));
        timeout(PATIENCE, reading).await.unwrap_or(Ok(Err(io::ErrorKind::TimedOut.into())))?
    };
    UserFile::decode(path, &bytes.map_err(|cause| explain(path, &cause, is_enclosed))?)
}

/// Fills in the variables of those `files` that lack them. `read` is called once for each path.
pub(crate) async fn fill_env_files<F: Future<Output = Result<UserFile>>>(
    files: Vec<&mut EnvFile>,
    read: impl Fn(PathBuf) -> F,
) -> Result<()> {
    let mut known: HashMap<PathBuf, EnvFile> = HashMap::new();
    let mut bytes = 0;
    for file in files {
        if file.is_read() {
            continue;
        }
        if !known.contains_key(&file.path) {
            let parse = |text: UserFile| EnvFile::parse(&text);
            let parsed = read(file.path.clone()).await.and_then(parse);
            known.insert(file.path.clone(), parsed.map_err(|error| error.about("env_file"))?);
        }
        let parsed = &known[&file.path];
        bytes += parsed.bytes();
        if bytes > MOST_BYTES_OF_CALL {
            return Err(ErrorKind::Limit.error(
                "env_file: the jobs of this call would get more than 64 MiB of variables in all: \
                 start fewer at a time",
            ));
        }
        // The reader may spell the path otherwise, and an approval holds for the recipe's spelling.
        file.path = std::mem::replace(file, parsed.clone()).path;
    }
    Ok(())
}

async fn read_inside(engine: &Engine, recipe: &Recipe, path: &Path) -> Result<io::Result<Vec<u8>>> {
    let file = Command::Argv(vec![path.into()]).line();
    let tests = TESTS.map(|(test, code, _)| format!("[ {test} {file} ] || exit {code}; ")).concat();
    // A wrapper may print too, so the file's bytes stand between two NULs.
    let most = UserFile::MAX_BYTES + 1;
    let script = format!(r"{tests}printf '\0' && head -c {most} < {file} && printf '\0'");
    let program = |sandbox: &_| Ok(program::of_own_script(recipe, script, sandbox));
    let ran = unlisted::run_beside(engine, recipe, program, PATIENCE).await?;
    let failed_test = TESTS.iter().find(|(_, code, _)| ran.exit == Some(Exit::Code(*code)));
    let is_nul = |byte: &u8| *byte == 0;
    let marks = ran.stdout.iter().position(is_nul).zip(ran.stdout.iter().rposition(is_nul));
    Ok(match (failed_test, marks) {
        (Some((.., kind)), _) => Err((*kind).into()),
        (None, Some((first, last))) if ran.succeeded() && first < last => {
            Ok(ran.stdout[first + 1..last].to_vec())
        }
        _ if ran.exit.is_none() => Err(io::ErrorKind::TimedOut.into()),
        _ => Err(io::Error::other(format!("the shell that reads it {}", ran.ending()))),
    })
}

fn explain(path: &Path, cause: &io::Error, is_enclosed: bool) -> Error {
    let path = path.display();
    let or_hidden = if is_enclosed { ", or the job's sandbox hides it" } else { "" };
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound
            .error(format!("{path} does not exist{or_hidden}: create it, or name another file")),
        io::ErrorKind::IsADirectory => ErrorKind::InvalidArgument
            .error(format!("{path} is a directory: name a file"))
            .because(Cause::IsDirectory),
        io::ErrorKind::InvalidInput => ErrorKind::InvalidArgument.error(format!(
            "{path} is a pipe, a socket or a device{or_hidden}: name a regular file"
        )),
        io::ErrorKind::PermissionDenied => ErrorKind::Denied
            .error(format!("{path} may not be read{or_hidden}: name a file that the job can read")),
        _ => ErrorKind::Storage
            .error(format!("{path} cannot be read ({cause}): try again, or name another file")),
    }
}
