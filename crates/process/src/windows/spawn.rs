//! Creates a process, inside its job object from its first instruction.
//!
//! `std` and command-group can only move a suspended process into a job afterwards, so a host that
//! dies in between leaves it behind. They also hand it every inheritable handle of the host.
//!
//! A program of a Store package is the exception. Windows puts it in its package's job object, and
//! can nest another job object only below that one, so it is moved in while it is suspended.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use jobwarden_core::compare_names;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, HANDLE_FLAG_INHERIT, SetHandleInformation,
};
use windows_sys::Win32::System::Console::HPCON;
use windows_sys::Win32::System::JobObjects::AssignProcessToJobObject;
use windows_sys::Win32::System::Threading::*;

use super::command::CommandLine;
use super::job::{JobObject, TERMINATED};
use super::process::Process;
use super::{check, is_code, owned, wide};

pub(super) struct Spawn<'a> {
    pub command: &'a CommandLine,
    /// `None` is this process's own, as for `cwd`.
    pub env: Option<&'a [(OsString, OsString)]>,
    pub cwd: Option<&'a Path>,
    pub streams: Streams,
    pub job: Option<&'a JobObject>,
    pub flags: PROCESS_CREATION_FLAGS,
}

/// A child's standard streams.
pub(super) enum Streams {
    None,
    /// Stdin, stdout and stderr.
    Handles([OwnedHandle; 3]),
    /// A pseudoconsole, which must stay open during the start.
    Console(HPCON),
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<Process> {
        let Some(job) = self.job else { return Ok(self.create(None, 0)?.0) };
        if !is_in_store_directory(&self.command.program) {
            match self.create(Some(job), 0) {
                // A package can be installed elsewhere, too.
                Err(error) if is_code(&error, ERROR_ACCESS_DENIED) => {}
                created => return Ok(created?.0),
            }
        }
        let (process, thread) = self.create(None, CREATE_SUSPENDED)?;
        // SAFETY: these take no pointer, and all three handles are open.
        unsafe {
            let running = check(AssignProcessToJobObject(job.raw(), process.raw()))
                .and_then(|()| check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into()));
            if running.is_err() {
                TerminateProcess(process.raw(), TERMINATED);
            }
            running.map(|()| process)
        }
    }

    /// The new process, and its first thread.
    fn create(
        &self,
        job: Option<&JobObject>,
        more_flags: PROCESS_CREATION_FLAGS,
    ) -> io::Result<(Process, OwnedHandle)> {
        let mut startup = STARTUPINFOEXW::default();
        let info = &mut startup.StartupInfo;
        info.cb = size_of::<STARTUPINFOEXW>() as u32;
        // Even with none to give: a child of a pseudoconsole would get the host's redirected stdio.
        info.dwFlags = STARTF_USESTDHANDLES;

        let (job, inherited) = (job.map(JobObject::raw), self.streams.inherited()?);
        let mut attributes = Attributes::new()?;
        if let Some(job) = &job {
            attributes.point_to(PROC_THREAD_ATTRIBUTE_JOB_LIST, job)?;
        }
        if let Some(handles) = &inherited {
            [info.hStdInput, info.hStdOutput, info.hStdError] = *handles;
            attributes.point_to(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles)?;
        }
        if let Streams::Console(console) = self.streams {
            attributes.set(
                PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
                console as _,
                size_of::<HPCON>(),
            )?;
        }
        startup.lpAttributeList = attributes.raw();

        let (program, mut line) = (wide(&self.command.program), wide(&self.command.line));
        let (env, cwd) = (self.env.map(environment_block), self.cwd.map(wide));
        let mut made = PROCESS_INFORMATION::default();
        // SAFETY: every string ends with a NUL, and all that the attributes point to outlives the
        // call. Both handles are new.
        unsafe {
            check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                inherited.is_some().into(),
                self.flags | more_flags | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                env.as_ref().map_or(null(), |block| block.as_ptr().cast()),
                cwd.as_ref().map_or(null(), Vec::as_ptr),
                (&raw const startup).cast(),
                &mut made,
            ))?;
            Ok((Process::new(made.dwProcessId, owned(made.hProcess)?), owned(made.hThread)?))
        }
    }
}

/// Packages, and the aliases that start them, are in directories of this name.
fn is_in_store_directory(program: &Path) -> bool {
    program.iter().any(|name| name.eq_ignore_ascii_case("WindowsApps"))
}

impl Streams {
    /// Makes the handles inheritable, as late as can be: a child that the host starts by other
    /// means while they are open gets them too.
    fn inherited(&self) -> io::Result<Option<[*mut c_void; 3]>> {
        let Self::Handles(handles) = self else { return Ok(None) };
        let handles = handles.each_ref().map(AsRawHandle::as_raw_handle);
        for handle in handles {
            // SAFETY: the handle is open.
            check(unsafe {
                SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT)
            })?;
        }
        Ok(Some(handles))
    }
}

/// Sorted, as Windows requires. Of two names that differ only by case, the later one counts.
fn environment_block(env: &[(OsString, OsString)]) -> Vec<u16> {
    let mut variables: Vec<_> = env.iter().rev().collect();
    variables.sort_by(|a, b| compare_names(&a.0, &b.0));
    variables.dedup_by(|a, b| compare_names(&a.0, &b.0).is_eq());
    let assignments =
        variables.into_iter().map(|(name, value)| [&**name, value].join("=".as_ref()));
    assignments.flat_map(wide).chain([0, 0]).collect()
}

/// An attribute list. It keeps pointers to its values, which must outlive its use.
struct Attributes(Vec<usize>);

impl Attributes {
    const MOST: u32 = 3;

    fn new() -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: the first call only gives the size, which the second call's buffer has.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), Self::MOST, 0, &mut size);
            let mut list = vec![0; size.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(
                list.as_mut_ptr().cast(),
                Self::MOST,
                0,
                &mut size,
            ))?;
            Ok(Self(list))
        }
    }

    fn raw(&mut self) -> LPPROC_THREAD_ATTRIBUTE_LIST {
        self.0.as_mut_ptr().cast()
    }

    fn point_to<T>(&mut self, attribute: u32, value: &T) -> io::Result<()> {
        self.set(attribute, std::ptr::from_ref(value).cast(), size_of::<T>())
    }

    fn set(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        // SAFETY: the list is initialised, and only stores the pointer.
        check(unsafe {
            UpdateProcThreadAttribute(
                self.raw(),
                0,
                attribute as usize,
                value,
                size,
                null_mut(),
                null(),
            )
        })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialised.
        unsafe { DeleteProcThreadAttributeList(self.raw()) };
    }
}
