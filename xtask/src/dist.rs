//! `cargo xtask dist`: a release archive and its checksum for each system that can be built for,
//! and the Python and Node packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::target::{Built, Target};
use crate::{packages, program};

const DOCUMENTS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];

/// What the program prints about itself, each at the place under a prefix where it is looked for.
const PRINTED: [(&str, &[&str]); 4] = [
    ("share/man/man1/jobwarden.1", &["man"]),
    ("share/bash-completion/completions/jobwarden", &["completions", "bash"]),
    ("share/zsh/site-functions/_jobwarden", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/jobwarden.fish", &["completions", "fish"]),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directory to write to [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Build only for this system, such as aarch64-linux-musl [default: each that can be built here]
    #[arg(long = "target", value_name = "NAME", value_parser = Target::parse)]
    targets: Vec<Target>,
    /// Pack this program for this machine, and build none
    #[arg(long, value_name = "FILE", conflicts_with = "targets")]
    program: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Entry {
    pub path: String,
    pub mode: u32,
    pub bytes: Vec<u8>,
}

pub fn run(args: Args) -> Result<()> {
    let programs = if let Some(path) = args.program {
        vec![Built { target: Target::host(), path: std::path::absolute(path)? }]
    } else {
        let targets = if args.targets.is_empty() { possible_targets() } else { args.targets };
        targets.into_iter().map(Target::build).collect::<Result<Vec<_>>>()?
    };
    let shared = match programs.iter().find(|built| built.target == Target::host()) {
        Some(built) => shared_entries(&built.path)?,
        None => shared_entries(&program::build()?)?,
    };

    let out = args.out.unwrap_or_else(|| program::root().join("target/dist"));
    fs::create_dir_all(&out).with_context(|| format!("{} cannot be created", out.display()))?;
    let out = std::path::absolute(out)?;
    for built in &programs {
        println!("{}", write_archive(built, &shared, &out)?.display());
    }
    packages::write(&programs, &out)
}

/// This machine's own target, and each other for which it has the tools. Says why not the rest.
fn possible_targets() -> Vec<Target> {
    let mut possible = vec![Target::host()];
    for target in Target::ALL.into_iter().filter(|target| *target != Target::host()) {
        match target.obstacle() {
            Some(obstacle) => eprintln!("left out {}: {obstacle}", target.name()),
            None => possible.push(target),
        }
    }
    possible
}

/// An archive is laid out as a prefix, so that unpacking it into one installs it.
fn write_archive(built: &Built, shared: &[Entry], out: &Path) -> Result<PathBuf> {
    let path = format!("bin/{}", built.target.file_name());
    let mut entries = vec![Entry { path, mode: 0o755, bytes: read(&built.path)? }];
    entries.extend_from_slice(shared);
    let stem = format!("jobwarden-{}-{}", env!("CARGO_PKG_VERSION"), built.target.name());
    let archive = pack(&stem, &entries, timestamp()?)?;
    let name = format!("{stem}.tar.gz");
    let checksum = format!("{:x}  {name}\n", Sha256::digest(&archive));
    fs::write(out.join(&name), archive)
        .and_then(|()| fs::write(out.join(format!("{name}.sha256")), checksum))
        .with_context(|| format!("{} cannot be written to", out.display()))?;
    Ok(out.join(name))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("{} cannot be read", path.display()))
}

/// What every archive holds beside its program. `binary` is one that runs on this machine.
fn shared_entries(binary: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (path, arguments) in PRINTED {
        entries.push(Entry { path: path.into(), mode: 0o644, bytes: printed(binary, arguments)? });
    }
    for name in DOCUMENTS {
        let bytes = read(&program::root().join(name))?;
        entries.push(Entry { path: format!("share/doc/jobwarden/{name}"), mode: 0o644, bytes });
    }
    Ok(entries)
}

fn printed(binary: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let call = format!("jobwarden {}", arguments.join(" "));
    let output = Command::new(binary)
        .args(arguments)
        // Help shows the values of the variables that options read, and a builder's are private.
        .env_clear()
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("`{call}` could not be started"))?;
    ensure!(output.status.success(), "`{call}` failed: see its message above");
    ensure!(!output.stdout.is_empty(), "`{call}` printed nothing");
    Ok(output.stdout)
}

/// With `SOURCE_DATE_EPOCH` set, the same files give the same archive.
pub fn timestamp() -> Result<u64> {
    match std::env::var("SOURCE_DATE_EPOCH") {
        Ok(text) => text.parse().context("SOURCE_DATE_EPOCH is not a number of seconds"),
        Err(_) => Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs()),
    }
}

/// Directories get no entries, so that unpacking leaves the modes of existing ones alone.
pub fn pack(stem: &str, entries: &[Entry], modified: u64) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for Entry { path, mode, bytes } in entries {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(*mode);
        header.set_mtime(modified);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{stem}/{path}"), bytes.as_slice())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
