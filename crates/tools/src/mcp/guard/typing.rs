//! Remembers what has been typed to each job, so that a line is judged whole however it is sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jobwarden_core::lock::locked;
use jobwarden_core::script::TypedLine;
use jobwarden_core::{Input, JobId, JobInfo};

/// The jobs that have an unfinished line.
#[derive(Clone, Default)]
pub(super) struct TypedLines(Arc<Mutex<HashMap<JobId, TypedLine>>>);

/// What one call types.
pub(super) struct Typing {
    lines: TypedLines,
    /// The job's line before this call added to it.
    before: Mutex<Option<(JobId, TypedLine)>>,
}

impl TypedLines {
    pub fn for_call(&self) -> Typing {
        Typing { lines: self.clone(), before: Mutex::default() }
    }

    fn get(&self, job: JobId) -> TypedLine {
        locked(&self.0).get(&job).cloned().unwrap_or_default()
    }

    /// Gives the line that the job had.
    fn replace(&self, job: JobId, line: TypedLine) -> TypedLine {
        let mut lines = locked(&self.0);
        if line.is_empty() { lines.remove(&job) } else { lines.insert(job, line) }
            .unwrap_or_default()
    }
}

impl Typing {
    /// Adds a send to the job's line, if `judge` allows the lines that it finishes.
    pub async fn add(
        &self,
        job: &JobInfo,
        input: &Input,
        judge: impl AsyncFnOnce(String) -> Result<(), String>,
    ) -> Result<(), String> {
        let before = self.lines.get(job.id);
        let mut line = before.clone();
        if let Some(entered) = line.add(input, job.pty) {
            judge(entered).await?;
        }
        let found = self.lines.replace(job.id, line);
        let is_as_judged = found == before;
        *locked(&self.before) = Some((job.id, found));
        if !is_as_judged {
            self.take_back();
            return Err(format!(
                "nothing was sent, as another call has typed to {}: send it again",
                job.id
            ));
        }
        Ok(())
    }

    pub fn take_back(&self) {
        if let Some((job, line)) = locked(&self.before).take() {
            self.lines.replace(job, line);
        }
    }
}
