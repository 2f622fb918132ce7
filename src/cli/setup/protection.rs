//! What `setup` says about the protections that a registration keeps, and those that it gives up.

use super::arguments::has_flag;
use super::client::Client;

/// `old` and `new` are the server's commands.
pub fn describe(client: Client, old: &[String], new: &[String]) -> Vec<String> {
    let title = client.title();
    if client == Client::Cursor || has_flag(new, "--unguarded") {
        let cause = match client {
            Client::Cursor => "Cursor cannot judge a job for jobwarden",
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
        Client::Codex => "Each script is judged by Codex's rules, and runs in its sandbox.\n\
            The tools are approved in advance, since jobwarden itself asks where Codex's shell would.",
        Client::Opencode => "Each script is judged by opencode's permissions for bash. opencode has no sandbox.",
        Client::Gemini | Client::Cursor => "Gemini CLI cannot judge a job for jobwarden, so starts are \
            refused while a policy or setting\nlimits run_shell_command, or the tool sandbox is on. \
            setup approves no tool in advance:\nallowing jobwarden's tools allows every command.",
    }.into()];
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
    let remedies = [
        ("--confine", "DIR", "lets jobs write only there"),
        ("--wrap", "PREFIX", "runs each job under a sandbox of your choice"),
    ];
    let worded = remedies.into_iter().filter_map(|(flag, value, effect)| {
        let state = match (has_flag(old, flag), has_flag(new, flag)) {
            (_, true) => "on",
            (true, false) => "WAS ON AND IS NOW OFF: give it to setup each time",
            (false, false) => offers_unused.then_some("off: give it to setup")?,
        };
        Some(format!("  {flag} {value} {effect} ({state})"))
    });
    worded.collect()
}
