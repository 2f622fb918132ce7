//! Keeps a job from writing outside some directories, with Landlock.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};

/// The rules for a child that may write only to devices and beneath `writable`.
pub fn write_rules(writable: &[PathBuf]) -> io::Result<OwnedFd> {
    let unsupported = |_| {
        let cause = "that takes Linux 5.19 with Landlock enabled, since an older Landlock refuses \
                     every rename between directories: wrap jobs in bubblewrap instead";
        io::Error::new(io::ErrorKind::Unsupported, cause)
    };
    // Version 2 lets files move between directories, and version 3 also covers `truncate`.
    let all = AccessFs::from_write(ABI::V3);
    let of_files = AccessFs::WriteFile | AccessFs::Truncate;
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))
        .and_then(|rules| rules.set_compatibility(CompatLevel::BestEffort).handle_access(all))
        .and_then(Ruleset::create)
        .map_err(unsupported)?;
    let mut allow = |path: &Path, access: BitFlags<AccessFs>| {
        let fd = PathFd::new(path).map_err(io::Error::other)?;
        (&mut rules).add_rule(PathBeneath::new(fd, access)).map(drop).map_err(io::Error::other)
    };
    allow("/dev".as_ref(), of_files)?;
    // POSIX semaphores and shared memory are files there. Not every container has it.
    let _ = allow("/dev/shm".as_ref(), all);
    for path in writable {
        allow(path, if path.is_dir() { all } else { of_files })?;
    }
    Option::<OwnedFd>::from(rules).ok_or_else(|| io::ErrorKind::Unsupported.into())
}
