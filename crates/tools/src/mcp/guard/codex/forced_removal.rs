//! Codex asks before `rm -f`, whatever the sandbox. That is built into its shell tool, and its check
//! of the rules leaves it out.

use jobwarden_core::script::separate_commands;

/// Programs that run the rest of their arguments.
const LAUNCHERS: &[&str] = &["sudo", "env", "command", "exec", "trap", "bash", "sh", "zsh"];

pub(super) fn has_forced_removal(script: &str) -> bool {
    script.contains("rm")
        && separate_commands(script).iter().any(|command| is_forced_removal(command))
}

fn is_forced_removal(command: &str) -> bool {
    let is_launched =
        |command: &str| command.split_whitespace().any(|it| LAUNCHERS.contains(&name(it)));
    // A launcher's argument may be a whole script.
    let pieces = if is_launched(command) {
        command.split([';', '&', '|', '\n']).collect()
    } else {
        vec![command]
    };
    pieces.into_iter().any(|piece: &str| {
        let goes_before = |word: &&str| {
            LAUNCHERS.contains(&name(word)) || word.starts_with('-') || word.contains('=')
        };
        let words = piece.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
        let mut words = words.skip_while(goes_before);
        words.next().map(name) == Some("rm") && words.take_while(|word| *word != "--").any(is_force)
    })
}

fn name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_force(word: &str) -> bool {
    word == "--force" || (word.starts_with('-') && !word.starts_with("--") && word.contains('f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_found_behind_a_launcher_and_not_in_another_programs_arguments() {
        let found = [
            "rm -f a",
            "/bin/rm a -fr",
            "ls && rm --force a > b",
            "sudo rm -rf $X",
            "env A=1 rm -rf a",
            "bash -c 'ls; rm -rf a'",
        ];
        for script in found {
            assert!(has_forced_removal(script), "{script}");
        }
        for script in ["rm -r a", "git rm -f a", "echo 'a; rm -f b'", "rm -- -f"] {
            assert!(!has_forced_removal(script), "{script}");
        }
    }
}
