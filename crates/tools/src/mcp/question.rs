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
    let answer = request(client, method, question).await?;
    if answer["allow"] == true {
        return Ok(());
    }
    Err(answer["reason"].as_str().unwrap_or("the client did not allow it").to_owned())
}

/// Sends a request of jobwarden's own, and gives the result.
pub(super) async fn request(
    client: &Peer<RoleServer>,
    method: &str,
    params: Value,
) -> Result<Value, String> {
    let request = CustomRequest::new(method, Some(params));
    match client.send_request(ServerRequest::CustomRequest(request)).await {
        Ok(ClientResult::CustomResult(CustomResult(answer))) => Ok(answer),
        Ok(_) => Ok(Value::Null),
        Err(cause) => Err(format!("the client could not be asked: {cause}")),
    }
}
