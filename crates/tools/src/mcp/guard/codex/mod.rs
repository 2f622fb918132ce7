//! The guard of Codex. Each call names the sandbox, Codex's own program checks a command against
//! the user's rules, and a question reaches the user as an elicitation.

mod forced_removal;
mod rules;
mod turn;

use std::sync::{Arc, Mutex};

use jobwarden_actors::Sandbox;
use jobwarden_core::Command;
use jobwarden_core::lock::locked;
use jobwarden_core::script::Script;
use rmcp::model::{CallToolRequestParams, InputRequiredResult};
use serde_json::json;

use self::forced_removal::has_forced_removal;
pub(super) use self::rules::Decisions;
use self::rules::{Decision, Rules};
pub(in crate::mcp) use self::turn::CAPABILITY;
use self::turn::Turn;

/// The name of the one question in a result, and of its answer.
const QUESTION: &str = "run";

pub(super) struct CodexCall {
    turn: Turn,
    decisions: Decisions,
    /// The question that the user has answered before this repeat of the call, and whether with yes.
    answered: Option<(String, bool)>,
    /// The question that has to be answered before the call can go on.
    unanswered: Mutex<Option<String>>,
}

impl CodexCall {
    pub fn of(
        meta: &serde_json::Map<String, serde_json::Value>,
        call: &CallToolRequestParams,
        decisions: Decisions,
    ) -> Result<Self, String> {
        let answer = call.input_responses.as_ref().and_then(|answers| answers.get(QUESTION));
        let is_yes = answer.is_some_and(|answer| answer["action"] == "accept");
        let answered = call.request_state.clone().map(|question| (question, is_yes));
        Ok(Self { turn: Turn::of(meta)?, decisions, answered, unanswered: Mutex::default() })
    }

    /// `program` is jobwarden's own.
    pub fn sandbox(&self, program: &std::path::Path) -> Option<Arc<dyn Sandbox>> {
        self.turn.has_sandbox.then(|| Arc::new(self.turn.sandbox(program)) as _)
    }

    pub async fn judge(&self, scripts: &[Script]) -> Result<(), String> {
        self.turn.check()?;
        let rules = Rules::of(&self.turn, self.decisions.clone()).await?;
        let mut doubts = Vec::new();
        for script in scripts {
            let text = script.command.line();
            // Codex does not say how readily its user wants to be asked, so without a sandbox they are.
            let is_exposed = script.unsandboxed || !self.turn.has_sandbox;
            let doubt = match rules.decide(&text).await? {
                Decision::Forbidden => {
                    return Err(format!("nothing ran, as a rule of Codex forbids `{text:.200}`"));
                }
                Decision::Prompt => "a rule asks about it",
                // A variable can make an allowed program do anything.
                Decision::Allow if script.env.is_empty() => continue,
                _ if is_exposed => "it runs outside the sandbox",
                _ if has_forced_removal(&text) => "it removes files by force",
                _ => continue,
            };
            doubts.push(format!("{}\n({doubt})", script.line(self.turn.cwd.as_deref())));
        }
        if doubts.is_empty() {
            return Ok(());
        }
        let question = format!("Let jobwarden run this?\n\n{}", doubts.join("\n\n"));
        match &self.answered {
            Some((asked, true)) if *asked == question => Ok(()),
            Some((asked, false)) if *asked == question => Err(format!(
                "nothing ran, as the user has not approved this: {:.400}. Codex cannot ask when it \
                 is not interactive; a rule that allows the command needs no question",
                doubts.join("; ").replace('\n', " ")
            )),
            _ => {
                *locked(&self.unanswered) = Some(question);
                Err("nothing ran, as the user has yet to approve it".into())
            }
        }
    }

    /// Judges the `cat` that stands for a read by jobwarden. A call has only one question, which is
    /// about its jobs, so a read that would need another is refused.
    pub async fn judge_read(&self, cat: &Command, unsandboxed: bool) -> Result<(), String> {
        self.turn.check()?;
        let (rules, text) = (Rules::of(&self.turn, self.decisions.clone()).await?, cat.line());
        let why = match rules.decide(&text).await? {
            Decision::Forbidden => "a rule of Codex forbids",
            Decision::Prompt => "a rule of Codex asks about",
            Decision::Allow => return Ok(()),
            _ if unsandboxed => {
                "Codex's sandbox does not reach the other machine, and no rule allows"
            }
            _ => return Ok(()),
        };
        Err(format!(
            "nothing ran, as {why} `{text:.200}`: have the job's own command read that file"
        ))
    }

    /// What to answer the call with, if the user has to be asked. Codex then repeats the call with
    /// the question and its answer, which therefore holds for these very scripts.
    pub fn question(&self) -> Option<InputRequiredResult> {
        let question = locked(&self.unanswered).take()?;
        let form = json!({"type": "object", "properties": {}});
        let asked = json!({"mode": "form", "message": question, "requestedSchema": form});
        let result = json!({
            "resultType": "input_required",
            "inputRequests": {QUESTION: {"method": "elicitation/create", "params": asked}},
            "requestState": question,
        });
        serde_json::from_value(result).ok()
    }
}
