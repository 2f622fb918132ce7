//! The session of a server, which may still be opening when a call comes.

use std::time::Duration;

use jobwarden_actors::Session;
use jobwarden_core::{ErrorKind, Result};
use tokio::sync::watch;

/// How long a call waits for a session that is still opening.
const SESSION_WAIT: Duration = Duration::from_secs(30);

pub(super) type Opening = watch::Receiver<Option<Result<Session>>>;

pub(super) async fn opened(mut session: Opening) -> Result<Session> {
    let opened = tokio::time::timeout(SESSION_WAIT, session.wait_for(Option::is_some)).await;
    let Some(session) = opened.ok().and_then(|opened| opened.ok()?.clone()) else {
        return Err(ErrorKind::NotRunning.error(format!(
            "the session has not opened after {} s, so nothing ran: it is still being reached, or \
             waits in a queue; call again",
            SESSION_WAIT.as_secs()
        )));
    };
    session
}
