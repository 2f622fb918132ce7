//! Sends Ctrl+C or Ctrl+Break to a job.
//!
//! Only a process that is attached to a console can do that, and a host's console must not change.
//! A library has no program of its own to start, so the helper is the host's own, started with a
//! command line that [`before_main`] recognises. The host's `main` never runs in it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::ptr::{null, null_mut};
use std::time::Duration;

use jobwarden_core::Exit;
use windows_sys::Win32::System::Console::*;
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Threading::*;

use super::command::CommandLine;
use super::ctrl_c::ignores_ctrl_c;
use super::job::{self, JobObject, Member};
use super::spawn::{Spawn, Streams};

/// The helper's command line is this, the event and the job's tag.
const HELPER_NAME: &str = "jobwarden-interrupt";
const HELPER_PATIENCE: Duration = Duration::from_secs(10);

/// What has come of a console event. The numbers are the helper's exit codes. None is zero, which a
/// program that knew nothing of this might give.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Delivery {
    /// No console of the job can be reached.
    Unreachable = 71,
    /// It was Ctrl+C, and every process that it could reach is set to ignore that.
    Ignored = 72,
    Delivered = 73,
}

/// The C runtime calls what is in this section before `main`, and before C++ constructors.
#[used]
#[unsafe(link_section = ".CRT$XCT")]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// Delivers a console event. This blocks.
pub(super) fn send(tag: u64, event: u32) -> Delivery {
    run_helper(tag, event).unwrap_or(Delivery::Unreachable)
}

/// As [`send`], with Ctrl+Break for a job that ignores Ctrl+C. Git Bash does so unless one of its
/// standard streams is a console, and hands that down to every program that it starts.
pub(super) fn ask_to_end(tag: u64, event: u32) -> Delivery {
    match send(tag, event) {
        Delivery::Ignored => send(tag, CTRL_BREAK_EVENT),
        delivery => delivery,
    }
}

fn run_helper(tag: u64, event: u32) -> io::Result<Delivery> {
    if !is_in_program() {
        return Ok(Delivery::Unreachable);
    }
    let line = format!("{HELPER_NAME} {event} {tag}").into();
    let job = JobObject::create(None, job::CONTAINED)?;
    let helper = Spawn {
        command: &CommandLine { program: std::env::current_exe()?, line },
        env: None,
        cwd: None,
        streams: Streams::None,
        job: Some(&job),
        flags: DETACHED_PROCESS,
    }
    .start()?;
    helper.ends_within(HELPER_PATIENCE);
    let is_reported = |delivery: &Delivery| helper.exit() == Some(Exit::Code(*delivery as i32));
    let reported = [Delivery::Delivered, Delivery::Ignored].into_iter().find(is_reported);
    Ok(reported.unwrap_or(Delivery::Unreachable))
}

/// False in a DLL, whose host would start as usual, and know nothing of the helper's task.
fn is_in_program() -> bool {
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let (address, mut module) = ((&raw const BEFORE_MAIN).cast(), null_mut());
    // SAFETY: with these flags the address is only compared.
    unsafe {
        GetModuleHandleExW(flags, address, &mut module) != 0 && module == GetModuleHandleW(null())
    }
}

extern "C" fn before_main() {
    // SAFETY: the command line ends with a NUL, which is no letter of the name and ends the search.
    let is_helper = unsafe {
        let line = windows_sys::Win32::System::Environment::GetCommandLineW();
        HELPER_NAME.bytes().enumerate().all(|(at, letter)| *line.add(at) == u16::from(letter))
    };
    if !is_helper {
        return;
    }
    let words: Vec<_> = std::env::args_os().collect();
    let number = |word: &OsStr| word.to_str()?.parse::<u64>().ok();
    if let [_, event, tag] = &words[..]
        && let (Some(event), Some(tag)) = (number(event), number(tag))
    {
        let delivery = deliver(tag, event as u32).unwrap_or(Delivery::Unreachable);
        // SAFETY: this takes no pointer.
        unsafe { ExitProcess(delivery as u32) };
    }
}

/// In the helper: visits each console of the job once. An event reaches all processes of a console,
/// so one that a stranger shares is left alone.
fn deliver(tag: u64, event: u32) -> io::Result<Delivery> {
    unsafe extern "system" fn survive(_event: u32) -> i32 {
        1
    }
    let job = JobObject::open(tag, job::QUERY)?;
    let (mut visited, mut best) = (HashSet::new(), Delivery::Unreachable);
    for member in job.members()? {
        // SAFETY: these take no pointer but to a function. Attaching forgets earlier handlers.
        let is_attached = !visited.contains(&member.pid)
            && unsafe {
                FreeConsole();
                AttachConsole(member.pid) != 0
                    && SetConsoleCtrlHandler(None, 1) != 0
                    && SetConsoleCtrlHandler(Some(survive), 1) != 0
            };
        if is_attached {
            let (sharers, ours) = (console_processes(), job.pids()?);
            let is_stranger = |pid: &u32| {
                *pid != std::process::id() && !ours.contains(pid) && Member::open(*pid).is_some()
            };
            let heeds = |pid: &u32| ours.contains(pid) && ignores_ctrl_c(*pid) != Some(true);
            if !sharers.iter().any(is_stranger) {
                let is_heeded = event != CTRL_C_EVENT || sharers.iter().any(heeds);
                best = best.max(if is_heeded { raise(event) } else { Delivery::Ignored });
            }
            visited.extend(sharers);
        }
    }
    Ok(best)
}

/// Sends an event to every process of this one's console.
fn raise(event: u32) -> Delivery {
    // SAFETY: this takes no pointer.
    let is_sent = unsafe { GenerateConsoleCtrlEvent(event, 0) } != 0;
    if is_sent { Delivery::Delivered } else { Delivery::Unreachable }
}

/// The processes of this one's console. There are none if it has no console.
pub(super) fn console_processes() -> Vec<u32> {
    let mut pids = vec![0; 64];
    loop {
        // SAFETY: the buffer has the length that is given.
        let count = unsafe { GetConsoleProcessList(pids.as_mut_ptr(), pids.len() as u32) } as usize;
        let fits = count <= pids.len();
        pids.resize(count, 0);
        if fits {
            return pids;
        }
    }
}
