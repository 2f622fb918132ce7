//! Takes in what a job's shell writes at its end: its state, and the exit codes of its last pipeline.

use std::ffi::OsString;
use std::path::PathBuf;
use std::task::Context;

use jobwarden_core::Stream;
use jobwarden_core::shell::{
    Changes, MAX_CAPTURE_BYTES, MAX_STATE_BYTES, PipeFailure, PipedScript,
};
use jobwarden_process::{Output, Sink, os_string};

use super::run::Run;
use crate::disk::Disk;

/// How many of the variables and functions that were not kept a note names.
const MOST_NAMED: usize = 5;

pub(super) struct Capture {
    pub pipe: Box<dyn Output>,
    pub written: Written,
    /// The environment that the job began with.
    pub env: Vec<(OsString, OsString)>,
    /// Its script, if that ends in a pipeline.
    pub piped: Option<PipedScript>,
}

/// What the shell has written. It stops growing once it is past the limit.
#[derive(Default)]
pub(super) struct Written(Vec<u8>);

impl Sink for Written {
    fn has_room(&self) -> bool {
        true
    }

    fn accept(&mut self, _: Stream, bytes: Vec<u8>) {
        if self.0.len() <= MAX_CAPTURE_BYTES {
            self.0.extend(bytes);
        }
    }
}

impl Capture {
    /// Keeps the pipe from filling.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.pipe.poll(&mut self.written, cx);
    }

    /// Reads the rest, once the command has ended, and gives the failure in its last pipeline.
    pub fn drain(&mut self) -> Option<PipeFailure> {
        self.pipe.drain(&mut self.written);
        self.piped.as_ref()?.take_failure(&mut self.written.0)
    }

    /// Applies what the job has changed to its client's state, once the command has ended by itself.
    /// Gives the state's directory with a note on what was left out, or why the state stays as it is.
    pub fn persist(self, run: &Run, disk: &Disk) -> Result<(PathBuf, Option<String>), String> {
        let limit = match MAX_STATE_BYTES >> 20 {
            0 => format!("{} KiB", MAX_STATE_BYTES >> 10),
            mib => format!("{mib} MiB"),
        };
        if self.written.0.len() > MAX_CAPTURE_BYTES {
            return Err(format!(
                "nothing was persisted, as its variables and functions are over the limit of {limit}"
            ));
        }
        let (recipe, state) = (&run.recipe, run.recipe.inheritance.state.as_deref());
        let began_in = recipe.directory.as_os_str().as_encoded_bytes();
        let changes = Changes::read(&self.written.0, state, &self.env, began_in).ok_or(
            "nothing was persisted, as its shell did not get to save its state: \
             exec or a wrapper can prevent that",
        )?;
        let keeps_directory =
            recipe.spec.cwd.is_some() || state.is_some_and(|it| it.cwd.is_empty());
        let (cwd, mut too_large) =
            run.client.persisted.apply(&changes, keeps_directory, recipe.spec.fresh, disk);
        if too_large.len() > MOST_NAMED {
            let more = too_large.drain(MOST_NAMED..).count();
            too_large.push(format!("and {more} more"));
        }
        let note = (!too_large.is_empty()).then(|| {
            format!(
                "not persisted, being too large: {:.300}. An export can have {}, and the whole state \
                 {limit}: keep large values in files. The other changes were kept",
                too_large.join(", "),
                if cfg!(windows) { "32 KiB" } else { "128 KiB" }
            )
        });
        Ok((os_string(cwd).into(), note))
    }
}
