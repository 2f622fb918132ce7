//! `jobwarden setup`: registers the MCP server with an agent's client.

mod arguments;
mod check;
mod claude;
mod client;
mod entry;
mod file;
mod json;
mod toml;

use clap::Args;
use jobwarden_core::text::inert;

use super::exit::{Outcome, SUCCESS};
use super::output;
use super::settings::Settings;
use arguments::Given;
pub use check::check_registrations;
use client::Client;
use entry::Entry;
use file::ConfigFile;

/// The server's name in every client.
const SERVER: &str = "jobwarden";

const EXAMPLES: &str = "\
Examples:
  jobwarden setup claude
  jobwarden setup codex --confine .    jobs write only in the folder that Codex works in
  jobwarden setup gemini --print
  jobwarden setup cursor --remove

The settings that you give, such as --confine, --wrap, --shell or --host, become the server's.
A job passes none of the client's deny rules and runs outside its sandbox.";

/// Register jobwarden with an agent's client, for this user
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Setup {
    /// The client
    client: Client,
    /// Show what would be done, and change nothing
    #[arg(long)]
    print: bool,
    /// Take the registration out again
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    given: Given,
}

impl Setup {
    pub fn execute(self, settings: &Settings) -> Outcome {
        let files = self.client.read_files()?;
        let mut lines =
            if self.remove { self.unregister(&files)? } else { self.register(&files, settings)? };
        lines.extend(self.client.folder_registration(&files).map(|place| {
            format!("\nIn this folder, the entry in {place} applies instead. Remove it by hand.")
        }));
        let text = lines.join("\n");
        output::print(text.lines().map(|line| format!("{}\n", inert(line))).collect::<String>())?;
        Ok(SUCCESS)
    }

    fn register(&self, files: &[ConfigFile], settings: &Settings) -> Outcome<Vec<String>> {
        let (client, file) = (self.client, ConfigFile::in_force(files));
        let (title, path) = (client.title(), file.path.display());
        let command = arguments::server_command(client, &self.given, settings)?;
        let old = file.entry.clone().unwrap_or_default();
        if old.is_remote() {
            return Err(file.fault("its jobwarden is a server at a URL: rename or remove that"));
        }
        let new = old.merged(client.entry(&command));

        let mut lines = vec![if new == old {
            format!("jobwarden is already registered with {title}, in {path}:")
        } else if self.print {
            format!("This would register jobwarden with {title}, in {path}:")
        } else {
            self.save(file, Some(&new))?;
            format!("Registered jobwarden with {title}, in {path}. New sessions start it as:")
        }];
        lines.push(if self.print {
            // Without the user's own fields, whose `env` may hold secrets.
            format!("\n{}", file.sample(&client.entry(&command))?.trim_end())
        } else {
            format!("  {}", arguments::shown(&command))
        });
        if file.entry.is_some() && old.command() != command {
            lines.push(format!("That is in place of:\n  {}", arguments::shown(&old.command())));
        }
        if new.is_disabled() {
            lines.push("The entry is disabled, and stays so until you enable it.".into());
        }
        lines.push(format!(
            "\nA job passes none of {title}'s deny rules and runs outside its sandbox."
        ));
        lines.extend(limits(&old.command(), &command));
        lines.push(format!("No tool was approved in advance: {title}'s own settings decide that."));
        Ok(lines)
    }

    fn unregister(&self, files: &[ConfigFile]) -> Outcome<Vec<String>> {
        let mut lines = Vec::new();
        for file in files.iter().filter(|file| file.entry.is_some()) {
            if self.print {
                lines.push(format!("This would remove jobwarden from {}.", file.path.display()));
            } else {
                self.save(file, None)?;
                lines.push(format!("Removed jobwarden from {}.", file.path.display()));
            }
        }
        if lines.is_empty() {
            let title = self.client.title();
            lines.push(format!("jobwarden is not registered with {title} for this user."));
        }
        Ok(lines)
    }

    /// Only Claude Code's own command does the job. Codex's cannot set the fields that are needed,
    /// Gemini's and opencode's drop the user's fields from an entry, and Cursor has none.
    fn save(&self, file: &ConfigFile, entry: Option<&Entry>) -> Outcome<()> {
        if self.client == Client::Claude
            && let Some(program) = arguments::find_program("claude")
        {
            return claude::save(&program, file, entry);
        }
        file.save(entry)
    }
}

/// Says what holds a job in, in place of the client's sandbox, and what no longer does.
fn limits(old: &[String], new: &[String]) -> Vec<String> {
    let remedies = [
        ("--confine", "DIR", "lets jobs write only there"),
        ("--wrap", "PREFIX", "runs each job under a sandbox of your choice"),
    ];
    let worded = remedies.map(|(flag, value, effect)| {
        let state = match (arguments::has_flag(old, flag), arguments::has_flag(new, flag)) {
            (_, true) => "on",
            (true, false) => "WAS ON AND IS NOW OFF: give it to setup each time",
            (false, false) => "off: give it to setup",
        };
        format!("  {flag} {value} {effect} ({state})")
    });
    worded.into()
}
