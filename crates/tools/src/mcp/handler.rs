//! Answers the requests of MCP.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use jobwarden_actors::CancellationToken;
use jobwarden_core::Result;
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    CustomNotification, CustomRequest, CustomResult, Implementation, ListToolsResult, MetaObject,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Options;
use super::earlier::Earlier;
use super::guard::{self, Guard, Guards};
use super::host::{self, Call, Host};
use super::incoming::RawArguments;
use super::opening::{Opening, opened};
use super::roots::{FirstRoot, Roots};
use super::terms::Terms;
use crate::{Context, Risk, Tool, ToolResult, ToolSet, jobs};

/// A wait for the session that is shorter than this fits between the longest wait and a client's limit.
const SPARE_TIME: Duration = Duration::from_secs(2);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Handler {
    tools: ToolSet,
    options: Options,
    host: Host,
    guards: Guards,
    earlier: Earlier,
    session: Opening,
    gone: CancellationToken,
    roots: Roots,
}

impl Handler {
    pub fn new(
        tools: ToolSet,
        options: Options,
        session: Opening,
        gone: CancellationToken,
    ) -> Self {
        let host = Host::new(tools.clone(), gone.clone());
        let guards = Guards::new(&options, tools.shell());
        let earlier = Earlier::default();
        Self { tools, options, host, guards, earlier, session, gone, roots: Roots::default() }
    }

    fn instructions(&self) -> String {
        let instructions = self.tools.instructions();
        let Some(cwd) = self.options.cwd.as_ref().filter(|_| self.tools.is_native()) else {
            return instructions.to_owned();
        };
        let root =
            if self.options.prefer_root { "your first root if you offer roots, else " } else { "" };
        format!("{instructions}\n- Jobs start in {root}{}.", cwd.display())
    }

