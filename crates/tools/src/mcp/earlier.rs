//! Tells a client once what the last session in its directory still had.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jobwarden_actors::Session;
use jobwarden_core::JobInfo;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::fields::Fields;
use crate::{ToolResult, plain, results};

const ADVICE: &str = "(The last session here had these jobs, and they ended with it. job_read has \
    their logs by id. If one is needed and you have not just started it, job_start with only name \
    and replace does so.)";

/// The jobs that no result has told yet, once they have been looked for.
#[derive(Clone, Default)]
pub(super) struct Earlier(Arc<OnceCell<Mutex<Vec<JobInfo>>>>);

impl Earlier {
    /// Only the first call looks. One that fails has nothing to tell, and still runs.
    pub async fn look(&self, session: &Session, directory: PathBuf) {
        let look = async || {
            let found = session.earlier(directory).await;
            Mutex::new(found.inspect_err(|error| tracing::warn!(%error)).unwrap_or_default())
        };
        self.0.get_or_init(look).await;
    }

    /// Adds the jobs to a result, unless an earlier one has had them.
    pub fn tell(&self, mut result: ToolResult) -> ToolResult {
        let jobs = self.untold().map(|mut jobs| std::mem::take(&mut *jobs)).unwrap_or_default();
        if let (Value::Object(structured), false) = (&mut result.structured, jobs.is_empty()) {
            let fields = Fields::from(results::Earlier::new(&jobs));
            plain::add_lines(&mut result.text, &format!("{}\n{ADVICE}", plain::render(&fields)));
            structured.extend(fields);
        }
        result
    }

    fn untold(&self) -> Option<MutexGuard<'_, Vec<JobInfo>>> {
        Some(self.0.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
