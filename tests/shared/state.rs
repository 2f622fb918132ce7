//! Asks the system about a process, apart from the product's own ways of doing that.

/// The state letter of a process, unless it is dead.
#[cfg(target_os = "linux")]
pub fn state(pid: u32) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
}

/// The state letter of a process, unless it is dead.
#[cfg(target_os = "macos")]
pub fn state(pid: u32) -> Option<char> {
    let mut ps = std::process::Command::new("/bin/ps");
    let said = ps.args(["-o", "state=", "-p", &pid.to_string()]).output().unwrap().stdout;
    said.trim_ascii().first().map(|letter| char::from(*letter)).filter(|state| *state != 'Z')
}

/// `R` for a process that is not dead. Windows has no other states.
#[cfg(windows)]
pub fn state(pid: u32) -> Option<char> {
    jobwarden::faults::is_running(pid).then_some('R')
}
