//! The readers of a Procfile and of a `jobwarden.toml`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jobwarden_core::stack::{KEYS, parse};
use jobwarden_core::terminal::Size;
use jobwarden_core::{Command, Condition, ErrorKind, JobSpec, Result, UserFile};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const PROCFILE: &str = "Procfile";
const TOML: &str = "jobwarden.toml";

fn path(name: &str) -> PathBuf {
    Path::new("/app").join(name)
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<JobSpec>> {
    parse(&UserFile::decode(&path(name), bytes.as_ref())?)
}

/// A job as every job of this file is.
fn of_file(file: &str, name: &str, spec: JobSpec) -> JobSpec {
    let mut spec = spec.name(name).replace();
    spec.stack = Some(path(file).into());
    spec.cwd.get_or_insert("/app".into());
    spec
}

#[test]
fn a_procfile_gives_ports_to_web_and_to_what_mentions_one_and_awaits_only_web() {
    let text =
        "web: ./serve a:b # c\napi:x -p ${PORT:-1}\nmail : y $PORT\nclock: z $PORTAL $API_PORT";
    let at_once =
        |script: &str| JobSpec::shell(script).ready_when(Condition::quiet(Duration::ZERO));
    let expected = [
        of_file(PROCFILE, "web", JobSpec::shell("./serve a:b # c").port()),
        of_file(PROCFILE, "api", at_once("x -p ${PORT:-1}").port()),
        of_file(PROCFILE, "mail", at_once("y $PORT").port()),
        of_file(PROCFILE, "clock", at_once("z $PORTAL $API_PORT")),
    ];
    assert_eq!(read(PROCFILE, text).unwrap(), expected);
}

#[test]
fn a_table_has_the_arguments_of_a_start_in_any_form_of_toml() {
    let text = r#"
        [jobs]
        db = { argv = ["redis-server"], port = true, heavy = true, env = ["A=b=c"] }
        [jobs.api]
        rows = 10
        command = "./api"
        cwd = "api"
        env = { LEVEL = 3, DEBUG = true, NAME = "é è" }
        env_file = ".env"
        after = ["db"]
        restart = 3
        until = "^up"
        pty = true
        cols = 50
        timeout_ms = 1500
        max_memory_mb = 2
    "#;
    let api = JobSpec::shell("./api").cwd(path("api")).env_file(".env").after("db").restart(3);
    let api = api.env("LEVEL", "3").env("DEBUG", "true").env("NAME", "é è");
    let api = api.ready_when(Condition::line("^up")).pty(Size::new(50, 10).unwrap());
    let expected = [
        of_file(TOML, "db", JobSpec::argv(["redis-server"]).port().heavy().env("A", "b=c")),
        of_file(TOML, "api", api.timeout(Duration::from_millis(1500)).max_memory(2 << 20)),
    ];
    assert_eq!(read(TOML, text).unwrap(), expected);
}

#[test]
fn a_fault_is_refused_with_its_line() {
    let job = |rest: &str| format!("[jobs.a]\ncommand = 'x'\n{rest}");
    let cases = [
        (PROCFILE, "a: x\n\njust words".into(), 3, "this is not a job"),
        (PROCFILE, "# one\na:  # later".into(), 2, "has no command"),
        (PROCFILE, "a: x\nb: y\na: z".into(), 3, "line 1 has a job \"a\" too"),
        (PROCFILE, "j7: x".into(), 1, "looks like a job's id"),
        (PROCFILE, (0..1025).map(|n| format!("n{n}: x\n")).collect(), 1025, "at most 1024"),
        (TOML, job("\ncomand = 'y'"), 4, "comand: there is no such key"),
        (TOML, job("[job.b]\ncommand = 'y'"), 3, "job is not a table of jobs"),
        (TOML, job("[jobs.b]\nport = true"), 3, "command or argv is required"),
        (TOML, job("[jobs.b]\ncommand = ''"), 3, "the command is empty"),
        (TOML, job("argv = ['y']"), 1, "not both"),
        (TOML, job("[jobs.a]\ncommand = 'y'"), 3, "duplicate"),
        (TOML, job("port = 8000"), 3, "true or false"),
        (TOML, job("restart = -1"), 3, "whole number"),
        (TOML, job("until_port = 70000"), 3, "1 to 65535"),
        (TOML, job("until = '('"), 3, "until: "),
        (TOML, job("env = { A = 1.10 }"), 3, "env: "),
        (TOML, job("after = ['bd']"), 3, "no job of this file"),
        (TOML, job("after = ['a']"), 3, "circle"),
        (
            TOML,
            job("after = ['b']\n[jobs.b]\nafter = ['a']\ncommand = 'y'"),
            5,
            "a after b after a",
        ),
        (TOML, job("cwd = no quotes"), 3, "not valid TOML"),
    ];
    for (name, text, line, why) in cases {
        let error = read(name, &text).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidArgument);
        let place = format!("{name}, line {line}: ");
        assert!(error.message.contains(&place) && error.message.contains(why), "{text}: {error}");
    }
    for name in [PROCFILE, TOML] {
        assert!(read(name, "# nothing\n").unwrap_err().message.contains("has no job"));
    }
}

