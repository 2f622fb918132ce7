//! `jobwarden setup`: registers the MCP server with an agent's client.

mod adapter;
mod arguments;
mod check;
mod claude;
mod claude_settings;
mod client;
mod entry;
mod file;
mod json;
mod protection;
mod server;
mod toml;
mod version;

use clap::{ArgMatches, Args};
use jobwarden::ErrorKind;
use jobwarden_core::text::inert;

use super::exit::{Outcome, SUCCESS};
use super::output;
use super::settings::Settings;
use adapter::Adapter;
use arguments::Given;
pub use check::check_registrations;
use client::Client;
use entry::Entry;
use file::ConfigFile;

const EXAMPLES: &str = "\
Examples:
  jobwarden setup claude
  jobwarden setup cursor --confine .    jobs write only in the folder that Cursor works in
  jobwarden setup gemini --print
  jobwarden setup cursor --remove

The settings that you give, such as --confine, --wrap, --shell or --host, become the server's.
Claude Code, Codex and opencode judge each job as they judge their own shell's commands, and lend
it their sandbox. --unguarded gives that up.";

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
}

impl Setup {
    pub fn execute(self, settings: &Settings, flags: &ArgMatches) -> Outcome {
        let files = self.client.read_files()?;
        let mut lines = if self.remove {
            self.unregister(&files)?
        } else {
            self.register(&files, settings, flags)?
        };
        lines.extend(self.client.folder_registration(&files).map(|place| {
            format!("\nIn this folder, the entry in {place} overrides yours. Remove it by hand.")
        }));
        let text = lines.join("\n");
        output::print(text.lines().map(|line| format!("{}\n", inert(line))).collect::<String>())?;
        Ok(SUCCESS)
    }

    fn register(
        &self,
        files: &[ConfigFile],
        settings: &Settings,
        flags: &ArgMatches,
    ) -> Outcome<Vec<String>> {
        let (client, file) = (self.client, ConfigFile::in_force(files));
        let command = arguments::server_command(client, &Given::of(flags), settings)?;
        if file.entry.as_ref().is_some_and(Entry::is_remote) {
            return Err(file.fault("its jobwarden is a server at a URL: rename or remove that"));
        }
        let adapter = Adapter::of(client)?;
        let old_command = match &file.entry {
            Some(entry) => entry.command(),
            None => adapter.as_ref().map(Adapter::command).unwrap_or_default(),
        };
        let old_effect = file.entry.as_ref().map_or(old_command.clone(), server::command_in_effect);

        let (mut lines, replaced, entry);
        match adapter.filter(|_| !arguments::has_flag(&command, "--unguarded")) {
            Some(adapter) => {
                (lines, replaced) = self.install(&adapter, &command, files)?;
                entry = None;
            }
            None => {
                let new = client.updated(&file.entry.clone().unwrap_or_default(), &command);
                lines = self.write_entry(file, &new)?;
                replaced = self.remove_adapter()?;
                entry = Some(new);
            }
        }
        if !old_command.is_empty() && old_command != command {
            lines.push(format!("That is in place of:\n  {}", arguments::shown(&old_command)));
        }
        lines.extend(replaced);
        let effect = entry.as_ref().map_or(command, server::command_in_effect);
        let mut obstacle = match server::settings_of(&effect) {
            Ok(settings) => server::lack(&settings),
            Err(fault) => Some(fault),
        };
        if obstacle.is_none() && !arguments::has_flag(&effect, "--unguarded") {
            obstacle = check::hindrance(client)?;
        }
        lines.extend(obstacle.map(|cause| format!("But {cause}.")));
        lines.push(String::new());
        lines.extend(protection::describe(client, &old_effect, &effect, entry.as_ref()));
        Ok(lines)
    }

    /// The first line of a registration in `place`.
    fn headline(&self, place: String, is_current: bool) -> String {
        let title = self.client.title();
        if is_current {
            format!("jobwarden is already registered with {title}, {place}:")
        } else if self.print {
            format!("This would register jobwarden with {title}, {place}:")
        } else {
            format!("Registered jobwarden with {title}, {place}. New sessions start it as:")
        }
    }

