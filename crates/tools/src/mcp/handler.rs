//! Answers the requests of MCP.

use std::convert::Infallible;
use std::time::Duration;

use jobwarden_actors::{CancellationToken, Session};
use jobwarden_core::{ErrorKind, Result};
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use super::MAX_WAIT;
use super::incoming::RawArguments;
use crate::{Context, Risk, Tool, ToolResult, ToolSet};

/// How long a call waits for a session that is still opening.
const SESSION_WAIT: Duration = Duration::from_secs(30);
/// A wait for the session that is shorter than this fits between `MAX_WAIT` and a client's limit.
const SPARE_TIME: Duration = Duration::from_secs(3);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

type Opening = watch::Receiver<Option<Result<Session>>>;

pub(super) struct Handler {
    tools: ToolSet,
    session: Opening,
    gone: CancellationToken,
}

impl Handler {
    pub fn new(tools: ToolSet, session: Opening, gone: CancellationToken) -> Self {
        Self { tools, session, gone }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("jobwarden", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.tools.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.tools().iter().map(definition).collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = |error: jobwarden_core::Error| ErrorData::invalid_params(error.message, None);
        let tool = self.tools.tool(&params.name).map_err(unknown)?;
        let arguments = request.extensions.remove().map_or(Value::Null, |RawArguments(raw)| raw);
        let mut call = Box::pin(call(tool.clone(), arguments, self.session.clone()));
        tokio::select! {
            biased;
            () = request.ct.cancelled() => {
                // Dropping a start would end its job, which a detached session is there to keep.
                if self.gone.is_cancelled() && !tool.is_read_only() {
                    tokio::spawn(call);
                }
                Err(ErrorData::internal_error("the call was cancelled", None))
            }
            result = &mut call => Ok(response(result)),
            never = report_progress(&request, tool) => match never {},
        }
    }
}

async fn call(tool: Tool, arguments: Value, session: Opening) -> ToolResult {
    match context(session).await {
        Ok(context) => tool.run(arguments, context).await,
        Err(error) => (tool.word_error)(error),
    }
}

async fn context(mut session: Opening) -> Result<Context> {
    let began = Instant::now();
    let opened = tokio::time::timeout(SESSION_WAIT, session.wait_for(Option::is_some)).await;
    let Some(session) = opened.ok().and_then(|opened| opened.ok()?.clone()) else {
        return Err(ErrorKind::NotRunning.error(format!(
            "the session has not opened after {} s, so nothing ran: it is still being reached, or \
             waits in a queue; call again",
            SESSION_WAIT.as_secs()
        )));
    };
    let (mut context, waited) = (Context::new(session?), began.elapsed());
    context.time_left = (waited > SPARE_TIME).then(|| MAX_WAIT.saturating_sub(waited));
    context.over_mcp = true;
    Ok(context)
}

async fn report_progress(request: &RequestContext<RoleServer>, tool: &Tool) -> Infallible {
    let Some(token) = request.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let began = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let seconds = began.elapsed().as_secs();
        let progress = ProgressNotificationParam::new(token.clone(), seconds as f64)
            .with_message(format!("{} has waited {seconds} s", tool.portable_name()));
        let _ = request.peer.notify_progress(progress).await;
    }
}

fn definition(tool: &Tool) -> model::Tool {
    let annotations = ToolAnnotations::new()
        .read_only(tool.is_read_only())
        .destructive(!tool.is_read_only())
        .open_world(tool.risk() == Risk::High);
    model::Tool::new(tool.portable_name(), tool.description().to_owned(), tool.schema())
        .with_annotations(annotations)
}

fn response(result: ToolResult) -> CallToolResponse {
    let mut response = CallToolResult::success(vec![ContentBlock::text(result.text)]);
    response.structured_content = Some(result.structured);
    response.is_error = Some(result.is_error);
    response.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_gives_up_on_a_session_before_its_client_would() {
        let ((_opened, opening), began) = (watch::channel(None), Instant::now());
        let error = context(opening).await.unwrap_err();
        assert!(error.message.contains("has not opened after 30 s"), "{error}");
        assert!(began.elapsed() < MAX_WAIT);
    }
}
