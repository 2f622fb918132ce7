//! A session's pipe, a carrier and a detached program.

use std::io::ErrorKind;

use jobwarden_core::Exit;
use jobwarden_process::link::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::puppet::{argv, soon};

#[tokio::test]
async fn each_side_of_a_pipe_knows_the_other_and_hears_all_that_it_sent_before_it_left() {
    let dir = tempfile::tempdir().unwrap();
    let (mut listener, _file) = SocketListener::bind(dir.path()).unwrap();
    for _ in 0..3 {
        let client = connect(dir.path()).await.unwrap();
        let server = soon(listener.accept()).await.unwrap();
        assert_eq!((stranger(&client).unwrap(), stranger(&server).unwrap()), (None, None));
        let ((_, mut writer), (mut reader, _open)) = (client.into_split(), server.into_split());
        assert_eq!(peer_pid(&writer), Some(std::process::id()));
        let (sent, mut heard) = (vec![7; 1 << 20], Vec::new());
        let sending = async {
            writer.write_all(&sent).await.unwrap();
            drop(writer);
        };
        soon(async { tokio::join!(sending, reader.read_to_end(&mut heard)).1 }).await.unwrap();
        assert!(heard == sent);
    }
}

#[tokio::test]
async fn a_stale_or_damaged_socket_file_is_no_server() {
    let dir = tempfile::tempdir().unwrap();
    let (listener, _file) = SocketListener::bind(dir.path()).unwrap();
    drop(listener);
    assert_eq!(connect(dir.path()).await.unwrap_err().kind(), ErrorKind::NotFound);
    let path = dir.path().join(SOCKET_FILE);
    std::fs::write(&path, path.to_str().unwrap()).unwrap();
    assert_eq!(connect(dir.path()).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_carrier_passes_bytes_and_ends_with_its_input() {
    let spec = CarrierSpec { argv: argv(&["cat"]), is_ssh: false, may_prompt: false };
    let (carrier, CarrierStreams { mut input, mut output, .. }) = Carrier::spawn(spec).unwrap();
    input.write_all(b"\0a\n\x1a").await.unwrap();
    drop(input);
    let mut heard = Vec::new();
    soon(output.read_to_end(&mut heard)).await.unwrap();
    assert_eq!(heard, b"\0a\n\x1a");
    let ending = async {
        while carrier.state() == CarrierState::Running {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    soon(ending).await;
    assert_eq!(carrier.state(), CarrierState::Ended(Exit::Code(0)));
}

#[tokio::test]
async fn a_detached_program_gets_its_variables_and_is_heard() {
    let mut output = detach(&argv(&["variable", "A"]), vec![("A".into(), "b".into())]).unwrap();
    let mut said = String::new();
    soon(output.read_to_string(&mut said)).await.unwrap();
    assert_eq!(said, r#"Some("b")"#);
}
