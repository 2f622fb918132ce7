//! The systems that jobwarden is released for, and how the program is built for each.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use crate::program;

/// The C library of CentOS 7, which is the oldest that Rust supports.
const OLDEST_GLIBC: &str = "2.17";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// Linux, with the machine's glibc.
    Linux,
    /// Linux, linked statically with musl.
    Musl,
    MacOs,
    Windows,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target {
    /// `x86_64` or `aarch64`.
    pub arch: &'static str,
    pub system: System,
}

/// The release program for one target.
#[derive(Debug)]
pub struct Built {
    pub target: Target,
    pub path: PathBuf,
}

impl Target {
    pub const ALL: [Self; 7] = [
        Self { arch: "x86_64", system: System::Linux },
        Self { arch: "aarch64", system: System::Linux },
        Self { arch: "x86_64", system: System::Musl },
        Self { arch: "aarch64", system: System::Musl },
        Self { arch: "x86_64", system: System::MacOs },
        Self { arch: "aarch64", system: System::MacOs },
        Self { arch: "x86_64", system: System::Windows },
    ];

    /// The target that this machine builds for by default, whether or not it is one of [`Self::ALL`].
    pub fn host() -> Self {
        let system = match OS {
            "macos" => System::MacOs,
            "windows" => System::Windows,
            _ if cfg!(target_env = "musl") => System::Musl,
            _ => System::Linux,
        };
        Self { arch: ARCH, system }
    }

    /// Takes a [`Self::name`] or a [`Self::triple`].
    pub fn parse(text: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|it| it.name() == text || it.triple() == text) {
            Some(target) => Ok(target),
            None => bail!("the targets are {}", Self::ALL.map(Self::name).join(", ")),
        }
    }

    /// As in the name of an archive.
    pub fn name(self) -> String {
        let system = match self.system {
            System::Linux => "linux",
            System::Musl => "linux-musl",
            System::MacOs => "macos",
            System::Windows => "windows",
        };
        format!("{}-{system}", self.arch)
    }

    /// As Rust names it.
    pub fn triple(self) -> String {
        let system = match self.system {
            System::Linux => "unknown-linux-gnu",
            System::Musl => "unknown-linux-musl",
            System::MacOs => "apple-darwin",
            System::Windows => "pc-windows-msvc",
        };
        format!("{}-{system}", self.arch)
    }

    pub fn file_name(self) -> &'static str {
        if self.system == System::Windows { "jobwarden.exe" } else { "jobwarden" }
    }

    /// What this machine lacks to build for this target, if anything.
    pub fn obstacle(self) -> Option<String> {
        if self == Self::host() {
            None
        } else if self.system == System::Windows && Self::host().system != System::Windows {
            Some("a release links with Microsoft's runtime, so it is built on Windows".into())
        } else if !self.has_standard_library() {
            Some(format!("it needs `rustup target add {}`", self.triple()))
        } else if !self.has_own_linker() && !has_zigbuild() {
            Some("it needs cargo-zigbuild and Zig: `pip install cargo-zigbuild`".into())
        } else {
            None
        }
    }

    /// Builds the release program.
    pub fn build(self) -> Result<Built> {
        if let Some(obstacle) = self.obstacle() {
            bail!("{} cannot be built here: {obstacle}", self.name());
        }
        let triple = self.triple();
        let path = if self.system == System::Linux && has_zigbuild() {
            program::build_with(&["zigbuild", "--target", &format!("{triple}.{OLDEST_GLIBC}")])
        } else if self == Self::host() {
            if self.system == System::Linux {
                eprintln!(
                    "without cargo-zigbuild, the program needs a glibc as new as this machine's"
                );
            }
            program::build()
        } else {
            let verb = if self.has_own_linker() { "build" } else { "zigbuild" };
            program::build_with(&[verb, "--target", &triple])
        }?;
        Ok(Built { target: self, path })
    }

    /// The linkers of Apple and Microsoft serve both processors.
    fn has_own_linker(self) -> bool {
        self.system == Self::host().system && matches!(self.system, System::MacOs | System::Windows)
    }

    fn has_standard_library(self) -> bool {
        let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
        let asked = Command::new(rustc)
            .args(["--print", "target-libdir", "--target", &self.triple()])
            .output();
        asked.is_ok_and(|said| Path::new(String::from_utf8_lossy(&said.stdout).trim()).is_dir())
    }
}

fn has_zigbuild() -> bool {
    let asked = Command::new("cargo-zigbuild").arg("--version").stdout(Stdio::null()).status();
    asked.is_ok_and(|status| status.success())
}
