//! The MCP server: any [`ToolSet`] over a pair of byte streams. It also has the methods that a
//! host in another language needs: events, approvals, pipes, and every set of tools.

mod as_text;
mod earlier;
mod frame;
mod guard;
mod handler;
mod host;
mod incoming;
mod opening;
mod outbox;
mod pipes;
mod question;
mod roots;
mod terms;
mod transport;
mod wake;

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use jobwarden_actors::{CancellationToken, Session};
use jobwarden_core::Result;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

#[doc(hidden)]
pub use self::as_text::serve_as_text;
#[doc(hidden)]
pub use self::guard::check_gemini;
pub use self::host::Approver;
use crate::{Profile, ToolSet};

/// The longest wait for a client that has no [`Profile`], since most give up at 60 s.
pub const MAX_WAIT: Duration = Profile::USUAL_WAIT;

/// How [`serve_with`] serves its client. Start from `default` and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The client's profile. Without one, a client that gives a known name gets only that
    /// profile's `max_wait` and `always_load`, and so does any client of a dialect.
    pub client: Option<Profile>,
    /// The longest wait, in place of the profile's or [`MAX_WAIT`]. `Duration::MAX` is no limit.
    /// The session's own `max_wait` holds as well.
    pub max_wait: Option<Duration>,
    /// The directory in which the session starts jobs, for the instructions to name.
    pub cwd: Option<PathBuf>,
    /// Start jobs in the client's first root instead, if it offers one.
    pub prefer_root: bool,
    /// The session's policy, if that is to ask this client.
    pub approver: Option<Approver>,
    /// Let jobs pass the rules and the sandbox of a client that jobwarden knows, by `client` or by
    /// its name. Otherwise a start that the client cannot judge is denied.
    pub unguarded: bool,
    /// Give test runs, installs and tracebacks as they were printed.
    pub no_fold: bool,
    /// Jobs run on another machine. The client's rules hold there, and its sandbox cannot.
    pub is_far: bool,
    /// Have the first result of the native tools tell the [`earlier`](Session::earlier) jobs of the
    /// directory where jobs start. That takes `cwd` or a root, and a session of this process.
    pub earlier: bool,
    /// With `earlier`, do so for the calls of a host in another language too.
    pub earlier_for_host: bool,
    /// The jobwarden program, which a client's sandbox runs as its worker. The default is the one
    /// on `PATH`.
    pub program: Option<PathBuf>,
}

/// How long calls in flight have to answer once the input has ended, for a client that writes its
/// requests and closes the pipe.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

/// Like [`serve_with`], with no profile. Only the session limits a wait, so give it [`MAX_WAIT`].
pub async fn serve(
    session: impl Future<Output = Result<Session>> + Send,
    tools: ToolSet,
    read: impl AsyncRead + Send + Unpin + 'static,
    write: impl AsyncWrite + Send + Unpin + 'static,
) {
    let options = Options { max_wait: Some(Duration::MAX), ..Options::default() };
    serve_with(session, tools, options, read, write).await;
}

/// Serves `tools` to one client, and returns when it goes: when `read` ends or `write` fails.
///
/// The handshake is optional, and neither it nor `tools/list` waits for `session`. A call waits
/// 30 s for it and then says so; if it failed to open, each call gives the cause. Calls run
/// concurrently, as tasks of the current runtime.
///
/// This does not close the session. A client that goes has cancelled nothing, so a start, send or
/// kill that is still in flight runs on after the return; waits and reads are dropped. Shutting
/// the runtime down drops the rest, which ends the job of such a start, so a client of a detached
/// session exits without that.
pub async fn serve_with(
    session: impl Future<Output = Result<Session>> + Send,
    tools: ToolSet,
    options: Options,
    read: impl AsyncRead + Send + Unpin + 'static,
    write: impl AsyncWrite + Send + Unpin + 'static,
) {
    let (opened, opening) = watch::channel(None);
    let gone = CancellationToken::new();
    let approver = options.approver.clone();
    let outbox = outbox::Outbox::new(write, gone.clone());
    let pipes = pipes::Pipes::new(opening.clone(), outbox.clone(), gone.clone());
    let handler = handler::Handler::new(tools, options, opening, gone.clone());
    let transport = transport::Lines::new(read, outbox, pipes, gone.clone());
    // Unlike the usual entry, this one does not insist on a handshake. Dropping it stops it.
    let service = rmcp::service::serve_directly(handler, transport, None);
    if let Some(approver) = approver {
        approver.connect(service.peer());
    }
    let service = pin!(service.waiting());
    // This is dropped first, so that calls do not take the service's end for the client's cancel.
    let _leaving = gone.clone().drop_guard();
    let open = async {
        opened.send_replace(Some(session.await));
        std::future::pending().await
    };
    let leave = async {
        gone.cancelled().await;
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        biased;
        () = open => {}
        _ = service => {}
        () = leave => {}
    }
}
