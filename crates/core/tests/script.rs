//! The reader of scripts, and the line typed to a job.

use jobwarden_core::script::{Content, Script, Structure, TypedLine, separate_commands};
use jobwarden_core::{Command, Input};
use proptest::prelude::*;
use proptest::sample::select;

/// Places where bash runs the script that stands for `@`.
const PLACES: &[&str] = &[
    "true && @",
    "@ | cat",
    "{ @\n} & wait",
    "( @\n)",
    "if false; then :; elif true; then @\nfi",
    "while @\ndo break; done",
    "for x in 1 $( @\n); do :; done",
    "for ((i = 0; i < 1; i++)); do @\ndone",
    "case a in a) @\n;; esac",
    "f() { @\n}; f",
    "echo \"a $( @\n)\"",
    "X=$( @\n) true",
    "echo ${X:-$( @\n)}",
    "echo $(( $( @\n) + 1 ))",
    "[[ -n $( @\n) ]]",
    "cat <( @\n)",
    "echo > >( @\n)",
    "cat <<< $( @\n)",
];

fn words(script: &str) -> Vec<Vec<String>> {
    Structure::of(script).unwrap().commands.into_iter().map(|command| command.words).collect()
}

#[test]
fn plain_words_lose_their_quotes_and_anything_else_is_complex() {
    let plain = "git commit -m 'a && b' \"c d\" e\\ f x=1 && ls | wc -l; true";
    assert_eq!(words(plain)[0], ["git", "commit", "-m", "a && b", "c d", "e f", "x=1"]);
    assert_eq!((words(plain).len(), Structure::of(plain).unwrap().is_complex), (4, false));
    for complex in ["ls *", "ls $A", "A=1 ls", "ls > a", "ls &", "(ls)", "ls ~", "! ls"] {
        assert!(Structure::of(complex).unwrap().is_complex, "{complex}");
        assert_eq!(words(complex), [["ls"]], "{complex}");
    }
}

#[test]
fn a_here_document_is_data_unless_it_is_expanded() {
    assert_eq!(separate_commands("cat <<'END'\n$(rm a)\nrm b\nEND\n"), ["cat"]);
    assert_eq!(
        separate_commands("cat <<END\n'$(rm a)' `rm c`\nrm b\nEND\n"),
        ["rm a", "rm c", "cat"]
    );
}

#[test]
fn a_script_that_cannot_be_parsed_is_an_unknown_command_that_hides_nothing() {
    assert_eq!(separate_commands("if ls; then rm a"), ["if ls; then rm a", "ls", "rm a"]);
}

#[test]
fn deep_nesting_is_given_up_and_not_followed() {
    let pairs =
        [("(", ")"), ("( ", " )"), ("$(", ")"), ("${x:-", "}"), ("$((", "))"), ("\"$(", ")\"")];
    let blocks = [("{ ", ";}"), ("if ", ";then :;fi"), ("case a in a) ", " ;; esac"), ("@(", ")")];
    for (open, close) in pairs.into_iter().chain(blocks) {
        for depth in [5, 20, 60, 100, 10_000] {
            for close in [close, ""] {
                let script = format!("{}x; rm a{}", open.repeat(depth), close.repeat(depth));
                let structure = Structure::of(&script);
                assert!(depth < 100 || structure.is_none(), "{open} {depth}");
            }
        }
    }
}

#[test]
fn a_line_has_its_directory_and_variables_in_front() {
    let script = Script {
        command: Command::Argv(vec!["rm".into(), "a b".into()]),
        directory: "/my work".into(),
        env: vec![("A".into(), "$(b)".into())],
        unsandboxed: false,
    };
    assert_eq!(script.line(None), "cd '/my work' && export 'A=$(b)' && rm 'a b'");
    assert_eq!(script.line(Some("/my work".as_ref())), "export 'A=$(b)' && rm 'a b'");
}

#[test]
fn keys_edit_a_line_on_a_terminal_and_enter_or_the_end_of_input_finishes_it() {
    let key = |name: &str| name.parse().unwrap();
    let mut line = TypedLine::default();
    assert_eq!(line.add(&Input::text("echo ").key(key("C-u")), true), None);
    assert_eq!(line.add(&Input::text("rx").key(key("Backspace")), true), None);
    assert_eq!(line.add(&Input::text("m a").key(key("Enter")), true).unwrap(), "rm a");
    assert_eq!(line.add(&Input::text("\n"), true), None);
    assert_eq!(line.add(&Input::text("r\\\n"), false), None);
    assert_eq!(line.add(&Input::text("m b").eof(), false).unwrap(), "r\\\nm b");
}

proptest! {
    #[test]
    fn a_command_is_listed_wherever_it_is_nested(places in prop::collection::vec(select(PLACES), 0..3)) {
        let script = places.iter().fold("touch  denied".to_owned(), |it, place| place.replace('@', &it));
        prop_assert!(separate_commands(&script).contains(&"touch denied".into()), "{script}");
    }

    #[test]
    fn any_text_is_read_without_a_panic(script in r#"([a-cé '"`$(){}\[\]<>|&;\\\n#=!]|<<|if |then |fi ){0,30}"#) {
        let commands = separate_commands(&script);
        prop_assert!(Structure::of(&script).is_some() || commands[0] == script);
    }

    #[test]
    fn the_same_lines_are_entered_however_the_text_is_cut(text in "[ab\n]{0,20}", size in 1_usize..5) {
        let mut line = TypedLine::default();
        let sends = text.as_bytes().chunks(size).map(Input::text).chain([Input::default().eof()]);
        let entered: Vec<String> = sends.filter_map(|send| line.add(&send, false)).collect();
        prop_assert!(entered.join("\n").split_whitespace().eq(text.split_whitespace()));
    }
}

#[test]
fn output_is_content_if_the_script_prints_files_or_searches() {
    let all = [
        "cat a.log",
        "cd src && sed -n '1,80p' a.py | head -20; echo done",
        "git -C repo --no-pager diff HEAD",
        "/usr/bin/grep -rn x . 2>/dev/null | sort",
        "find . -name '*.log' | xargs -n 1 cat",
        "sudo timeout 5 env A=b tail a.log",
        "echo \"$(cat a.log)\"",
        "while read line; do echo \"$line\"; done < a.log",
        "bash -lc 'tail -n 50 \"$LOG\"'",
    ];
    let part = [
        "pytest > log; cat log",
        "git diff && cargo test",
        "pytest -v | grep PASSED",
        "pytest -v | awk '/PASSED/'",
        "pytest -v | awk '$2 == \"PASSED\"'",
        "pytest -v | sed -n '/PASSED/p'",
        "pytest -v | sed -En 's/ PASSED.*//p'",
        "pytest -v | sed '/PASSED/!d'",
    ];
    let none = [
        "pytest 2>&1 | tail -30",
        "pytest | grep -v Warning",
        "pytest | sed -n 1,40p",
        "pytest | sed '/Warning/d'",
        "pytest | awk 'NR <= 40'",
        "pytest | awk '!/Warning/'",
        "pytest | grep -A30 FAILED",
        "cat > t.py <<EOF\nx\nEOF\npytest t.py",
        "sed -i s/a/b/ x.py && pytest $(cat list)",
        "git commit -m diff",
        "timeout 60 pytest | timeout 60 tail",
        "cat 'unclosed",
    ];
    for (scripts, content) in
        [(&all[..], Content::All), (&part, Content::Part), (&none, Content::None)]
    {
        scripts.iter().for_each(|script| assert_eq!(Content::of(script), content, "{script}"));
    }
}
