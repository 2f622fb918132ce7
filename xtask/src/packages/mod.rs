//! The Python and Node packages that `cargo xtask dist` writes beside its archives.

pub mod npm;
mod wheel;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::dist::{Entry, read};
use crate::program;
use crate::target::Built;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// A package's file name and contents.
type Package = (String, Vec<u8>);

pub fn write(programs: &[Built], out: &Path) -> Result<()> {
    for (name, bytes) in wheel::all(programs)?.into_iter().chain(npm::all(programs)?) {
        let path = out.join(name);
        fs::write(&path, bytes).with_context(|| format!("{} cannot be written", path.display()))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}

fn file(path: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Entry {
    Entry { path: path.into(), mode: 0o644, bytes: bytes.into() }
}

fn executable(built: &Built, dir: &str) -> Result<Entry> {
    let path = format!("{dir}/{}", built.target.file_name());
    Ok(Entry { path, mode: 0o755, bytes: read(&built.path)? })
}

fn licenses(prefix: &str) -> Result<Vec<Entry>> {
    let license = |name| Ok(file(format!("{prefix}{name}"), read(&program::root().join(name))?));
    LICENSES.into_iter().map(license).collect()
}

/// The files directly in the repository's directory `from`, by name, as files of `to`.
fn files_in(from: &str, to: &str) -> Result<Vec<Entry>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(program::root().join(from)).with_context(|| format!("no {from}"))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            files.push(file(format!("{to}/{}", entry.file_name().display()), read(&entry.path())?));
        }
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(files)
}
