//! A job object: every process that its first one leads to, whatever becomes of their parents.

use std::collections::HashSet;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::System::JobObjects::*;

use super::process::Process;
use super::{check, is_code, owned, system_dir, wide};

/// The exit code of a terminated process, which is what a shell gives for KILL.
pub(super) const TERMINATED: u32 = 137;
pub(super) const QUERY: u32 = 0x4;
pub(super) const TERMINATE: u32 = 0x8;
/// How often a list is read again because all that it named had ended.
const MOST_RELISTS: usize = 16;

/// A crash shows no dialog, which would keep its process alive.
pub(super) const LET_GO: u32 = JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
/// Closing the last handle, as the host's death does, ends every process. None may break away:
/// Git Bash would have all of its children do so.
pub(super) const CONTAINED: u32 = LET_GO | JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;

#[derive(Debug)]
pub(super) struct JobObject {
    handle: OwnedHandle,
    was_terminated: AtomicBool,
}

/// A live process of a job.
#[derive(Debug, Clone)]
pub(super) struct Member {
    pub pid: u32,
    /// `None` if it may not be opened.
    pub process: Option<Process>,
}

impl Member {
    pub fn open(pid: u32) -> Option<Self> {
        let process = match Process::open(pid) {
            Ok(process) => process,
            Err(error) if is_code(&error, ERROR_INVALID_PARAMETER) => return None,
            Err(_) => return Some(Self { pid, process: None }),
        };
        let is_console_host = || {
            let host = system_dir().join("conhost.exe");
            process.image().is_some_and(|image| image.as_os_str().eq_ignore_ascii_case(host))
        };
        let counts = !process.has_ended() && !is_console_host();
        counts.then_some(Self { pid, process: Some(process) })
    }
}

impl JobObject {
    /// With a tag, it can be [opened](Self::open) for as long as a handle to it is open.
    pub fn create(tag: Option<u64>, limits: u32) -> io::Result<Self> {
        let name = tag.map(name_of);
        // SAFETY: the name is null or ends with a NUL, and the handle is new.
        let (handle, is_anothers) = unsafe {
            SetLastError(0);
            let handle = CreateJobObjectW(null(), name.as_ref().map_or(null(), Vec::as_ptr));
            (owned(handle)?, GetLastError() == ERROR_ALREADY_EXISTS)
        };
        if is_anothers {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let job = Self { handle, was_terminated: AtomicBool::new(false) };
        job.set_limits(limits).map(|()| job)
    }

    pub fn open(tag: u64, access: u32) -> io::Result<Self> {
        let name = name_of(tag);
        // SAFETY: the name ends with a NUL, and the handle is new.
        let handle = unsafe { owned(OpenJobObjectW(access, 0, name.as_ptr())) }?;
        Ok(Self { handle, was_terminated: AtomicBool::new(false) })
    }

    pub fn raw(&self) -> RawHandle {
        self.handle.as_raw_handle()
    }

    pub fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is that of the class, and has the size that is given.
        check(unsafe {
            SetInformationJobObject(self.raw(), class, (&raw const limits).cast(), size)
        })
    }

    /// Ends every process. They take a moment to go.
    pub fn terminate(&self) {
        self.was_terminated.store(true, Ordering::SeqCst);
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.raw(), TERMINATED) };
    }

    pub fn was_terminated(&self) -> bool {
        self.was_terminated.load(Ordering::SeqCst)
    }

    /// The CPU time of all its processes, living or not.
    pub fn cpu(&self) -> Duration {
        let mut totals = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (JobObjectBasicAccountingInformation, size_of_val(&totals) as u32);
        // SAFETY: the structure is that of the class, and has the size that is given.
        unsafe {
            QueryInformationJobObject(self.raw(), class, (&raw mut totals).cast(), size, null_mut())
        };
        Duration::from_micros((totals.TotalUserTime + totals.TotalKernelTime) as u64 / 10)
    }

    /// Its live processes, less the `conhost.exe` that Windows adds for each console.
    pub fn members(&self) -> io::Result<Vec<Member>> {
        let mut pids = self.pids()?;
        for _ in 0..MOST_RELISTS {
            let mut members: Vec<_> = pids.iter().filter_map(|pid| Member::open(*pid)).collect();
            // Before it was opened, a process may have started another, ended, and left its pid to
            // a stranger. A second list shows both.
            let earlier: HashSet<_> =
                std::mem::replace(&mut pids, self.pids()?).into_iter().collect();
            let now: HashSet<_> = pids.iter().copied().collect();
            members.retain(|member| now.contains(&member.pid));
            if !members.is_empty() || now.is_subset(&earlier) {
                return Ok(members);
            }
        }
        Ok(pids.into_iter().map(|pid| Member { pid, process: None }).collect())
    }

    pub fn pids(&self) -> io::Result<Vec<u32>> {
        const HEADER_WORDS: usize = 8 / size_of::<usize>();
        let mut words = vec![0_usize; 64];
        loop {
            let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&*words) as u32);
            let list = words.as_mut_ptr().cast::<JOBOBJECT_BASIC_PROCESS_ID_LIST>();
            // SAFETY: the buffer is aligned for the list, and has the size that is given.
            let (outcome, listed) = unsafe {
                let outcome =
                    QueryInformationJobObject(self.raw(), class, list.cast(), size, null_mut());
                (check(outcome), (*list).NumberOfProcessIdsInList as usize)
            };
            match outcome {
                Ok(()) if HEADER_WORDS + listed < words.len() => {
                    return Ok(words[HEADER_WORDS..][..listed]
                        .iter()
                        .map(|pid| *pid as u32)
                        .collect());
                }
                Err(error) if !is_code(&error, ERROR_MORE_DATA) => return Err(error),
                _ => words.resize(words.len() * 4, 0),
            }
        }
    }
}

fn name_of(tag: u64) -> Vec<u16> {
    wide(format!(r"Local\jobwarden-{tag}"))
}
