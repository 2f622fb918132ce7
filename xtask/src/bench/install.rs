//! Installs the peers by package name, outside the tree.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn peers(dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir)?;
    ensure!(
        !dir.canonicalize()?.starts_with(crate::program::root().canonicalize()?),
        "--peers must lie outside the tree"
    );
    let conda = dir.join("conda");
    let mut micromamba = Command::new("micromamba");
    micromamba
        .args([
            "create",
            "-q",
            "-y",
            "-c",
            "conda-forge",
            "pueue=4.0.3",
            "tmux=3.6a",
            "nodejs=26.10.0",
            "-p",
        ])
        .arg(&conda);
    let mut npm = Command::new(conda.join("bin/npm"));
    npm.env("PATH", format!("{}/bin:{}", conda.display(), std::env::var("PATH")?));
    npm.args([
        "install",
        "--ignore-scripts",
        "@openai/codex@0.177.3",
        "@wonderwhy-er/desktop-commander@0.3.5",
        "--prefix",
    ])
    .arg(dir);
    let mut venv = Command::new("python3");
    venv.args(["-m", "venv"]).arg(dir.join("venv"));
    let mut pip = Command::new(dir.join("venv/bin/pip"));
    pip.args(["install", "--quiet", "honcho==2.0.0"]);
    for mut command in [micromamba, npm, venv, pip] {
        let name = command.get_program().display().to_string();
        let status = command
            .stdout(std::io::stderr())
            .status()
            .with_context(|| format!("{name} could not be started"))?;
        ensure!(status.success(), "{name} failed: see its messages above");
    }
    Ok(())
}
