//! The program that does a command's work, behind any such as `timeout` that only start it.

use crate::shell::program_name;

/// Programs that run the rest of their arguments.
const STARTERS: &[&str] =
    &["command", "env", "nice", "nohup", "stdbuf", "sudo", "time", "timeout", "xargs"];

pub(crate) struct Program<'a> {
    /// Without its directory.
    pub name: String,
    pub arguments: &'a [String],
    /// `xargs` starts it, so it gets the pipe's text as arguments, and its exit code is not seen.
    pub is_under_xargs: bool,
}

impl<'a> Program<'a> {
    /// `None` if there are no words. A starter that starts nothing is the program itself.
    pub fn of(words: &'a [String]) -> Option<Self> {
        let (first, arguments) = words.split_first()?;
        let mut program =
            Self { name: program_name(first.as_ref()), arguments, is_under_xargs: false };
        // An option, its number or placeholder, or a variable.
        let is_setting = |word: &String| {
            word.starts_with(|c: char| c.is_ascii_digit() || "-{".contains(c)) || word.contains('=')
        };
        while STARTERS.contains(&&*program.name)
            && let Some(at) = program.arguments.iter().position(|word| !is_setting(word))
        {
            program = Self {
                name: program_name(program.arguments[at].as_ref()),
                arguments: &program.arguments[at + 1..],
                is_under_xargs: program.is_under_xargs || program.name == "xargs",
            };
        }
        Some(program)
    }

    /// What git is asked to do, if the program is git.
    pub fn git_subcommand(&self) -> Option<&'a str> {
        let mut arguments = (self.name == "git").then_some(self.arguments)?;
        loop {
            arguments = match arguments {
                [option, _, rest @ ..] if option == "-C" || option == "-c" => rest,
                [option, rest @ ..] if option.starts_with('-') => rest,
                _ => return arguments.first().map(String::as_str),
            };
        }
    }
}
