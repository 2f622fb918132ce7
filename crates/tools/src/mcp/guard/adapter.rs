//! The guard of Claude Code and opencode. Their adapter runs inside the client, marks each call as
//! its own, and puts each script to the client as if the client's own shell had been given it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jobwarden_actors::Sandbox;
use jobwarden_core::script::{Script, separate_commands};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::lent::LentSandbox;
use super::opencode;
use crate::mcp::question;

/// The key in a call's `_meta`.
pub const MARK: &str = "jobwarden/guard";

/// What the adapter says of a call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mark {
    /// Comes back with each question about the call.
    call: Value,
    /// Names the client's sandbox as it is now, if it has one.
    sandbox: Option<String>,
    /// Where the client's own shell is, if that may differ from where the server was started.
    cwd: Option<PathBuf>,
    /// opencode's worktree, or `/` outside a repository. With it, each script has opencode's `permissions`.
    worktree: Option<PathBuf>,
}

pub(super) struct AdapterCall {
    mark: Mark,
    adapter: Peer<RoleServer>,
}

impl AdapterCall {
    pub fn of(
        request: &mut RequestContext<RoleServer>,
        here: Option<PathBuf>,
    ) -> Result<Self, String> {
        let mark = request.meta.remove(MARK).ok_or("it is registered as a plain MCP server")?;
        let mut mark: Mark = serde_json::from_value(mark)
            .map_err(|cause| format!("its adapter is of another version ({cause})"))?;
        mark.cwd = mark.cwd.or(here);
        Ok(Self { mark, adapter: request.peer.clone() })
    }

    pub fn has_sandbox(&self) -> bool {
        self.mark.sandbox.is_some()
    }

    /// Where the client's own shell is.
    pub fn directory(&self) -> Option<&Path> {
        self.mark.cwd.as_deref()
    }

    pub async fn sandbox(&self, program: &Path) -> Option<Arc<dyn Sandbox>> {
        let description = self.mark.sandbox.clone()?;
        Some(Arc::new(LentSandbox::new(self.adapter.clone(), description, program).await))
    }

    pub async fn judge(&self, scripts: &[Script]) -> Result<(), String> {
        let (scripts, from) = (scripts.to_vec(), self.mark.cwd.clone());
        let worktree = self.mark.worktree.clone();
        let describe = move |script: &Script| {
            let line = script.line(from.as_deref());
            let mut described = json!({ "commands": separate_commands(&line),
                "line": line,
                "directory": script.directory.to_string_lossy(),
                "unsandboxed": script.unsandboxed, });
            if let Some(worktree) = &worktree {
                let roots =
                    from.as_deref().into_iter().chain(worktree.parent().and(Some(&**worktree)));
                let project: Vec<_> = roots.collect();
                described["permissions"] =
                    opencode::permissions(&line, &script.directory, &project).into();
            }
            described
        };
        // A long script takes the parser a while.
        let described = tokio::task::spawn_blocking(move || scripts.iter().map(describe).collect());
        let scripts: Value = described.await.map_err(|_| "the script could not be read")?;
        let asked = json!({"call": self.mark.call, "scripts": scripts});
        question::ask(&self.adapter, "jobwarden/judge", asked).await
    }
}
