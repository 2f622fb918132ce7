//! Asks a user's login shell what their profile sets up, and adds that to a job's variables.
//!
//! The shell's report has up to three parts, and a profile may print anything around them: its
//! [definitions](super::definitions), its environment between two marks, and a mark which says that
//! the profile ran to its end.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::definitions::Definitions;
use super::{assignment, program_name};
use crate::os_text::os_string;

/// What `tty` prints where there is no terminal. In a job that has one, a variable with this value
/// is given that terminal's path.
pub const NO_TERMINAL: &str = "not a tty";

/// The variables that describe one process, and not the place where it was started.
pub const OF_PROCESS: [&str; 6] =
    ["_", "PWD", "OLDPWD", "SHLVL", "JOBWARDEN_JOB", "JOBWARDEN_HEAVY_TICKETS"];

const SYSTEM_DIRECTORIES: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

const PROFILE_ENDS: &str = "jobwarden-profile-ends";

/// The profile may have set options that change how arrays expand.
const ZSH_NAMES: &str = r#"emulate zsh
printf '\0jobwarden-definitions\0'
for __name in ${(k)functions} ${(k)aliases}; do
    if (( ${+builtins[$__name]} )); then continue; fi
    if (( ${+commands[$__name]} )); then __kind=wrapper; else __kind=name; fi
    printf '%s\0%s\0\0' $__kind "$__name"
done
printf '\0'"#;

const FISH_NAMES: &str = r"printf '\0jobwarden-definitions\0'
for __name in (functions --names) (abbr --list)
    contains -- $__name (builtin --names); and continue
    set -l __kind name
    command -sq -- $__name; and set __kind wrapper
    printf '%s\0%s\0\0' $__kind $__name
end
printf '\0'";

/// These print the variables that macOS removes from the environment of `/usr/bin/env`.
const ZSH_LOADER_VARIABLES: &str = r#"for __name in ${(k)parameters[(I)DYLD_*]}; do
    if [[ ${parameters[$__name]} == *export* ]]; then printf '%s=%s\0' $__name "${(P)__name}"; fi
done;"#;
const FISH_LOADER_VARIABLES: &str = r#"for __name in (set --names --export | string match 'DYLD_*')
    printf '%s=%s\0' $__name "$$__name"
end;"#;

/// Prints the environment, in the syntax that all usual shells share. `more` prints some of it first.
fn print_variables(more: &str) -> String {
    format!("echo jobwarden-env-begins; {more} /usr/bin/env -0; echo jobwarden-env-ends")
}

/// The commands that make `shell` report on its profile. The second is for when the first fails.
///
/// nvm and conda set themselves up in the file of an interactive shell. If that file ends the shell,
/// the files of a login alone are the next best.
pub fn login_commands(shell: &OsStr) -> [Vec<OsString>; 2] {
    let after = |names: &str, more: &str| {
        format!("{names}\n{}; echo {PROFILE_ENDS}", print_variables(more))
    };
    let (flags, script) = match &*program_name(shell) {
        "bash" => (&["--noprofile", "-l", "-i"][..], include_str!("login.bash").to_owned()),
        "zsh" => (&["-l", "-i"][..], after(ZSH_NAMES, ZSH_LOADER_VARIABLES)),
        "fish" => (&["-l", "-i"][..], after(FISH_NAMES, FISH_LOADER_VARIABLES)),
        _ => (&["-l", "-i"][..], after("", "")),
    };
    // A shell that the profile starts in place of this one reads its commands from stdin. The
    // comment is the answer to a question that the profile may ask first.
    let launcher = format!("exec \"$@\" <<'END'\n#\n{}\nEND", print_variables(""));
    let command = |flags: &[&str], script: &str| {
        let launcher = ["/bin/sh", "-c", &launcher, "sh"].map(OsString::from);
        let arguments = flags.iter().copied().chain(["-c", script]).map(OsString::from);
        launcher.into_iter().chain([shell.to_owned()]).chain(arguments).collect()
    };
    [command(flags, &script), command(&["-l"], &print_variables(""))]
}

