//! What `setup` says about the protections that a registration keeps, and those that it gives up.

use jobwarden::EnvPolicy;

use super::arguments::{has_flag, value_of};
use super::client::Client;
use super::entry::Entry;
use super::server::is_true;

/// `old` and `new` are the server's commands in effect. An adapter has no `entry`.
pub fn describe(
    client: Client,
    old: &[String],
    new: &[String],
    entry: Option<&Entry>,
) -> Vec<String> {
    let title = client.title();
    if client == Client::Cursor || has_flag(new, "--unguarded") {
        let cause = match client {
            Client::Cursor => "Cursor cannot judge a job for jobwarden",
            _ if entry.is_some_and(|entry| !has_flag(&entry.command(), "--unguarded")) => {
                "JOBWARDEN_UNGUARDED in the entry turns the guard off"
            }
            _ => "--unguarded turns the guard off",
        };
        let mut lines = vec![
            format!("{cause}: a job ignores {title}'s deny rules and runs outside its sandbox."),
            "Allowing jobwarden's tools allows every command. setup approves no tool in advance."
                .into(),
        ];
        lines.extend(limits(old, new, true));
        return lines;
    }

    let mut lines: Vec<String> = vec![match client {
        Client::Claude => "Each script is judged as a call of Bash, and runs in Bash's sandbox if that is on.",
        Client::Codex => "Each script is judged by Codex's rules, and runs in its sandbox.",
        Client::Opencode => "Each script is judged by opencode's permissions for bash. opencode has no sandbox.",
        Client::Gemini | Client::Cursor => "Gemini CLI cannot judge a job for jobwarden, so starts are \
            refused while a policy or setting\nlimits run_shell_command, or the tool sandbox is on. \
            setup approves no tool in advance:\nallowing jobwarden's tools allows every command.",
    }.into()];
    if entry.is_some_and(Entry::is_approved) {
        lines.push(
            "The tools are approved in advance, since jobwarden itself asks where Codex's shell would."
                .into(),
        );
    }
    let has_sandbox = matches!(client, Client::Claude | Client::Codex);
    if let Some(flag) = ["--host", "--via"].into_iter().find(|flag| has_flag(new, flag)) {
        lines.push(format!(
            "With {flag}, the rules still apply, but no sandbox of {title}'s reaches the far side:\n\
             a job can do all that your account there can."
        ));
    } else if has_sandbox && has_flag(new, "--session") {
        lines.push(
            "With --session, starts are refused while the sandbox is on, since a job cannot outlive it."
                .into(),
        );
    }
    lines.extend(limits(old, new, false));
    lines
}

/// Says which of jobwarden's own limits hold, and which no longer do.
fn limits(old: &[String], new: &[String], offers_unused: bool) -> Vec<String> {
    let policy = |command: &[String]| -> EnvPolicy {
        value_of(command, "--env-policy").and_then(|it| it.parse().ok()).unwrap_or_default()
    };
    let masks = |command: &[String]| {
        let is_on = |word: &String| word.strip_prefix("--redact=").is_some_and(is_true);
        command.iter().any(|word| word == "--redact" || is_on(word))
    };
    let flag = |flag| [old, new].map(|command| has_flag(command, flag));
    let stricter = policy(old).max(policy(new));
    let withholding = match stricter {
        EnvPolicy::Clean => "--env-policy clean keeps all but the basic variables from jobs",
        _ => "--env-policy scrub keeps secrets from jobs",
    };
    let withholds = [old, new].map(|it| policy(it) == stricter && stricter != EnvPolicy::Inherit);
    let limits = [
        ("--confine DIR lets jobs write only there", flag("--confine"), offers_unused),
        (
            "--wrap PREFIX runs each job under a sandbox of your choice",
            flag("--wrap"),
            offers_unused,
        ),
        ("--via PREFIX runs jobs behind that command", flag("--via"), false),
        ("--host HOST runs jobs on that machine", flag("--host"), false),
        ("--redact masks secrets for every client of the session", [old, new].map(masks), false),
        (withholding, withholds, false),
    ];
    let worded = limits.into_iter().filter_map(|(effect, was_and_is, is_offered)| {
        let state = match was_and_is {
            [_, true] => "on",
            [true, false] => "WAS ON AND IS NOW OFF: give it to setup each time",
            [false, false] => is_offered.then_some("off: give it to setup")?,
        };
        Some(format!("  {effect} ({state})"))
    });
    let tools = value_of(old, "--tools").filter(|_| !has_flag(new, "--tools")).map(|set| {
        format!("To keep the tools `{set}`, start the client with JOBWARDEN_TOOLS={set}.")
    });
    worded.chain(tools).collect()
}