    /// Puts the adapter in place of the entries. Gives the lines about it, and those about them.
    fn install(
        &self,
        adapter: &Adapter,
        command: &[String],
        files: &[ConfigFile],
    ) -> Outcome<(Vec<String>, Vec<String>)> {
        let file = ConfigFile::in_force(files);
        if file.entry.as_ref().is_some_and(Entry::is_disabled) {
            return Err(file.fault(format!(
                "its jobwarden is disabled, and the {} would not be: enable or remove that entry",
                adapter.kind
            )));
        }
        if let Some(message) = version::too_old(self.client) {
            return Err(ErrorKind::Unsupported.error(message).into());
        }
        let place = format!("as a {} in {}", adapter.kind, adapter.folder.display());
        let mut lines = vec![
            self.headline(place, adapter.outdated(command).is_empty()),
            format!("  {}", arguments::shown(command)),
        ];
        let mut replaced = if self.print {
            lines.push("Its files are:".into());
            lines.extend(adapter.paths().map(|path| format!("  {}", path.display())));
            self.remove_entries(files)?
        } else {
            adapter.install_and(command, || self.remove_entries(files))?
        };
        replaced.extend(claude::disabled_folders(file).map(|folder| {
            format!(
                "The entry was disabled in {folder}, but the mod is not: to turn it off there, set \
                 \"jobwarden@skills-dir\" to false in that project's enabledPlugins."
            )
        }));
        Ok((lines, replaced))
    }

    fn write_entry(&self, file: &ConfigFile, new: &Entry) -> Outcome<Vec<String>> {
        let (old, command) = (&file.entry.clone().unwrap_or_default(), &new.command());
        let mut lines = vec![self.headline(format!("in {}", file.path.display()), new == old)];
        if self.print {
            // Without the user's own fields, whose `env` may hold secrets.
            let sample = file.sample(&self.client.updated(&Entry::default(), command))?;
            lines.push(format!("\n{}", sample.trim_end()));
        } else {
            if new != old {
                self.save(file, Some(new))?;
            }
            lines.push(format!("  {}", arguments::shown(command)));
        }
        if old.is_approved() && !new.is_approved() {
            lines.push("Without the guard, the tools are no longer approved in advance.".into());
        }
        if new.is_disabled() {
            lines.push("The entry is disabled, and stays so until you enable it.".into());
        }
        Ok(lines)
    }

    fn unregister(&self, files: &[ConfigFile]) -> Outcome<Vec<String>> {
        let mut lines = [self.remove_adapter()?, self.remove_entries(files)?].concat();
        if lines.is_empty() {
            let title = self.client.title();
            lines.push(format!("jobwarden is not registered with {title} for this user."));
        }
        Ok(lines)
    }

    fn remove_adapter(&self) -> Outcome<Vec<String>> {
        let Some(adapter) = Adapter::of(self.client)?.filter(Adapter::is_installed) else {
            return Ok(Vec::new());
        };
        let paths = adapter.paths().filter(|path| path.exists());
        let mut lines = vec![format!("{} jobwarden's {}:", self.removal(), adapter.kind)];
        lines.extend(paths.map(|path| format!("  {}", path.display())));
        if !self.print {
            adapter.remove()?;
        }
        Ok(lines)
    }

    fn remove_entries(&self, files: &[ConfigFile]) -> Outcome<Vec<String>> {
        let mut lines = Vec::new();
        // The entry in force goes last, so that it stays if another cannot be removed.
        for (file, entry) in files.iter().rev().filter_map(|it| Some((it, it.entry.as_ref()?))) {
            if !self.print {
                self.save(file, None)?;
            }
            let (removal, path) = (self.removal(), file.path.display());
            lines.push(format!("{removal} jobwarden's entry from {path}."));
            // The server reads its own settings before any profile.
            let (own, others) = entry.variables();
            for (names, remedy) in
                [(own, "give that to setup"), (others, "set that in your shell's profile")]
            {
                if !self.remove && !names.is_empty() {
                    lines.push(format!("It set {}: {remedy} instead.", names.join(", ")));
                }
            }
        }
        Ok(lines)
    }

    fn removal(&self) -> &'static str {
        if self.print { "This would remove" } else { "Removed" }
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