/// What a login shell has, beyond the environment that it was launched with.
#[derive(Default)]
pub struct Profile {
    /// The variables that the launch lacked.
    variables: Vec<(OsString, OsString)>,
    /// The directories of its `PATH` that the launch lacked.
    directories: Vec<PathBuf>,
    /// Its functions and aliases.
    pub definitions: Definitions,
    /// Whether all of the profile was read.
    pub is_whole: bool,
}

impl Profile {
    /// Reads the output of one of the [`login_commands`]. `None` if that has no whole environment.
    pub fn parse(launch: &[(OsString, OsString)], output: &[u8]) -> Option<Self> {
        let (begins, ends) = (b"jobwarden-env-begins\n", b"\0jobwarden-env-ends\n");
        let (before, after) = output.split_at(memmem::rfind(output, ends)?);
        let listed = &before[memmem::rfind(before, begins)? + begins.len()..];
        let mut profile = Self {
            definitions: Definitions::parse(before),
            is_whole: memmem::find(after, PROFILE_ENDS.as_bytes()).is_some(),
            ..Self::default()
        };
        for (name, value) in listed.split(|byte| *byte == 0).filter_map(assignment) {
            let (name, value) = (os_string(name), os_string(value));
            match launch.iter().rfind(|(other, _)| *other == name) {
                Some((_, launched)) if name == "PATH" => {
                    profile.directories = new_directories(launched, std::env::split_paths(&value));
                }
                Some(_) => {}
                None if OF_PROCESS.iter().any(|own| name == *own) => {}
                // The login shell had no terminal, however it or its locale says that.
                None if name == "GPG_TTY" => profile.variables.push((name, NO_TERMINAL.into())),
                None => profile.variables.push((name, value)),
            }
        }
        Some(profile)
    }

    /// Adds what `variables` lacks. On `PATH` its directories keep their order, so that an active
    /// venv stays in front, and the profile's go before the system's.
    pub fn fill_in(&self, variables: &mut Vec<(OsString, OsString)>) {
        if let Some((_, path)) = variables.iter_mut().rfind(|(name, _)| name == "PATH") {
            let mut merged: Vec<PathBuf> = std::env::split_paths(path).collect();
            let is_system =
                |dir: &PathBuf| SYSTEM_DIRECTORIES.iter().any(|it| dir == Path::new(it));
            let at = merged.iter().position(is_system).unwrap_or(merged.len());
            merged.splice(at..at, new_directories(path, self.directories.iter().cloned()));
            if let Ok(merged) = std::env::join_paths(merged) {
                *path = merged;
            }
        }
        for variable @ (name, _) in &self.variables {
            if variables.iter().all(|(other, _)| other != name) {
                variables.push(variable.clone());
            }
        }
    }
}

/// Those of `directories` that are not on `path`, each once.
fn new_directories(path: &OsStr, directories: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> = std::env::split_paths(path).collect();
    let known = all.len();
    for directory in directories {
        if !directory.as_os_str().is_empty() && !all.contains(&directory) {
            all.push(directory);
        }
    }
    all.split_off(known)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_profiles_directories_go_before_the_first_of_the_system() {
        for (launch, profile, merged) in [
            ("/venv:/usr/bin:/opt", "/shims:/usr/bin:/late", "/venv:/shims:/late:/usr/bin:/opt"),
            ("/a:/b:/bin/", "/b:/new::/a:/new:/bin", "/a:/b:/new:/bin/"),
            ("/a", "/new:/a", "/a:/new"),
        ] {
            let mut variables = vec![("PATH".into(), launch.into())];
            let output =
                format!("hello\njobwarden-env-begins\nPATH={profile}\0jobwarden-env-ends\n");
            Profile::parse(&variables, output.as_bytes()).unwrap().fill_in(&mut variables);
            assert_eq!(variables, [("PATH".into(), merged.into())]);
        }
    }
}
