//! Reads stdin.

use std::io::IsTerminal;

use tokio::sync::mpsc;

const READ_BYTES: usize = 64 << 10;

/// Stdin, read on a thread of its own: the shell shares it, so it must not be made non-blocking.
pub struct Keyboard(mpsc::Receiver<Vec<u8>>);

impl Keyboard {
    pub fn open() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            // A terminal goes on after Ctrl+D.
            let goes_on = || std::io::stdin().is_terminal();
            loop {
                let bytes = super::system::read(READ_BYTES);
                let is_last = bytes.as_ref().is_none_or(|bytes| bytes.is_empty() && !goes_on());
                if sender.blocking_send(bytes.unwrap_or_default()).is_err() || is_last {
                    return;
                }
            }
        });
        Self(receiver)
    }

    /// The next bytes, which are empty for an end-of-file. `None` when no more can come.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        self.0.recv().await
    }
}
