//! `jobwarden completions`: a script for the shell.

use clap::Args;
use clap_complete::Shell;

use super::exit::{Outcome, SUCCESS};
use super::output;

const EXAMPLES: &str = "\
Examples:
  source <(jobwarden completions bash)
  jobwarden completions fish > ~/.config/fish/completions/jobwarden.fish";

/// Print a shell's completion script
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut program: clap::Command) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "jobwarden", &mut script);
        output::print(script).map(|()| SUCCESS)
    }
}
