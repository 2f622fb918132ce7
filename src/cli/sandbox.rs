//! What to allow when a command fails inside the sandbox of an agent's own shell.

use jobwarden_core::Cause;
use rustix::io::Errno;

use super::exit::Failure;
use super::settings::Settings;

struct Sandbox {
    client: &'static str,
    /// As `setup` takes it.
    name: &'static str,
    /// The client sets one of these for the commands of its shell.
    variables: &'static [&'static str],
    /// The setting that lists writable directories, and its file.
    writable: &'static str,
}

const SANDBOXES: [Sandbox; 2] = [
    Sandbox {
        client: "Claude Code",
        name: "claude",
        variables: &["SANDBOX_RUNTIME"],
        writable: "sandbox.filesystem.allowWrite in its settings.json",
    },
    Sandbox {
        client: "Codex",
        name: "codex",
        variables: &["CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_THREAD_ID"],
        writable: "sandbox_workspace_write.writable_roots in its config.toml",
    },
];

/// Adds the remedy to a failure that a client's sandbox has caused.
pub fn explain(failure: Failure, settings: &Settings) -> Failure {
    let is_set = |variable: &&str| std::env::var_os(variable).is_some();
    let sandbox = SANDBOXES.iter().find(|sandbox| sandbox.variables.iter().any(is_set));
    let (Failure::Error(error), Some(sandbox)) = (&failure, sandbox) else { return failure };
    let Sandbox { client, name, writable, .. } = sandbox;
    let tools = format!("use the job tools, which the user gets with `jobwarden setup {name}`");

    let is_caused_by = |errno: Errno| error.os_error == Some(errno.raw_os_error());
    let remedy = match error.cause {
        Some(Cause::HomeUnwritable) if is_caused_by(Errno::ROFS) || is_caused_by(Errno::PERM) => {
            format!(
                "give --home a directory that it leaves writable, such as {}, or have the user make {} \
             and add it to {writable}",
                std::env::temp_dir().join("jobwarden").display(),
                settings.config().home.display(),
            )
        }
        Some(Cause::SocketUnusable) if is_caused_by(Errno::PERM) => {
            format!(
                "it forbids sockets, so use `jobwarden run`, which needs none. For more, {tools}"
            )
        }
        Some(Cause::ForeignProc) => format!("for root it has no /proc of its own, so {tools}"),
        _ => return failure,
    };
    let mut error = error.clone();
    // The remedy has the way out, so no other is added.
    error.cause = None;
    error.message = format!("{}. In {client}'s sandbox: {remedy}", error.message);
    error.into()
}
