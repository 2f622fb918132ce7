//! Builds the `jobwarden` program as its users get it, and puts its worker in a sandbox.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use serde_json::Value;

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Builds the release program, and gives its path wherever cargo is set to put it.
pub fn build() -> Result<PathBuf> {
    build_with(&["build"])
}

/// The same, with this cargo subcommand and its options.
pub fn build_with(subcommand: &[&str]) -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .current_dir(root())
        .args(subcommand)
        .args(["--release", "--locked", "--package", "jobwarden"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cargo could not be started")?;
    ensure!(output.status.success(), "the release build failed: see cargo's messages above");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo did not say where it put the program")
}

/// A sandbox of bubblewrap that protects only `home`. `worker` is the command to run in it.
#[cfg(target_os = "linux")]
pub fn sandbox(home: &Path, worker: &[&std::ffi::OsStr]) -> jobwarden::CommandSandbox {
    let flags = ["bwrap", "--dev-bind", "/", "/", "--ro-bind"].map(std::ffi::OsStr::new);
    let argv = [&flags[..], &[home.as_os_str(); 2], worker].concat();
    jobwarden::CommandSandbox::new("bubblewrap", argv, std::env::vars_os())
}
