//! The client's first root, as the directory in which jobs start.

use std::path::PathBuf;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::service::RequestContext;

/// A client that offers roots and does not answer costs its first call this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// `None` unless the client offers roots, and its first is a directory of this machine.
#[allow(deprecated, reason = "the clients that start servers in the home directory still use it")]
pub(super) async fn first(request: &RequestContext<RoleServer>) -> Option<PathBuf> {
    request.client_capabilities()?.roots?;
    let listed = tokio::time::timeout(PATIENCE, request.peer.list_roots()).await.ok()?.ok()?;
    path_of(&listed.roots.first()?.uri).filter(|path| path.is_dir())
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
