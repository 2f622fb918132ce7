//! Whatever frames a client sends, the server lets it go and goes on.
#![no_main]

use jobwarden::List;
use jobwarden_fuzz::{HOME, HOST};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// An empty map, in MessagePack.
const DEFAULT_HELLO: &[u8] = &[0x80];

fn frame(kind: u8, id: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], &[kind], &u64::from(id).to_le_bytes(), body].concat()
}

/// Whole frames, as their kind, number and body, and then any bytes.
type Input<'a> = (Vec<(u8, u8, &'a [u8])>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let mut bytes = [&b"\0jobwarden\n\0\x02\0\0\0"[..], &frame(0, 0, DEFAULT_HELLO)].concat();
    bytes.extend(input.0.iter().flat_map(|(kind, id, body)| frame(kind % 8, *id, body)));
    bytes.extend(input.1);
    HOST.runtime.block_on(async {
        let session = HOST.session().await;
        let _listener = session.listen().await.unwrap();
        let mut stream = UnixStream::connect(HOME.join("sessions/fuzz/socket")).await.unwrap();
        let _ = stream.write_all(&bytes).await;
        // The calls get a turn before the server sees the end.
        for _ in 0..8 {
            tokio::task::yield_now().await;
        }
        let _ = stream.shutdown().await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
        assert_eq!(session.list(List::default()).await.unwrap().jobs, []);
    });
});