/// The lines as an editor or a person might save them.
fn untidy(lines: &[String], fillers: &[(&str, &str)], mark: &str, end: &str) -> String {
    let line =
        |(line, (before, pad)): (&String, &(&str, &str))| format!("{before}{pad}{line}{pad}\n");
    let text: String = lines.iter().zip(fillers.iter().cycle()).map(line).collect();
    format!("{mark}{}", text.replace('\n', end))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn marks_line_ends_blank_lines_and_comments_change_nothing(
        jobs in prop::collection::btree_map("n[a-z_é-]{0,6}", "[a-z]([ -&(-~é]{0,20}[a-z])?", 1..5),
        fillers in prop::collection::vec(
            (select(&["", "\n", " \t\n\n", "# a: b\n", "  #[jobs.x]\n"][..]), select(&["", " ", "\t"][..])),
            1..6,
        ),
        mark in select(&["", "\u{feff}"][..]),
        end in select(&["\n", "\r\n", "\r"][..]),
    ) {
        let procfile: Vec<_> = jobs.iter().map(|(name, script)| format!("{name}: {script}")).collect();
        let table = |(name, script)| [format!("[jobs.'{name}']"), format!("command = '{script}'")];
        let toml: Vec<_> = jobs.iter().flat_map(table).collect();
        for (name, lines) in [(PROCFILE, procfile), (TOML, toml)] {
            let specs = read(name, untidy(&lines, &fillers, mark, end)).unwrap();
            let found = specs.iter().map(|spec| (spec.name.clone().unwrap(), spec.command.clone()));
            let written = jobs.iter().map(|(name, script)| (name.clone(), Command::Shell(script.clone())));
            prop_assert_eq!(found.collect::<Vec<_>>(), written.collect::<Vec<_>>());
            prop_assert_eq!(specs, read(name, lines.join("\n")).unwrap());
        }
    }

    #[test]
    fn any_text_gives_valid_jobs_or_an_error_that_names_one_of_its_lines(
        lines in prop::collection::vec(
            prop_oneof![
                "\\[jobs\\.[abc]\\]\ncommand = 'x'",
                "[abc]: .{0,5}",
                ".{0,10}",
                (select(KEYS), select(&["'a'", "['b']", "true", "0", "99999999999", "{}", "[1]"][..]))
                    .prop_map(|(key, value)| format!("{key} = {value}")),
            ],
            0..5,
        ),
        name in select(&[PROCFILE, TOML][..]),
    ) {
        let text = lines.join("\n");
        match read(name, &text) {
            Ok(specs) => prop_assert!(specs.iter().all(|spec| spec.validate().is_ok())),
            Err(error) => {
                let mut numbers = 1..=text.split(['\n', '\r']).count();
                let has_line = numbers.any(|line| error.message.contains(&format!(", line {line}: ")));
                prop_assert!(has_line || error.message.contains("has no job"), "{}", error);
            }
        }
    }
}
