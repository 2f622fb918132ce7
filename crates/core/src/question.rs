//! Recognises cleaned output that ends in a question which nobody has answered.

/// How many of the last lines can hold the question, its choices and the error that followed.
const LAST_LINES: usize = 60;

/// Whether a program's output ends in an open question. If it `has_failed`, an error may follow.
pub(crate) fn ends_in_question(output: &str, has_failed: bool) -> bool {
    let mut lines: Vec<&str> = output.trim_end().lines().rev().take(LAST_LINES).collect();
    lines.reverse();
    let is_last_open = !output.ends_with('\n');
    lines.iter().enumerate().any(|(at, line)| {
        let rest = &lines[at + 1..];
        let is_open = is_last_open && rest.is_empty();
        match choices_of(line, rest) {
            Some(choices) => has_failed || choices == rest.len(),
            None if is_open => {
                line.starts_with("? ") || asks_yes_or_no(line) || output.ends_with("? ")
            }
            None => has_failed && line.contains("force closed the prompt"),
        }
    })
}

/// If the line heads an open menu or form, how many of the lines after it belong to that.
fn choices_of(line: &str, rest: &[&str]) -> Option<usize> {
    let count = |marks: &[char]| {
        rest.iter().take_while(|line| line.is_empty() || line.starts_with(marks)).count()
    };
    if line.starts_with("? ") {
        // The menus of inquirer, prompts and enquirer have a pointer at one choice.
        let choices = count(&['❯', '›', '>', ' ', '(', '↑']);
        let has_pointer = rest[..choices].iter().any(|line| line.starts_with(['❯', '›', '>']));
        (has_pointer || asks_yes_or_no(line)).then_some(choices)
    } else if line.starts_with("◆ ") || line.starts_with("*  ") {
        // Clack closes an open question with a corner and no words, and falls back on ASCII.
        let choices = count(&['│', '|']);
        matches!(rest.get(choices)?.trim_end(), "└" | "—").then_some(choices + 1)
    } else {
        None
    }
}

fn asks_yes_or_no(line: &str) -> bool {
    let line = line.trim_end_matches([' ', ':', '?', ']', ')']).to_ascii_lowercase();
    ["[y/n", "(y/n", "[yes/no", "(yes/no"].iter().any(|choice| line.ends_with(choice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_menu_or_prompt_is_a_question_and_an_answered_one_is_not() {
        let inquirer = "? Pick one\n❯ red\n  blue\n\n↑↓ navigate • ⏎ select\n";
        let clack = "┌  create\n│\n◆  Pick one\n│  ● red\n│  ○ blue\n└\n";
        for output in [inquirer, clack, "? Your name", "Go on? [y/N] ", "Which one? "] {
            assert!(ends_in_question(output, false), "{output}");
        }
        for menu in [inquirer, clack] {
            let followed = format!("{menu}Warning: Detected unsettled top-level await\n");
            assert!(ends_in_question(&followed, true) && !ends_in_question(&followed, false));
        }
        let answered = "◆  Installed\n│\n└  Done\n";
        for output in ["", "? new.txt\n? other.txt\n", "Go on? [y/N] y\n", "why?\n", answered] {
            assert!(!ends_in_question(output, true), "{output}");
        }
    }
}
