//! Keeps a worker's jobs from changing a directory that their sandbox leaves within reach.
//!
//! Landlock cannot take one directory out of a writable tree, so this uses mounts of the worker's own.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use rustix::process::{getegid, geteuid};

/// Makes `directory` read-only for this process and its later children, and keeps them from renaming
/// any directory above it. It does nothing if that is so already. The process must have one thread.
pub fn shield(directory: &Path, is_writable: bool) -> io::Result<()> {
    // A sandbox may hide it altogether.
    let Ok(directory) = directory.canonicalize() else { return Ok(()) };
    let movable: Vec<&Path> =
        directory.ancestors().skip(1).filter(|it| can_be_renamed(it)).collect();
    if movable.is_empty() && !is_writable {
        return Ok(());
    }
    enter_new_namespaces()?;
    mount_on_itself(&directory)?;
    make_read_only(&directory)?;
    // A mount point cannot be renamed. The deepest comes first, so that each copy has those below it.
    movable.into_iter().try_for_each(mount_on_itself)?;
    // Mounts that come from another user namespace are locked, so not even root can undo them.
    enter_new_namespaces()
}

/// `directory` must not be empty. Its removal then fails for that reason only if nothing else forbids
/// it: no permission, no rule of the sandbox, and no mount, not even one that another hides.
fn can_be_renamed(directory: &Path) -> bool {
    std::fs::remove_dir(directory).is_err_and(|it| it.kind() == io::ErrorKind::DirectoryNotEmpty)
}

/// The process keeps its user and its group.
fn enter_new_namespaces() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: it takes no pointer, and these flags leave the descriptors as they are.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) }.into())?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn mount_on_itself(directory: &Path) -> io::Result<()> {
    let path = CString::new(directory.as_os_str().as_bytes())?;
    let flags = libc::MS_BIND | libc::MS_REC;
    // SAFETY: the path outlives the call, and a bind mount reads neither a type nor data.
    check(unsafe { libc::mount(path.as_ptr(), path.as_ptr(), null(), flags, null()) }.into())
}

/// Unlike a remount, this leaves alone the flags that the sandbox has locked.
fn make_read_only(mount: &Path) -> io::Result<()> {
    let path = CString::new(mount.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path and the change outlive the call, which is given the size of the change.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    })
}

fn check(result: libc::c_long) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
