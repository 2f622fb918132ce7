//! A worker's bytes as lines of base64. Claude Code passes text to a mod several times as fast as bytes.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The most bytes that one line holds.
pub(super) const LINE_BYTES: usize = 192 << 10;

/// The next line for what `bytes` has. `None` at its end.
pub(super) async fn next_line(bytes: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut chunk = Vec::with_capacity(LINE_BYTES);
    bytes.read_buf(&mut chunk).await.ok().filter(|count| *count > 0)?;
    Some(BASE64_STANDARD.encode(chunk) + "\n")
}

/// Turns lines back into bytes, wherever their text has been cut.
#[derive(Default)]
pub(super) struct Decoder {
    unfinished: Vec<u8>,
}

impl Decoder {
    pub fn decode(&mut self, text: &[u8]) -> io::Result<Vec<u8>> {
        let (mut bytes, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', text) {
            self.unfinished.extend_from_slice(&text[start..end]);
            BASE64_STANDARD.decode_vec(&self.unfinished, &mut bytes).map_err(io::Error::other)?;
            self.unfinished.clear();
            start = end + 1;
        }
        self.unfinished.extend_from_slice(&text[start..]);
        if self.unfinished.len() > 2 * LINE_BYTES {
            return Err(io::Error::other("a line is too long"));
        }
        Ok(bytes)
    }
}

/// Runs `serve` on the bytes that `input` and `output` carry as text, until it returns.
#[doc(hidden)]
pub async fn serve_as_text(
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    serve: impl AsyncFnOnce(tokio::io::DuplexStream, tokio::io::DuplexStream),
) {
    let (mut decoded, served_input) = tokio::io::duplex(LINE_BYTES);
    let (mut to_encode, served_output) = tokio::io::duplex(LINE_BYTES);
    let reading = async move {
        let (mut decoder, mut text) = (Decoder::default(), Vec::with_capacity(LINE_BYTES));
        while input.read_buf(&mut text).await? > 0 {
            decoded.write_all(&decoder.decode(&text)?).await?;
            text.clear();
        }
        io::Result::Ok(())
    };
    let writing = async move {
        while let Some(line) = next_line(&mut to_encode).await {
            output.write_all(line.as_bytes()).await?;
        }
        io::Result::Ok(())
    };
    // Each drops its pipe when it ends, which is how `serve` learns of that.
    let carrying = async {
        let _ = tokio::join!(reading, writing);
        std::future::pending().await
    };
    tokio::select! {
        () = serve(served_input, served_output) => {}
        () = carrying => {}
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn bytes_are_the_same_wherever_their_text_is_cut(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..9), 0..6),
            size in 1_usize..20,
        ) {
            let line = |chunk: &Vec<u8>| next_line(&mut &chunk[..]).now_or_never().unwrap().unwrap();
            let (text, mut decoder): (String, _) = (chunks.iter().map(line).collect(), Decoder::default());
            let pieces = text.as_bytes().chunks(size);
            let bytes: Vec<u8> = pieces.flat_map(|piece| decoder.decode(piece).unwrap()).collect();
            prop_assert_eq!(bytes, chunks.concat());
        }
    }

    #[test]
    fn a_line_without_an_end_is_an_error() {
        assert!(Decoder::default().decode(&vec![b'A'; 3 * LINE_BYTES]).is_err());
    }
}
