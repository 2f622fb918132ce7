//! The commands, flags and variables that users rely on, as `--help` shows them.

use crate::home::{Home, Ran};
use crate::snapshot::assert_snapshot;

#[test]
fn the_help_of_every_command_is_that_of_the_snapshot() {
    let home = Home::new();
    let help_of = |command: &[&str]| {
        let args = [command, &["--help"]].concat();
        let ran = Ran::of(home.command(&args).env_remove("JOBWARDEN_HOME"));
        assert_eq!(ran.code, 0, "{ran:?}");
        format!("$ jobwarden {}\n{}", args.join(" "), ran.stdout)
    };
    let overview = help_of(&[]);
    let rows = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = rows
        .take_while(|row| !row.is_empty())
        // The second line of a long description is indented further.
        .filter_map(|row| row.strip_prefix("  ")?.split(' ').next())
        .filter(|command| !matches!(*command, "" | "help"));
    let pages: Vec<String> = commands.map(|command| help_of(&[command])).collect();
    assert_snapshot("help.txt", &format!("{overview}\n{}", pages.join("\n")));
}
