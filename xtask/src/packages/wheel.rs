//! A wheel for each program: the client, and the program itself as the script `jobwarden`.

use std::io::{Cursor, Write};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{LICENSES, Package, VERSION, executable, file, files_in, licenses};
use crate::dist::{Entry, read};
use crate::program;
use crate::target::{Built, System, Target};

pub fn all(programs: &[Built]) -> Result<Vec<Package>> {
    let has_glibc =
        |arch| programs.iter().any(|it| it.target == Target { arch, system: System::Linux });
    programs.iter().map(|built| wheel(built, has_glibc(built.target.arch))).collect()
}

fn wheel(built: &Built, has_glibc_wheel: bool) -> Result<Package> {
    let (stem, info) = (format!("jobwarden-{VERSION}"), format!("jobwarden-{VERSION}.dist-info"));
    let program = executable(built, &format!("{stem}.data/scripts"))?;
    let platforms = platforms(built.target, &program.bytes, has_glibc_wheel);
    let tags: String = platforms.iter().map(|it| format!("Tag: py3-none-{it}\n")).collect();
    let about = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}");

    let mut entries = files_in("python/jobwarden", "jobwarden")?;
    entries.push(program);
    entries.extend(licenses(&format!("{info}/licenses/"))?);
    entries.push(file(format!("{info}/METADATA"), metadata()?));
    entries.push(file(format!("{info}/WHEEL"), about));
    let record: String = entries.iter().map(record_line).collect();
    entries.push(file(format!("{info}/RECORD"), format!("{record}{info}/RECORD,,\n")));
    Ok((format!("{stem}-py3-none-{}.whl", platforms.join(".")), zip(&entries)?))
}

fn platforms(
    Target { arch, system }: Target,
    program: &[u8],
    has_glibc_wheel: bool,
) -> Vec<String> {
    let manylinux = format!("manylinux_2_{}_{arch}", glibc_needed(program));
    let musllinux = format!("musllinux_1_1_{arch}");
    match (system, arch) {
        (System::Linux, _) => vec![manylinux],
        (System::Musl, _) if has_glibc_wheel => vec![musllinux],
        // A static program runs beside any C library.
        (System::Musl, _) => vec![manylinux, musllinux],
        (System::MacOs, "aarch64") => vec!["macosx_11_0_arm64".into()],
        (System::MacOs, _) => vec![format!("macosx_10_12_{arch}")],
        (System::Windows, "aarch64") => vec!["win_arm64".into()],
        (System::Windows, _) => vec!["win_amd64".into()],
    }
}

/// The newest `GLIBC_2.N` among the symbol versions that a program names. Rust itself needs 2.17.
fn glibc_needed(program: &[u8]) -> u32 {
    let minor = |name: &[u8]| {
        let version = str::from_utf8(name.strip_prefix(b"GLIBC_2.")?).ok()?;
        version.split('.').next()?.parse().ok()
    };
    program.split(|byte| *byte == 0).filter_map(minor).fold(17, u32::max)
}

/// From `pyproject.toml`, so that a build from source gives the same.
fn metadata() -> Result<String> {
    let text =
        |path: &str| Ok::<_, anyhow::Error>(String::from_utf8(read(&program::root().join(path))?)?);
    let manifest: toml_edit::DocumentMut = text("pyproject.toml")?.parse()?;
    let value = |key: &str| {
        let value = manifest["project"].get(key).and_then(toml_edit::Item::as_str);
        value.with_context(|| format!("pyproject.toml lacks project.{key}"))
    };
    let mut head = format!("Metadata-Version: 2.4\nName: jobwarden\nVersion: {VERSION}\n");
    head += &format!("Summary: {}\n", value("description")?);
    head += &format!("Requires-Python: {}\n", value("requires-python")?);
    head += &format!("License-Expression: {}\n", value("license")?);
    head.extend(LICENSES.map(|name| format!("License-File: {name}\n")));
    Ok(format!("{head}Description-Content-Type: text/markdown\n\n{}", text(value("readme")?)?))
}

fn record_line(Entry { path, bytes, .. }: &Entry) -> String {
    let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
    format!("{path},sha256={hash},{}\n", bytes.len())
}

/// Every date is the format's first, so the same files give the same wheel.
fn zip(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated);
    for Entry { path, mode, bytes } in entries {
        archive.start_file(path, options.system(zip::System::Unix).unix_permissions(*mode))?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linux_wheel_claims_no_older_glibc_than_its_program_needs() {
        let program = b"\0GLIBC_2.2.5\0GLIBC_2.34\0GLIBC_2.9\0GLIBC_PRIVATE\0needs GLIBC_2.99\0";
        let target = |system| Target { arch: "aarch64", system };
        assert_eq!(platforms(target(System::Linux), program, true), ["manylinux_2_34_aarch64"]);
        assert_eq!(platforms(target(System::Musl), b"", true), ["musllinux_1_1_aarch64"]);
        assert_eq!(platforms(target(System::Musl), b"", false)[0], "manylinux_2_17_aarch64");
    }
}
