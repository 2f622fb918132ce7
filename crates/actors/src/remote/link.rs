//! The ways to a session in another process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::protocol::handshake::IfUnserved;
use jobwarden_core::text::inert;

/// How [`Session::connect`](crate::Session::connect) reaches a session in another process.
#[derive(educe::Educe, Clone)]
#[educe(Debug)]
pub struct Link {
    pub(super) route: Route,
    pub(super) if_unserved: IfUnserved,
    pub(super) patience: Duration,
    pub(super) heartbeat: Duration,
    pub(super) lazy: bool,
    pub(super) prompts: bool,
    #[educe(Debug(ignore))]
    pub(super) relay: Option<Relay>,
}

#[derive(Debug, Clone)]
pub(super) enum Route {
    /// With the program that serves.
    Socket(PathBuf),
    Via(Via),
}

#[derive(Debug, Clone)]
pub(super) struct Via {
    pub prefix: Vec<OsString>,
    /// What messages call it.
    pub label: String,
    /// None for a command that may wait in a scheduler's queue.
    pub login_limit: Option<Duration>,
}

impl Via {
    pub fn is_ssh(&self) -> bool {
        position_of("ssh", &self.prefix) == Some(0)
    }
}

/// A silence is found by the fifth check at the latest, and so within the promised 20 s.
const HEARTBEAT: Duration = Duration::from_millis(3500);

pub(super) type Relay = Arc<dyn Fn(&str) + Send + Sync>;

impl Link {
    fn new(route: Route, if_unserved: IfUnserved) -> Self {
        let (patience, heartbeat) = (Duration::from_secs(45), HEARTBEAT);
        Self { route, if_unserved, patience, heartbeat, lazy: false, prompts: false, relay: None }
    }

    /// The session's socket in the home. If nobody serves it, the error is
    /// [`NotRunning`](jobwarden_core::ErrorKind::NotRunning).
    pub fn socket() -> Self {
        Self::new(Route::Socket(PathBuf::new()), IfUnserved::Fail)
    }

    /// The session's socket. Whenever nobody serves it, `program`, which is jobwarden, is started
    /// as its detached server, with the home and the limits of the configuration.
    pub fn launching(program: impl Into<PathBuf>) -> Self {
        Self::new(Route::Socket(program.into()), IfUnserved::Launch)
    }

    /// The stdio of `PREFIX jobwarden serve --stdio`. The far end starts a detached server if
    /// there is none, so the session outlives the link. Jobs get the far end's directory and
    /// environment, and it keeps its own home and limits where the configuration has the defaults.
    pub fn via(prefix: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let mut prefix: Vec<OsString> = prefix.into_iter().map(Into::into).collect();
        let label = label(&prefix.join(" ".as_ref()).to_string_lossy());
        // Inside an allocation, srun would start a far end for each of its tasks, all on one stdin.
        if let Some(at) = position_of("srun", &prefix) {
            prefix.splice(at + 1..at + 1, ["--ntasks=1", "--nodes=1"].map(OsString::from));
        }
        Self::new(Route::Via(Via { prefix, label, login_limit: None }), IfUnserved::Launch)
    }

    /// Like [`Self::via`], through `ssh` with the user's own configuration, less any
    /// `RemoteCommand`, beside which ssh would run no other command.
    pub fn host(host: &str) -> Self {
        let prefix = ["ssh", "-T", "-oRemoteCommand=none", "--", host].map(OsString::from).into();
        let (label, login_limit) = (label(&format!("ssh {host}")), Some(Duration::from_secs(40)));
        Self::new(Route::Via(Via { prefix, label, login_limit }), IfUnserved::Launch)
    }

    /// Never starts a server, at either end.
    pub fn served_only(self) -> Self {
        Self { if_unserved: IfUnserved::Fail, ..self }
    }

    /// Never starts a server: a session that nobody serves is opened as its
    /// [`history`](crate::JobSystem::history). One that has never existed is
    /// [`NotFound`](jobwarden_core::ErrorKind::NotFound).
    ///
    /// A session whose server speaks another version of the protocol is read from the disk too.
    /// Closing it sends that server TERM, and calls that need the server fail with its pid.
    pub fn or_history(self) -> Self {
        Self { if_unserved: IfUnserved::ReadHistory, ..self }
    }

    /// Makes connecting return at once, while the link comes up in the background. Its failure is
    /// then the first call's.
    pub fn lazy(self) -> Self {
        Self { lazy: true, ..self }
    }

    /// Sets how long a call waits for the link to come up: 45 s by default. The attempt goes on
    /// after that, so a place in a scheduler's queue is kept for the next call.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sets how often the link is checked while a call is in flight: every 3.5 s by default, on a
    /// socket at least every 3 s, and at most every 10 ms. After four checks without an answer a
    /// link through a command counts as broken, and a call on a socket fails.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat: heartbeat.max(Duration::from_millis(10)), ..self }
    }

    /// Lends this process's terminal to a command that asks there for a password or a host key,
    /// until it has logged in. Without this, such a login fails with a message that says so.
    pub fn prompting(self) -> Self {
        Self { prompts: true, ..self }
    }

    /// Has `relay` told each line that a command prints while it is slow to come up, such as its
    /// place in a queue. Control characters are made visible.
    pub fn relay(self, relay: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { relay: Some(Arc::new(relay)), ..self }
    }
}

/// Where a prefix runs `program`: as its first word, or later with an option, as in `ssh host srun -u`.
fn position_of(program: &str, prefix: &[OsString]) -> Option<usize> {
    let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    (0..prefix.len()).find(|at| {
        Path::new(&prefix[*at]).ends_with(program)
            && (*at == 0 || prefix.get(at + 1).is_some_and(is_option))
    })
}

fn label(command: &str) -> String {
    format!("`{:.200}`", inert(command))
}
