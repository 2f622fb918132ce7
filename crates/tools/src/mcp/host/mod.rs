//! The methods that a host needs beyond a model's. `docs/protocol.md` describes them.

mod approver;
mod call;
mod subscriptions;

use std::collections::HashMap;

use jobwarden_actors::{CancellationToken, Session};
use jobwarden_core::lock::locked;
use jobwarden_core::{Error, Result};
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::approver::Approver;
pub(super) use self::call::Call;
use self::subscriptions::Subscriptions;
use super::wake;
use crate::arguments::invalid;
use crate::{Api, Tool, ToolSet, fields};

/// Goes up only if something that `docs/protocol.md` promises is taken away.
const PROTOCOL: u32 = 1;
/// The code of a JSON-RPC error whose `data` is one of jobwarden's own errors.
const FAILED: ErrorCode = ErrorCode(-32000);
/// The notification with which a client goes, even if a forked process holds its pipe open.
pub(super) const LEAVE: &str = "jobwarden/leave";

/// What the server remembers for a host.
pub(super) struct Host {
    served: ToolSet,
    /// A dialect remembers things between calls, so each is made once.
    others: std::sync::Mutex<HashMap<String, ToolSet>>,
    subscriptions: Subscriptions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    tools: Option<String>,
}

impl Host {
    pub fn new(served: ToolSet, gone: CancellationToken) -> Self {
        Self { served, others: Default::default(), subscriptions: Subscriptions::new(gone) }
    }

    /// The set of this name, or with none the one that is served.
    pub fn tools(&self, name: Option<&str>) -> Result<ToolSet> {
        let Some(name) = name.filter(|name| *name != self.served.name()) else {
            return Ok(self.served.clone());
        };
        let mut others = locked(&self.others);
        if !others.contains_key(name) {
            others.insert(name.to_owned(), self.served.sibling(name)?);
        }
        Ok(others[name].clone())
    }

    /// `session` is awaited only by the methods that need it.
    pub async fn answer(
        &self,
        method: &str,
        params: Option<Value>,
        session: impl Future<Output = Result<Session>>,
    ) -> Result<Value, ErrorData> {
        let params = params.unwrap_or_else(|| json!({}));
        let answer = async {
            Ok(Some(match method {
                "jobwarden/open" => {
                    let Nothing {} = parse(method, params)?;
                    let (version, session) = (env!("CARGO_PKG_VERSION"), session.await?);
                    json!({"protocol": PROTOCOL, "version": version, "session": session.name().as_str()})
                }
                "jobwarden/tools" => {
                    let Describe { tools } = parse(method, params)?;
                    describe(&self.tools(tools.as_deref())?)
                }
                "jobwarden/subscribe" => {
                    self.subscriptions.add(parse(method, params)?, &session.await?).await?
                }
                "jobwarden/next" => self.subscriptions.next(parse(method, params)?).await?,
                "jobwarden/unsubscribe" => self.subscriptions.remove(parse(method, params)?),
                wake::METHOD => wake::answer(&session.await?).await?,
                _ => return Ok(None),
            }))
        };
        let unknown = || ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method.to_owned(), None);
        answer.await.map_err(failure)?.ok_or_else(unknown)
    }
}

fn parse<T: DeserializeOwned>(what: &str, params: Value) -> Result<T> {
    serde_json::from_value(params).map_err(|cause| invalid(format!("{what}: {cause}")))
}

pub(super) fn failure(error: Error) -> ErrorData {
    ErrorData::new(FAILED, error.message.clone(), Some(fields::error(&error).into()))
}

fn describe(set: &ToolSet) -> Value {
    let tool = |tool: &Tool| {
        json!({
            "name": tool.portable_name(),
            "description": tool.description(),
            "schema": tool.schema(),
            "risk": tool.risk().as_str(),
            "read_only": tool.is_read_only(),
        })
    };
    json!({
        "name": set.name(),
        "instructions": set.instructions(),
        "tools": set.tools().iter().map(tool).collect::<Value>(),
        "definitions": {
            "anthropic": set.definitions(Api::Anthropic),
            "openai_chat": set.definitions(Api::OpenAiChat),
            "openai_responses": set.definitions(Api::OpenAiResponses),
            "gemini": set.definitions(Api::Gemini),
        },
    })
}
