//! The far end of a link through a command.

use std::path::Path;

use jobwarden_core::protocol::handshake::{Hello, IfUnserved, Opening, Purpose};
use jobwarden_core::{ErrorKind, Result, SessionName};
use jobwarden_process::link::Socket;
use tokio::time::{Instant, sleep};

use super::bridge::bridge;
use super::discovery::{Found, served_or_history};
use super::frame::Channel;
use super::handshake::with_settings;
use super::holder::{HANDOVER_PATIENCE, HANDOVER_PAUSE, busy_holders};
use super::launch::dial_or_launch;
use super::link::Link;
use super::listener::Listener;
use super::socket::Address;
use crate::{CancellationToken, Config, JobSystem, Session};

impl Link {
    /// Is the far end of a [`via`](Self::via) link on `stream`, as `jobwarden serve --stdio` is,
    /// until the link ends or `stop` is cancelled. Errors go to the client. `program` is the
    /// jobwarden that serves lasting sessions.
    pub async fn answer(stream: Socket, program: &Path, config: Config, stop: CancellationToken) {
        let mut channel = Channel::new(stream);
        let Some(Opening { settings, purpose }) =
            stop.run_until_cancelled(channel.welcome()).await.flatten()
        else {
            return;
        };
        let config = with_settings(config, settings);
        match purpose {
            Purpose::Sessions => {
                channel.answer_open(Self::socket().sessions(&config).await).await;
            }
            Purpose::SessionOf(job) => {
                channel.answer_open(Self::socket().session_of(job, &config).await).await;
            }
            Purpose::Session(name, IfUnserved::ServeInLink, hello) => {
                own(channel, &name, hello, config, &stop).await;
            }
            Purpose::Session(name, if_unserved, hello) => {
                let hello = Hello { origin: Some(crate::origin::for_another_process()), ..hello };
                let reaching = async {
                    match find(&name, if_unserved, program, &config, &hello).await {
                        Ok(Found::Served(server)) => bridge(channel, server).await,
                        Ok(Found::History(history)) => match Listener::unbound(&history) {
                            Ok(listener) => listener.server.serve_client(channel, hello).await,
                            Err(error) => channel.answer_open::<()>(Err(error)).await,
                        },
                        Err(error) => channel.answer_open::<()>(Err(error)).await,
                    }
                };
                stop.run_until_cancelled(reaching).await;
            }
        }
    }
}

async fn find(
    name: &SessionName,
    if_unserved: IfUnserved,
    program: &Path,
    config: &Config,
    hello: &Hello,
) -> Result<Found> {
    config.validate()?;
    let address = Address::new(&config.home, name)?;
    match if_unserved {
        IfUnserved::Launch => {
            dial_or_launch(&address, program, config, hello).await.map(Found::Served)
        }
        IfUnserved::ReadHistory => served_or_history(&address, config, hello).await,
        _ => {
            if let Some(channel) = address.dial(hello).await? {
                return Ok(Found::Served(channel));
            }
            let system = JobSystem::open(config.clone()).await?;
            Err(match busy_holders(&system, vec![name.clone()]).await?.pop() {
                Some(holder) => address.unreachable(holder.pid),
                None => address.unserved(),
            })
        }
    }
}

/// Serves a session in this process, and ends its jobs with the link.
async fn own(
    mut channel: Channel,
    name: &SessionName,
    hello: Hello,
    config: Config,
    stop: &CancellationToken,
) {
    let opening = async {
        let system = JobSystem::open(config.clone()).await?;
        let session = take_over(&system, name, &config).await?;
        // A home that cannot hold a socket only keeps a person from looking in.
        let listener = session.listen().await.or_else(|_| Listener::unbound(&session))?;
        Ok((system, listener))
    };
    let (system, listener) = match opening.await {
        Ok(opened) => opened,
        Err(error) => return channel.answer_open::<()>(Err(error)).await,
    };
    let _guard = listener.server.enter();
    let ending = async {
        tokio::select! {
            () = listener.closed() => {}
            () = stop.cancelled() => listener.close().await,
        }
    };
    tokio::select! {
        () = listener.server.serve_client(channel, hello) => {}
        () = ending => {}
    }
    drop(listener);
    system.shutdown().await;
}

/// Only this client knows the name, so whoever serves it is the far end of its earlier link, which
/// has not noticed that it is dead.
async fn take_over(system: &JobSystem, name: &SessionName, config: &Config) -> Result<Session> {
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    loop {
        match system.session(name.as_str()).await {
            Err(error) if error.kind == ErrorKind::NameInUse && Instant::now() < deadline => {
                if let Ok(earlier) = Session::connect(name.as_str(), Link::socket(), config).await {
                    let _ = earlier.close().await;
                }
                sleep(HANDOVER_PAUSE).await;
            }
            opened => return opened,
        }
    }
}
