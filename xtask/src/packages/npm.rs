//! The npm tarballs: the client, and for each platform a package that holds only the program.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{Package, VERSION, executable, file, files_in, licenses};
use crate::dist::{Entry, pack, read, timestamp};
use crate::program;
use crate::target::{Built, System, Target};

pub fn all(programs: &[Built]) -> Result<Vec<Package>> {
    let manifest: Value =
        serde_json::from_slice(&read(&program::root().join("node/package.json"))?)?;
    let mut carried = BTreeMap::new();
    for built in programs {
        // Node's names do not tell the C libraries apart, and a static program runs beside either.
        let chosen = carried.entry(package_name(built.target)).or_insert(built);
        if built.target.system == System::Musl {
            *chosen = built;
        }
    }
    let carriers = carried.into_values().map(|built| carrier(built, &manifest));
    let mut packages = carriers.collect::<Result<Vec<_>>>()?;
    if compile()? {
        packages.push(client(manifest)?);
    } else {
        eprintln!("left out the npm package jobwarden: it needs npm, to compile its TypeScript");
    }
    Ok(packages)
}

/// Compiles the client into `node/dist`. Gives false if this machine has no npm.
pub fn compile() -> Result<bool> {
    let dir = program::root().join("node");
    let npm = |arguments: &[&str]| {
        let mut command = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" });
        command.args(arguments).current_dir(&dir).stdout(std::io::stderr());
        match command.args(["--loglevel", "error"]).status() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            status => {
                let has_worked = status.context("npm could not be started")?.success();
                ensure!(has_worked, "`npm {}` failed in node/: see above", arguments.join(" "));
                Ok(true)
            }
        }
    };
    let (lock, installed) =
        (read(&dir.join("package-lock.json"))?, dir.join("node_modules/.installed"));
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        if !npm(&["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"])? {
            return Ok(false);
        }
        fs::write(installed, lock)?;
    }
    // What is left of a source file that has gone must not be packed.
    let _ = fs::remove_dir_all(dir.join("dist"));
    npm(&["run", "--silent", "build"])
}

/// Node's `process.platform` and `process.arch`.
fn platform(Target { arch, system }: Target) -> (&'static str, &'static str) {
    let os = match system {
        System::Linux | System::Musl => "linux",
        System::MacOs => "darwin",
        System::Windows => "win32",
    };
    let cpu = match arch {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    (os, cpu)
}

fn package_name(target: Target) -> String {
    let (os, cpu) = platform(target);
    format!("jobwarden-{os}-{cpu}")
}

fn carrier(built: &Built, client: &Value) -> Result<Package> {
    let (os, cpu) = platform(built.target);
    let mut manifest = json!({
        "name": package_name(built.target),
        "description": format!("The program of the package jobwarden, for {os} on {cpu}"),
        "license": client["license"],
        "os": [os],
        "cpu": [cpu],
        // Yarn would otherwise keep it in a zip file, where it cannot run.
        "preferUnplugged": true,
    });
    if built.target.system == System::Linux {
        manifest["libc"] = json!(["glibc"]);
    }
    tarball(manifest, vec![executable(built, "bin")?])
}

fn client(mut manifest: Value) -> Result<Package> {
    let members = manifest.as_object_mut().context("node/package.json is not an object")?;
    members.retain(|key, _| key != "scripts" && key != "devDependencies");
    let carriers: Map<_, _> =
        Target::ALL.map(|it| (package_name(it), VERSION.into())).into_iter().collect();
    members.insert("optionalDependencies".into(), carriers.into());
    let mut entries = files_in("node/dist", "dist")?;
    entries.push(file("README.md", read(&program::root().join("docs/node.md"))?));
    tarball(manifest, entries)
}

fn tarball(mut manifest: Value, mut entries: Vec<Entry>) -> Result<Package> {
    manifest["version"] = VERSION.into();
    entries.push(file("package.json", format!("{manifest:#}\n")));
    entries.extend(licenses("")?);
    let name = manifest["name"].as_str().context("the package has no name")?;
    Ok((format!("{name}-{VERSION}.tgz"), pack("package", &entries, timestamp()?)?))
}
