//! The client's first root, as the directory in which jobs start.
#![allow(
    deprecated,
    reason = "the clients that start servers in the home directory still use roots"
)]

use std::path::PathBuf;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, InputRequest, InputRequiredResult, ListRootsRequest, ListRootsResult,
    ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::Deserialize;
use tokio::sync::Mutex;

/// A client that offers roots and does not answer costs its first call this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// The key of the question in an `input_required` result, and of its answer.
const QUESTION: &str = "roots";

/// What the client has said about its roots, if it has been asked since they last changed.
#[derive(Default)]
pub(super) struct Roots(Mutex<Option<ListRootsResult>>);

/// What is known about the client's first root.
pub(super) enum FirstRoot {
    /// `None` unless the client offers roots, and its first is a directory of this machine.
    Known(Option<PathBuf>),
    /// The call is to be answered with this question. The client then repeats it with the answer.
    Unknown(InputRequiredResult),
}

impl Roots {
    /// The first root for a call. Since MCP 2026-07-28 a server asks by a result, not by a request.
    pub async fn first(
        &self,
        request: &RequestContext<RoleServer>,
        call: &CallToolRequestParams,
    ) -> FirstRoot {
        if request.client_capabilities().is_none_or(|offers| offers.roots.is_none()) {
            return FirstRoot::Known(None);
        }
        let asks_by_result = (request.protocol_version())
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let mut listed = self.0.lock().await;
        if let Some(answer) = call.input_responses.as_ref().and_then(|all| all.get(QUESTION)) {
            *listed = Some(ListRootsResult::deserialize(answer).unwrap_or_default());
        } else if listed.is_none() && !asks_by_result {
            let answer = tokio::time::timeout(PATIENCE, request.peer.list_roots()).await;
            *listed = Some(answer.ok().and_then(Result::ok).unwrap_or_default());
        } else if listed.is_none() && call.input_responses.is_none() {
            let question = (QUESTION.into(), InputRequest::ListRoots(ListRootsRequest::default()));
            return FirstRoot::Unknown(InputRequiredResult::from_input_requests([question].into()));
        }
        let first = listed.as_ref().and_then(|listed| path_of(&listed.roots.first()?.uri));
        FirstRoot::Known(first.filter(|path| path.is_dir()))
    }

    /// The roots have changed, so the next call asks again.
    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

/// The absolute path in a `file:` URI of this machine.
pub(super) fn path_of(uri: &str) -> Option<PathBuf> {
    let encoded = uri.strip_prefix("file://")?;
    let encoded = encoded.strip_prefix("localhost").unwrap_or(encoded);
    // As in `file:///C:/work`.
    let encoded = if cfg!(windows) { encoded.strip_prefix('/')? } else { encoded };
    let path = PathBuf::from(&*percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?);
    path.is_absolute().then_some(path)
}
