//! Recognises cleaned output that ends in a question which nobody has answered.

/// How many of the last lines can hold the question, its choices and the error that followed.
const LAST_LINES: usize = 60;

/// Whether a program's output ends in an open question. If it `has_failed`, an error may follow.
///
/// `raw` is the end of the output before it was cleaned, which still has what was drawn over.
pub(crate) fn ends_in_question(output: &str, raw: &str, has_failed: bool) -> bool {
    let mut lines: Vec<&str> = output.trim_end().lines().rev().take(LAST_LINES).collect();
    lines.reverse();
    let is_last_open = !output.ends_with('\n');
    lines.iter().enumerate().any(|(at, line)| {
        let rest = &lines[at + 1..];
        let is_open = is_last_open && rest.is_empty();
        if let Some(choices) = choices_of(line, rest)
            && (has_failed || choices == rest.len())
        {
            return true;
        }
        if line.starts_with("? ") {
            // Inquirer moves to a new line as it gives up, and shows the terminal's cursor again.
            let has_given_up = rest.is_empty() && raw.ends_with("\x1b[?25h");
            is_open
                || has_given_up
                || rest.iter().any(|line| line.contains("force closed the prompt"))
        } else if let Some(question) = line.strip_prefix("■  ") {
            // Clack draws a cancelled question over the open one, with the sign that its errors have too.
            raw.lines().any(|line| line.contains('◆') && line.contains(question))
        } else {
            is_open && (asks_yes_or_no(line) || output.ends_with("? "))
        }
    })
}

/// Whether only the raw form of this output may show that it ends in a question.
pub fn needs_raw(output: &str) -> bool {
    output.contains("? ") || output.contains('■')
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
            assert!(ends_in_question(output, "", false), "{output}");
        }
        for menu in [inquirer, clack] {
            let followed = format!("{menu}Warning: Detected unsettled top-level await\n");
            assert!(
                ends_in_question(&followed, "", true) && !ends_in_question(&followed, "", false)
            );
        }
        let closed =
            format!("{inquirer}ExitPromptError: User force closed the prompt with 0 null\n");
        assert!(ends_in_question(&closed, "", false));
        assert!(ends_in_question("? Name\n", "? Name\x1b[8G\n\x1b[G\x1b[?25h", false));
        assert!(ends_in_question("│\n■  Pick one\n│  red\n│\n", clack, false));
        let answered = "◆  Installed\n│\n└  Done\n";
        for output in
            ["", "? new.txt\n? other.txt\n", "Go on? [y/N] y\n", "why?\n", "■  Failed\n", answered]
        {
            assert!(!ends_in_question(output, output, true), "{output}");
        }
    }
}
