//! One client's persisted state, and what it must be told when that is lost.

use std::path::Path;
use std::sync::{Arc, Mutex};

use jobwarden_core::os_text::os_string;
use jobwarden_core::shell::{Changes, ShellState};
use jobwarden_process::pool::locked;
use jobwarden_store::Keepers;

use crate::disk::{self, Disk};

const LOST: &str = "what earlier jobs had persisted was lost, as the session's server ended or \
    forgot this client: this job started without that directory and those variables, so persist \
    them again";
const NOT_SHARED: &str = "this is a new connection, which does not have what an earlier one \
    persisted in this session: persist again any directory or variables that you rely on";

pub(crate) struct Persisted {
    /// The client's name.
    name: String,
    keepers: Arc<Keepers>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    state: Option<Arc<ShellState>>,
    /// The last directory of a state that is known not to be a sandbox's own, which the host
    /// cannot see.
    visible: Vec<u8>,
    has_started: bool,
    /// What the result of its next start has to say.
    loss: Option<&'static str>,
}

impl Persisted {
    pub fn new(name: &str, keepers: Arc<Keepers>) -> Self {
        Self { name: name.into(), keepers, kept: Mutex::default() }
    }

    pub fn state(&self) -> Option<Arc<ShellState>> {
        locked(&self.kept).state.clone()
    }

    /// The state for a new job, without its directory if that is gone, and then also that directory.
    pub async fn for_start(&self, is_sandboxed: bool) -> (Option<Arc<ShellState>>, Option<String>) {
        let Some(mut state) = self.state() else { return (None, None) };
        let cwd = state.cwd.clone();
        if disk::read(move || is_directory(cwd)).await.unwrap_or(true) {
            self.trust_the_host(&state.cwd);
        } else if !is_sandboxed || locked(&self.kept).visible == state.cwd {
            let gone = std::mem::take(&mut Arc::make_mut(&mut state).cwd);
            return (Some(state), Some(String::from_utf8_lossy(&gone).into_owned()));
        }
        (Some(state), None)
    }

    /// From now on this directory is gone when the host does not see it.
    pub fn trust_the_host(&self, directory: &[u8]) {
        locked(&self.kept).visible = directory.into();
    }

    /// Applies what a job has changed. Gives the state's directory, and the names of all that is
    /// too large to keep.
    pub fn apply(
        self: &Arc<Self>,
        changes: &Changes,
        keeps_directory: bool,
        is_fresh: bool,
        disk: &Disk,
    ) -> (Vec<u8>, Vec<String>) {
        let mut kept = locked(&self.kept);
        let mut state = kept.state.take().filter(|_| !is_fresh).map(Arc::unwrap_or_clone);
        let too_large = changes.apply(&mut state, keeps_directory);
        let cwd = state.as_ref().map(|state| state.cwd.clone()).unwrap_or_default();
        kept.state = state.map(Arc::new);
        if self.keepers.add(&self.name) {
            self.save_keepers(disk);
        }
        if kept.visible != cwd {
            let (this, cwd) = (self.clone(), cwd.clone());
            disk.write_without_runtime(false, move || {
                if is_directory(cwd.clone()) {
                    this.trust_the_host(&cwd);
                }
            });
        }
        (cwd, too_large)
    }

    /// Finds out, at a start, whether the client believes in a state that is no longer here.
    pub fn look_for_loss(&self, disk: &Disk) {
        let mut kept = locked(&self.kept);
        let is_new = !std::mem::replace(&mut kept.has_started, true);
        if kept.state.is_some() {
            return;
        } else if self.keepers.remove(&self.name) {
            kept.loss = Some(LOST);
        } else if is_new && self.keepers.succeed(&self.name) {
            kept.loss = Some(NOT_SHARED);
        } else {
            return;
        }
        self.save_keepers(disk);
    }

    /// The note on a lost state, once.
    pub fn take_loss(&self) -> Option<String> {
        locked(&self.kept).loss.take().map(Into::into)
    }

    fn save_keepers(&self, disk: &Disk) {
        let keepers = self.keepers.clone();
        disk.write_without_runtime(false, move || {
            if let Err(error) = keepers.save() {
                tracing::warn!(%error, "a later server will not know that a state was lost");
            }
        });
    }
}

fn is_directory(path: Vec<u8>) -> bool {
    Path::new(&os_string(path)).is_dir()
}
