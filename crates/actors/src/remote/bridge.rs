//! Joins a far client to the socket of its session's server.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use jobwarden_process::link::peer_pid;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::Notify;

use super::frame::{self, Channel, Kind};

/// A client gives its link up 10.5 s after its first unanswered ping at the earliest. It must hear
/// before then that only the server is silent.
const PING_PATIENCE: Duration = Duration::from_secs(8);

/// Frames pass unchanged, so acknowledgements and heartbeats hold from end to end. Neither side has
/// spoken since its first frame, so the readers hold nothing.
///
/// Only this end can tell a silent server from a silent link. It says so once for each silence.
pub(super) async fn bridge(mut client: Channel, server: Channel) {
    client.answer_open(Ok(())).await;
    let (pid, pinged) = (peer_pid(&server.writer), Notify::new());
    let (mut from_client, mut to_server) =
        (BufReader::new(client.reader.stream), BufWriter::new(server.writer));
    let (mut from_server, mut to_client) =
        (BufReader::new(server.reader.stream), BufWriter::new(client.writer));
    let up = async {
        loop {
            let on_kind = |kind| {
                if kind == Kind::PING {
                    pinged.notify_one();
                }
            };
            frame::pass_on(&mut from_client, &mut to_server, on_kind).await?;
        }
    };
    let down = async {
        loop {
            let silence = async {
                pinged.notified().await;
                tokio::time::sleep(PING_PATIENCE).await;
            };
            tokio::select! {
                biased;
                () = silence => {
                    to_client.write_all(&frame::bare(Kind::SILENT, pid.unwrap_or(0).into())).await?;
                    to_client.flush().await?;
                }
                _ = from_server.fill_buf() => {}
            }
            frame::pass_on(&mut from_server, &mut to_client, drop).await?;
        }
    };
    let _: io::Result<Infallible> = tokio::select! {
        biased;
        ended = up => ended,
        ended = down => ended,
    };
}
