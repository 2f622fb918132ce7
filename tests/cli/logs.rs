use std::io::Read;

use crate::home::Home;

#[test]
fn a_log_is_cleaned_unless_it_is_asked_for_raw() {
    let home = Home::new();
    let job = home.finish(&[r"printf '\e[31mred\e[0m\n10%%\r99%%\nend'"]);
    assert_eq!(home.ok(&["logs", &job]), "red\n99%\nend");
    assert_eq!(home.ok(&["logs", "--raw", &job]), "\x1b[31mred\x1b[0m\n10%\r99%\nend");
    assert_eq!(home.json(&["logs", &job])["output"], "red\n99%\nend");
    assert_eq!(home.ok(&["logs", "--tail", "2", &job]), "99%\nend");
}

#[test]
fn a_long_log_comes_whole_and_so_do_its_tail_and_its_matches() {
    let home = Home::new();
    let job = home.finish(&["seq 400000"]);
    let numbers = |from| (from..=400_000).map(|number| format!("{number}\n")).collect::<String>();
    assert!(home.ok(&["logs", &job]) == numbers(1));
    assert!(home.ok(&["logs", &job, "--tail", "300000"]) == numbers(100_001));
    assert_eq!(home.ok(&["logs", &job, "--tail", "0"]), "");
    assert_eq!(home.ok(&["logs", &job, "--grep", "^77$", "-C", "1"]), "76- 76\n77: 77\n78- 78\n");
    assert_eq!(home.ok(&["logs", &job, "--grep", "[05]$"]).lines().count(), 80_000);

    let mut logs = home.spawn(&["logs", &job]);
    logs.line();
    logs.stdout = None;
    assert_eq!(logs.end(), (0, String::new()));
}

#[test]
fn what_the_cap_dropped_is_said_on_stderr() {
    let home = Home::new();
    let job = home.finish(&["--max-log-bytes", "64KiB", "seq 400000"]);
    let ran = home.run(&["logs", &job]);
    assert!(ran.stdout.starts_with("1\n2\n") && ran.stdout.ends_with("\n400000\n"));
    assert!(ran.stderr.contains("dropped"), "{}", ran.stderr);
    assert_eq!(home.run(&["logs", "--tail", "400000", &job]).stderr, ran.stderr);
    let missed = home.run(&["wait", "--until", "^200000$", &job]);
    assert!(missed.code == 1 && missed.stderr.contains("dropped by the log's cap"), "{missed:?}");
}

#[test]
fn a_follower_sees_a_prompt_and_stops_with_the_job() {
    let home = Home::new();
    let job =
        home.start(&["--stdin", "--until", "name", "seq 3; printf 'name? '; read x; echo $x"]);
    let (mut all, mut some) = (
        home.spawn(&["logs", "-f", "-n", "2", &job]),
        home.spawn(&["logs", "-f", "--grep", "2|ada", &job]),
    );
    assert_eq!([all.line(), some.line()], ["3", "2"]);
    let mut prompt = [0; 6];
    all.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"name? ");
    home.ok(&["send", &job, "ada\n"]);
    assert_eq!([all.line(), some.line()], ["ada", "name? ada"]);
    assert_eq!([all.end().0, some.end().0], [0, 0]);
}

#[test]
fn each_line_has_the_time_that_it_arrived() {
    let home = Home::new();
    let job = home.start(&["--stdin", "--until", "one", "echo one; read; echo two"]);
    home.ok(&["wait", &job, "--until-quiet", "300ms"]);
    home.ok(&["send", &job, "\n", "--until", "two"]);
    let stamped = home.ok(&["logs", "--timestamps", &job]);
    let lines = stamped.lines().map(|line| line.split_once(' ').unwrap());
    let (times, texts): (Vec<_>, Vec<_>) = lines
        .map(|(time, text)| (chrono::DateTime::parse_from_rfc3339(time).unwrap(), text))
        .unzip();
    assert!(texts == ["one", "two"] && times[0] < times[1], "{stamped}");
}

#[test]
fn one_stream_of_a_split_job_can_be_read_alone() {
    let home = Home::new();
    let job = home.finish(&["--split", "echo a >&2; echo b >&2; echo out"]);
    assert_eq!(home.ok(&["logs", &job, "--stream", "stdout"]), "out\n");
    assert_eq!(home.ok(&["logs", &job, "--stream", "stderr", "--tail", "1"]), "b\n");
    assert_eq!(home.run(&["logs", &home.finish(&["true"]), "--stream", "stderr"]).code, 2);
}
