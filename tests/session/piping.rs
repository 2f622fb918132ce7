//! The exit codes of a script's last pipeline.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_failure_before_the_last_stage_gives_each_stages_code,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_script_behaves_as_it_does_in_plain_bash,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_codes_come_with_persist_on_a_terminal_and_in_news,
}

async fn a_failure_before_the_last_stage_gives_each_stages_code(rig: &Rig) {
    let cases: [(&str, &[i32]); 26] = [
        ("sh -c 'exit 3' 2>&1 | tail -5", &[3, 0]),
        ("cd / && true | false | cat # why", &[0, 1, 0]),
        ("set -euo pipefail; false | cat", &[1, 0]),
        ("trap 'echo bye' EXIT; false | cat", &[1, 0]),
        ("if true; then false | cat; fi", &[1, 0]),
        ("sh <<END | cat\nexit 4\nEND", &[4, 0]),
        ("grep x /absent | cat", &[2, 0]),
        ("grep x /dev/null | cat; false $(grep x /dev/null | cat) | cat", &[1, 0]),
        ("false | grep x", &[1, 1]),
        ("false | cat || true", &[1, 0]),
        ("env false | cat", &[1, 0]),
        ("true | false || true", &[]),
        ("echo /dev/null | xargs -n 1 grep x | cat", &[]),
        ("nice -n 5 grep x /dev/null | cat", &[]),
        ("git() { return 1; }; git -C . --no-pager grep x | cat", &[]),
        ("git() { return 1; }; git -C grep push | cat", &[1, 0]),
        ("true | false", &[]),
        ("yes | head -1", &[]),
        ("true | LC_ALL=C /usr/bin/env grep x | cat", &[]),
        ("false | cat; true", &[]),
        ("false | cat; true | cat", &[]),
        ("false | cat; false && true | cat", &[]),
        ("false | cat; true | cat &", &[]),
        ("grep x /dev/null | false && true | cat", &[]),
        ("set -e; grep x /dev/null | false; true | cat", &[]),
        ("echo 'a | b'; false", &[]),
    ];
    for (script, codes) in cases {
        let job = rig.finish(script).await.job;
        assert_eq!((&job.pipe_codes[..], job.detail), (codes, None), "{script}");
    }
    let cut = rig.finish("false | cat | head -3").await.job;
    assert_eq!(cut.pipe_codes, [1, 0, 0]);
    assert!(cut.detail.unwrap().contains("cut off"));
}

async fn a_script_behaves_as_it_does_in_plain_bash(rig: &Rig) {
    let scripts = [
        "echo $0 $# $?\nabsent-command | cat",
        "set -e; trap 'echo error' ERR; ! true | cat",
        "set -eo pipefail; false | cat; echo never | cat",
        "trap 'echo $?; exit 9' EXIT; trap -p; true | sh -c 'exit 4'",
        "trap 'echo ${PIPESTATUS[*]}' EXIT; false | cat",
        "trap 'echo $_' EXIT; true | cat",
        "set -e; true | false || echo $?",
        "trap 'echo step' DEBUG; false | true",
        "set -ex; (exit 1) 2>/dev/null | { :; } 2>/dev/null",
        "set -v\nfalse | cat",
        "env | grep -c 'JOBWARDEN_STATE\\|__jobwarden'",
        "true | echo a\\",
        "true | cat <<END\nno end",
        "true | cat )",
    ];
    for script in scripts {
        let plain = rig.finish(JobSpec::argv(["bash", "--norc", "-c", script])).await;
        let job = rig.finish(script).await;
        assert_eq!((job.output(), job.job.exit), (plain.output(), plain.job.exit), "{script}");
    }
}

async fn the_codes_come_with_persist_on_a_terminal_and_in_news(rig: &Rig) {
    for (number, options) in ["+e", "-eo pipefail"].into_iter().enumerate() {
        let script = format!("set {options}; kept={number}; false | cat");
        let job = rig.finish(JobSpec::shell(script).persist()).await.job;
        assert_eq!((job.pipe_codes, job.detail), (vec![1, 0], None));
        assert_eq!(rig.finish("echo $kept").await.output(), format!("{number}\n"));
    }
    assert_eq!(rig.finish(pty("false | cat")).await.job.pipe_codes, [1, 0]);

    let unseen = rig.run("sh -c 'exit 2' | cat", long().peek()).await.unwrap().job;
    let news = rig.finish("true").await.finished;
    assert_eq!((news[0].job, &news[0].pipe_codes[..]), (unseen.id, &[2, 0][..]));
    // By now it has left memory, so its record answers.
    rig.run_all(vec![JobSpec::shell("true"); 20], None, long()).await.unwrap();
    assert_eq!(rig.status(unseen.id).await.unwrap().pipe_codes, [2, 0]);
}
