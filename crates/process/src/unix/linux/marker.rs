//! Reads the marker in a process's environment, which outlasts the tag under `su` and `runuser`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{DumpableBehavior, dumpable_behavior, set_dumpable_behavior};

use super::gvisor;
use super::stat::Stat;
use crate::pool::locked;
use crate::unix::{MARKER, user_id};

/// How often to try for the environment of a process that is in the middle of an exec.
const EXEC_PATIENCE: usize = 200;

/// What a marker says.
#[derive(Debug, Clone, Copy)]
pub(super) struct Marker {
    pub tag: u64,
    /// The job's id and its earliest start time, for a recovery that finds no record of the job.
    pub job: Option<(u64, u64)>,
}

/// The value of a job's marker.
pub fn marker(tag: u64, id: Option<u64>, born: u64) -> String {
    id.map_or_else(|| tag.to_string(), |id| format!("{tag}.{id}.{born}"))
}

fn parse(value: &[u8]) -> Option<Marker> {
    let mut numbers = str::from_utf8(value).ok()?.split('.').map(|number| number.parse().ok());
    let mut next = || numbers.next().flatten();
    Some(Marker { tag: next()?, job: next().zip(next()) })
}

/// It is an error if the environment cannot be read now, as while `su` is changing users.
pub(super) fn marker_of(pid: u32) -> io::Result<Option<Marker>> {
    // A daemon is typically between two programs just when the shell that started it exits. A read
    // that an exec overtakes comes up short without an error, so the length is checked.
    for _ in 0..EXEC_PATIENCE {
        let (environment, length) = as_owner_if_denied(pid, || read_environment(pid))?;
        let marker = environment.split_inclusive(|byte| *byte == 0).find_map(|variable| {
            variable.strip_prefix(MARKER.as_bytes())?.strip_prefix(b"=")?.strip_suffix(b"\0")
        });
        if let Some(marker) = marker {
            return Ok(parse(marker));
        }
        match length {
            Some(length) if length == environment.len() => return Ok(None),
            Some(_) => {}
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// The environment, and the length that the kernel gives for it afterwards.
fn read_environment(pid: u32) -> io::Result<(Vec<u8>, Option<usize>)> {
    let mut environment = Vec::with_capacity(8 << 10);
    // Through `take`, which spares the calls that ask for a size that `/proc` does not know.
    File::open(format!("/proc/{pid}/environ"))?.take(u64::MAX).read_to_end(&mut environment)?;
    let length = match gvisor::is_the_kernel() {
        true => Some(environment.len()),
        false => Stat::of(pid)?.environment_bytes,
    };
    Ok((environment, length))
}

/// Reads something about a process, as that process's user if root is refused.
pub(super) fn as_owner_if_denied<T>(pid: u32, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match read() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && user_id() == 0 => {
            // A process that hides its memory from its own user shows here as root's.
            let owner = fs::metadata(format!("/proc/{pid}/environ"))?;
            if owner.uid() == 0 {
                return Err(error);
            }
            as_user(owner.uid(), owner.gid(), read)
        }
        outcome => outcome,
    }
}

/// Root in a container usually lacks `CAP_SYS_PTRACE`, and may then read the environment of a job
/// under `su` only as that job's user. The ids for file access belong to this thread alone.
fn as_user<T>(user: u32, group: u32, read: impl FnOnce() -> T) -> T {
    // The kernel marks the whole process as not dumpable at each change, which is undone below.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = locked(&ONE_AT_A_TIME);
    let was_dumpable = dumpable_behavior() == Ok(DumpableBehavior::Dumpable);
    // SAFETY: these calls take no pointer. Each gives the earlier id, also when it fails.
    let outcome = unsafe {
        let (own_group, own_user) = (libc::setfsgid(group), libc::setfsuid(user));
        let outcome = read();
        libc::setfsuid(own_user as u32);
        libc::setfsgid(own_group as u32);
        outcome
    };
    if was_dumpable {
        let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
    }
    outcome
}
