//! Takes in the state that the shell of a `persist` job writes at its end.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Context;

use jobwarden_core::Stream;
use jobwarden_core::shell::{MAX_STATE_BYTES, ShellState};
use jobwarden_process::{Output, Sink, os_string};

use crate::clients::Client;

pub(super) struct Capture {
    pub pipe: Box<dyn Output>,
    pub written: Written,
    pub client: Arc<Client>,
    /// The state and the environment that the job began with.
    pub state: Option<Arc<ShellState>>,
    pub env: Vec<(OsString, OsString)>,
}

/// What the shell has written. It stops growing once it is past the limit.
#[derive(Default)]
pub(super) struct Written(Vec<u8>);

impl Sink for Written {
    fn has_room(&self) -> bool {
        true
    }

    fn accept(&mut self, _: Stream, bytes: Vec<u8>) {
        if self.0.len() <= MAX_STATE_BYTES {
            self.0.extend(bytes);
        }
    }
}

impl Capture {
    /// Keeps the pipe from filling.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.pipe.poll(&mut self.written, cx);
    }

    /// Makes the state the client's, once the command has ended by itself. Gives its directory, or
    /// why the client's state stays as it is.
    pub fn finish(mut self) -> Result<PathBuf, &'static str> {
        self.pipe.drain(&mut self.written);
        if self.written.0.len() > MAX_STATE_BYTES {
            return Err(
                "nothing was persisted, as its variables and functions are over the limit of 1 MiB",
            );
        }
        let state = self.state.unwrap_or_default().after(&self.env, &self.written.0).ok_or(
            "nothing was persisted, as its shell did not get to save its state: \
             exec or a wrapper can prevent that",
        )?;
        let cwd = os_string(state.cwd.clone()).into();
        self.client.set_state(state);
        Ok(cwd)
    }
}
