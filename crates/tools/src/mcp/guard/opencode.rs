//! The permissions that opencode's own shell tool would ask for before it ran a script.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use jobwarden_core::script::{SimpleCommand, Structure, separate_commands};
use serde_json::{Value, json};

/// opencode judges these by the directory that they name, and not by its rules for `bash`.
const MOVES: [&str; 4] = ["cd", "chdir", "pushd", "popd"];
/// opencode's parser takes these for syntax, and not for commands.
const SYNTAX: [&str; 7] = ["export", "declare", "typeset", "readonly", "local", "unset", "["];
/// opencode takes the arguments of these for paths too.
const FILE_COMMANDS: [&str; 8] = ["rm", "cp", "mv", "mkdir", "touch", "chmod", "chown", "cat"];
/// opencode's "always" covers all that starts with the same one to three words, depending on the
/// program. Three never cover more than it would.
const ALWAYS_WORDS: usize = 3;

/// The requests for `line`, whose relative paths start from `directory`. A path is external unless
/// it is in one of `project`.
pub(super) fn permissions(line: &str, directory: &Path, project: &[&Path]) -> Vec<Value> {
    let structure = Structure::of(line);
    let is_plain_move = structure.as_ref().is_some_and(|script| {
        !script.is_complex && script.commands.iter().all(|command| is_one_of(command, &MOVES))
    });
    let commands = structure.map_or_else(|| guessed_commands(line), |script| script.commands);
    let mut requests = Vec::new();

    let paths = commands.iter().flat_map(paths).chain([PathBuf::new()]);
    let paths = paths.map(|path| without_dots(&directory.join(path)));
    let external = paths.filter(|path| !project.iter().any(|root| path.starts_with(root)));
    let folders: BTreeSet<_> = external.map(folder_of).collect();
    if !folders.is_empty() {
        let patterns: Vec<_> = folders.iter().map(|it| text(&it.join("*"))).collect();
        let directories: Vec<_> = folders.iter().map(|it| text(it)).collect();
        requests.push(json!({
            "permission": "external_directory",
            "patterns": patterns,
            "always": patterns,
            "metadata": {"command": line, "directories": directories, "patterns": patterns},
        }));
    }

    let judged: Vec<_> =
        commands.iter().filter(|it| !is_one_of(it, &MOVES) && !is_one_of(it, &SYNTAX)).collect();
    let mut patterns: Vec<_> = judged.iter().map(|command| command.text.as_str()).collect();
    // A user who denies all of `bash` has no shell tool, so a script without commands is judged too.
    if patterns.is_empty() && !is_plain_move {
        patterns.push(line);
    }
    if !patterns.is_empty() {
        let always: Vec<_> = judged.into_iter().filter_map(always).collect();
        requests.push(json!({
            "permission": "bash",
            "patterns": patterns,
            "always": always,
            "metadata": {"command": line},
        }));
    }
    requests
}

/// For a script that cannot be parsed. Without `words`, none of these is exempt from the rules.
fn guessed_commands(line: &str) -> Vec<SimpleCommand> {
    let guess = |text: String| SimpleCommand {
        arguments: text.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect(),
        words: Vec::new(),
        text,
        ..SimpleCommand::default()
    };
    separate_commands(line).into_iter().map(guess).collect()
}

fn is_one_of(command: &SimpleCommand, programs: &[&str]) -> bool {
    command.words.first().is_some_and(|program| programs.contains(&program.as_str()))
}

fn always(command: &SimpleCommand) -> Option<String> {
    let words = &command.words[..command.words.len().min(ALWAYS_WORDS)];
    (!words.is_empty()).then(|| format!("{} *", words.join(" ")))
}

/// The paths that a command names, each up to its first wildcard. opencode expands only `~`.
fn paths(command: &SimpleCommand) -> Vec<PathBuf> {
    let takes_paths = |program: &str| MOVES.contains(&program) || FILE_COMMANDS.contains(&program);
    let Some((_, arguments)) = command.arguments.split_first().filter(|it| takes_paths(it.0))
    else {
        return Vec::new();
    };
    let fixed =
        arguments.iter().filter_map(|it| it.trim_matches('"').split(['*', '?', '[']).next());
    let known = fixed.filter(|path| !path.starts_with('-') && !path.contains(['$', '`']));
    let expanded = |path: &str| match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    };
    known.map(expanded).collect()
}

/// Resolves `..` by the text alone, as opencode does.
fn without_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            component => resolved.push(component),
        }
    }
    resolved
}

fn folder_of(mut path: PathBuf) -> PathBuf {
    if !path.is_dir() {
        path.pop();
    }
    path
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn asked(line: &str, permission: &str, field: &str) -> Value {
        let requests = permissions(line, Path::new("/project/sub"), &[Path::new("/project")]);
        let request = requests.into_iter().find(|request| request["permission"] == permission);
        request.map_or(Value::Null, |request| request[field].clone())
    }

    #[test]
    fn each_command_is_a_pattern_but_for_moves_and_variables() {
        for (line, patterns) in [
            ("cd a && export A=b && npm test | tee log", json!(["npm test", "tee log"])),
            ("export A=$(touch b)", json!(["touch b"])),
            ("cd a", Value::Null),
            ("cd a && export -p", json!(["cd a && export -p"])),
            ("cd a; rm b; (", json!(["cd a; rm b; (", "cd a", "rm b"])),
        ] {
            assert_eq!(asked(line, "bash", "patterns"), patterns, "{line}");
        }
    }

    #[test]
    fn always_covers_the_first_three_words_and_never_an_unknown_program() {
        let always = asked("A=b npm run dev --open; ls; $PROGRAM", "bash", "always");
        assert_eq!(always, json!(["npm run dev *", "ls *"]));
    }

    #[test]
    fn a_file_command_asks_for_each_folder_outside_the_project() {
        for (line, patterns) in [
            ("cat ../a /project/b; ls /away/c", Value::Null),
            ("cp -r $A ../../away/b '/project2/c d'", json!(["/away/*", "/project2/*"])),
            ("rm /away/a*.log", json!(["/away/*"])),
            ("cat /away/a; (", json!(["/away/*"])),
        ] {
            assert_eq!(asked(line, "external_directory", "patterns"), patterns, "{line}");
        }
    }
}
