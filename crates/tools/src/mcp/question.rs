//! Asks the client to allow something. Anything but its yes is a refusal.

use rmcp::model::{ClientResult, CustomRequest, CustomResult, ServerRequest};
use rmcp::{Peer, RoleServer};
use serde_json::Value;

/// Fails with the client's reason.
pub(super) async fn ask(
    client: &Peer<RoleServer>,
    method: &str,
    question: Value,
) -> Result<(), String> {
    let request = CustomRequest::new(method, Some(question));
    let answer = match client.send_request(ServerRequest::CustomRequest(request)).await {
        Ok(ClientResult::CustomResult(CustomResult(answer))) => answer,
        Ok(_) => Value::Null,
        Err(cause) => return Err(format!("the client could not be asked: {cause}")),
    };
    if answer["allow"] == true {
        return Ok(());
    }
    Err(answer["reason"].as_str().unwrap_or("the client did not allow it").to_owned())
}
