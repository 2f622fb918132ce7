//! `jobwarden man`: the manual page, for the release archive.

use std::io;

use clap_mangen::Man;

use super::exit::{Failure, Outcome, SUCCESS};
use super::output;

pub fn execute(program: clap::Command) -> Outcome {
    output::print(page(program).map_err(Failure::of("the page cannot be made"))?).map(|()| SUCCESS)
}

/// One page for all commands, where clap_mangen would refer to a page for each.
fn page(program: clap::Command) -> io::Result<Vec<u8>> {
    let (man, mut page) = (Man::new(program.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("jobwarden {}", command.get_name());
        let help = command.clone().bin_name(&name).term_width(76).render_long_help();
        page.extend(format!(".SS {name}\n{}", verbatim(&help.to_string())).bytes());
    }
    let examples = program.get_after_help().map(ToString::to_string).unwrap_or_default();
    page.extend(format!(".SH NOTES\n{}", verbatim(&examples)).bytes());
    Ok(page)
}

fn verbatim(text: &str) -> String {
    let text =
        text.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('`', r"\(ga");
    format!(".nf\n{}.fi\n", text.lines().map(|line| format!("\\&{line}\n")).collect::<String>())
}
