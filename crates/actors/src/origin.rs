//! What a job inherits from this process.

use jobwarden_core::recipe::Origin;

/// This process as it is now. The umask is left out, since a child has that anyway.
pub(crate) fn of_this_process() -> Origin {
    Origin {
        cwd: std::env::current_dir().map(Into::into).map_err(|error| error.to_string()),
        env: std::env::vars_os().collect(),
        umask: None,
        home: std::env::home_dir().map(Into::into),
    }
}

/// The same, for a job that another process starts.
pub(crate) fn for_another_process() -> Origin {
    Origin { umask: jobwarden_process::umask(), ..of_this_process() }
}
