//! Asks the client to allow something. Anything but its yes is a refusal.

use rmcp::model::{
    CancelledNotificationParam, ClientResult, CustomRequest, CustomResult, RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleServer, ServiceError};
use serde_json::Value;

/// Fails with the client's reason.
pub(super) async fn ask(
    client: &Peer<RoleServer>,
    method: &str,
    question: Value,
) -> Result<(), String> {
    verdict(&request(client, method, question).await?)
}

/// As [`ask`]. If this is dropped before the answer, the client is told that the question is cancelled.
pub(super) async fn ask_until_dropped(
    client: &Peer<RoleServer>,
    method: &str,
    question: Value,
) -> Result<(), String> {
    let asked = send(client, method, question).await?;
    let mut open = OpenQuestion { client, id: Some(asked.id.clone()) };
    let answer = answer(asked).await;
    open.id = None;
    verdict(&answer?)
}

struct OpenQuestion<'a> {
    client: &'a Peer<RoleServer>,
    /// `None` once it has been answered.
    id: Option<RequestId>,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let (client, cancel) =
                (self.client.clone(), CancelledNotificationParam::new(Some(id), None));
            runtime.spawn(async move { client.notify_cancelled(cancel).await });
        }
    }
}

fn verdict(answer: &Value) -> Result<(), String> {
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
    answer(send(client, method, params).await?).await
}

async fn send(
    client: &Peer<RoleServer>,
    method: &str,
    params: Value,
) -> Result<RequestHandle<RoleServer>, String> {
    let request = ServerRequest::CustomRequest(CustomRequest::new(method, Some(params)));
    client
        .send_cancellable_request(request, PeerRequestOptions::no_options())
        .await
        .map_err(unasked)
}

async fn answer(asked: RequestHandle<RoleServer>) -> Result<Value, String> {
    match asked.await_response().await.map_err(unasked)? {
        ClientResult::CustomResult(CustomResult(answer)) => Ok(answer),
        _ => Ok(Value::Null),
    }
}

fn unasked(cause: ServiceError) -> String {
    format!("the client could not be asked: {cause}")
}
