//! The MCP server: any [`ToolSet`] over a pair of byte streams.

mod handler;
mod incoming;
mod transport;

use std::pin::pin;
use std::time::Duration;

use jobwarden_actors::{CancellationToken, Session};
use jobwarden_core::Result;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::ToolSet;

/// The `max_wait` to give a session that is served over MCP, where clients give up at 60 s.
pub const MAX_WAIT: Duration = Duration::from_secs(55);

/// How long calls in flight have to answer once the input has ended, for a client that writes its
/// requests and closes the pipe.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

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
pub async fn serve(
    session: impl Future<Output = Result<Session>> + Send,
    tools: ToolSet,
    read: impl AsyncRead + Send + Unpin + 'static,
    write: impl AsyncWrite + Send + Unpin + 'static,
) {
    let (opened, opening) = watch::channel(None);
    let gone = CancellationToken::new();
    let handler = handler::Handler::new(tools, opening, gone.clone());
    let transport = transport::Lines::new(read, write, gone.clone());
    // Unlike the usual entry, this one does not insist on a handshake. Dropping it stops it.
    let service = pin!(rmcp::service::serve_directly(handler, transport, None).waiting());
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