    /// A client names itself in the handshake or, where there is none, in each request.
    fn terms(&self, request: &RequestContext<RoleServer>) -> Terms {
        let client = request.client_info();
        Terms::new(&self.options, &self.tools, client.as_ref().map(|client| client.name.as_str()))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        // The client may not have given its name yet, so any is told unless the options name another.
        if !self.options.unguarded && self.options.client.is_none_or(|it| it.name == "codex") {
            capabilities.experimental =
                Some([(guard::CAPABILITY.into(), Default::default())].into());
        }
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("jobwarden", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let terms = self.terms(&request);
        let definitions = self.tools.tools().iter().map(|tool| definition(tool, terms));
        Ok(ListToolsResult::with_all_items(definitions.collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let hosts =
            request.meta.remove(Call::KEY).map(Call::parse).transpose().map_err(host::failure)?;
        let set = hosts.as_ref().and_then(|call| call.tools.as_deref());
        let tools = self.host.tools(set).map_err(host::failure)?;
        let mut terms = self.terms(&request);
        // A host's own code reads the result, whatever profile the environment names.
        terms.text_only &= hosts.is_none();
        let fields_only = hosts.as_ref().is_some_and(|call| call.fields_only);
        let tool = match tools.tool(&params.name) {
            Ok(tool) => tool,
            // The host passes this on to its model, which has made the name up.
            Err(error) if hosts.is_some() => return Ok(response(error.into(), terms, fields_only)),
            Err(error) => return Err(ErrorData::invalid_params(error.message, None)),
        };
        let arguments = request.extensions.remove().map_or(Value::Null, |RawArguments(raw)| raw);
        let root = if self.options.prefer_root {
            match self.roots.first(&request, &params).await {
                FirstRoot::Known(root) => root,
                FirstRoot::Unknown(question) => return Ok(question.into()),
            }
        } else {
            None
        };
        let thread = request.meta.get("threadId").and_then(Value::as_str).map(str::to_owned);
        let here = root.clone().or_else(|| self.options.cwd.clone());
        let Options { earlier, earlier_for_host, .. } = self.options;
        let tells_earlier = earlier && tools.is_native() && (hosts.is_none() || earlier_for_host);
        let earlier = here.clone().filter(|_| tells_earlier).map(|it| (self.earlier.clone(), it));
        // An adapter asks nothing before a call, so no inherited variable may turn its guard off.
        let adapted = self.options.client.filter(|_| request.meta.contains_key(guard::MARK));
        // A host is no such client, whatever profile the environment names.
        let client = terms.guarded.or(adapted).filter(|_| hosts.is_none());
        let guard =
            client.and_then(|client| self.guards.of_call(client, &mut request, &params, here));
        let (tool_to_run, session, asking) = (tool.clone(), self.session.clone(), guard.clone());
        let mut call = Box::pin(caught(async move {
            let mut context = match context(session, terms).await {
                Ok(context) => context,
                Err(error) => return (tool_to_run.word_error)(error),
            };
            if let Some(root) = root {
                context.session.set_cwd(root);
            }
            if let Some((earlier, directory)) = earlier {
                earlier.look(&context.session, directory).await;
            }
            context.thread = thread;
            if let Some(call) = hosts {
                context = call.apply(context);
            }
            if let Some(guard) = &guard {
                context.session = guard.protect(context.session).await;
            }
            let result = tool_to_run.run(arguments, context).await;
            if let Some(guard) = guard.filter(|_| result.is_error) {
                guard.note_failure();
            }
            result
        }));
        tokio::select! {
            biased;
            () = request.ct.cancelled() => {
                // Dropping a start would end its job, which a detached session is there to keep.
                if self.gone.is_cancelled() && !tool.is_read_only() {
                    tokio::spawn(call);
                }
                Err(cancelled())
            }
            result = &mut call => match asking.as_ref().and_then(Guard::question) {
                Some(question) => Ok(CallToolResponse::InputRequired(question)),
                None if tells_earlier => Ok(response(self.earlier.tell(result?), terms, fields_only)),
                None => Ok(response(result?, terms, fields_only)),
            },
            never = report_progress(&request, tool) => match never {},
        }
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.roots.forget().await;
    }

    async fn on_custom_request(
        &self,
        CustomRequest { method, params, .. }: CustomRequest,
        request: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let answer = self.host.answer(&method, params, opened(self.session.clone()));
        let answer = request.ct.run_until_cancelled(caught(answer)).await;
        answer.ok_or_else(cancelled)??.map(CustomResult)
    }

    async fn on_custom_notification(
        &self,
        notification: CustomNotification,
        _: NotificationContext<RoleServer>,
    ) {
        if notification.method == host::LEAVE {
            self.gone.cancel();
        }
    }
}

/// rmcp leaves a request whose task has panicked unanswered, and a host would wait for ever.
async fn caught<T>(work: impl Future<Output = T>) -> Result<T, ErrorData> {
    let fault =
        |_| ErrorData::internal_error("jobwarden failed in this call: see its stderr", None);
    AssertUnwindSafe(work).catch_unwind().await.map_err(fault)
}

fn cancelled() -> ErrorData {
    ErrorData::internal_error("the call was cancelled", None)
}

async fn context(session: Opening, terms: Terms) -> Result<Context> {
    let began = Instant::now();
    let session = opened(session).await?;
    let (mut context, waited) = (Context::new(session).budget(terms.max_output), began.elapsed());
    context.time_left = (waited > SPARE_TIME).then(|| terms.patience.saturating_sub(waited));
    context.max_wait = terms.max_wait;
    context.end_wait = terms.end_wait;
    context.content_bytes = terms.content_bytes;
    context.no_fold = terms.no_fold;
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

fn definition(tool: &Tool, terms: Terms) -> model::Tool {
    let annotations = ToolAnnotations::new()
        .read_only(tool.is_read_only())
        .destructive(!tool.is_read_only())
        .open_world(tool.risk() == Risk::High);
    let mut schema = tool.schema();
    if terms.has_short_list
        && let Some(arguments) = schema["properties"].as_object_mut()
    {
        arguments.retain(|name, _| !jobs::is_rare(tool.name(), name));
    }
    if let Some(end_wait) = terms.end_wait.filter(|_| tool.name() == "job_wait") {
        schema["properties"]["wait_ms"]["description"] = jobs::describe_end_wait(end_wait).into();
    }
    if terms.guarded.is_some_and(|client| client.has_sandbox) && tool.name() == "job_start" {
        let description = "Leave the sandbox, if the user approves";
        schema["properties"]["unsandboxed"] =
            json!({"type": "boolean", "description": description});
    }
    let mut definition =
        model::Tool::new(tool.portable_name(), tool.description().to_owned(), schema);
    if terms.always_load {
        let mark = ("anthropic/alwaysLoad".to_owned(), Value::Bool(true));
        definition.meta = Some(MetaObject([mark].into_iter().collect()));
    }
    definition.with_annotations(annotations)
}

fn response(result: ToolResult, terms: Terms, fields_only: bool) -> CallToolResponse {
    let content = if fields_only { Vec::new() } else { vec![ContentBlock::text(result.text)] };
    let mut response = CallToolResult::success(content);
    response.structured_content = (!terms.text_only).then_some(result.structured);
    response.is_error = Some(result.is_error);
    response.into()
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_gives_up_on_a_session_before_its_client_would() {
        let ((_opened, opening), began) = (watch::channel(None), Instant::now());
        let terms = Terms::new(&Options::default(), &ToolSet::jobs(), None);
        let error = context(opening, terms).await.unwrap_err();
        assert!(error.message.contains("has not opened after 30 s"), "{error}");
        assert!(began.elapsed() < terms.max_wait);
    }
}
