//! State that lasts from one job to the next.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_directory_variables_functions_and_umask_last,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_real_venv_is_activated_once_and_deactivated_by_its_function,
    #[cfg_attr(windows, ignore = "needs Unix")]
    any_exit_code_persists_and_a_kill_or_an_exec_does_not,
    the_calls_own_env_is_left_out_and_fresh_resets,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_later_job_is_still_its_own_command,
    a_job_takes_the_state_at_its_call_and_the_last_to_change_a_variable_wins,
    #[cfg_attr(windows, ignore = "needs Unix")]
    bad_input_is_named_and_leaves_the_state_as_it_was,
    #[cfg_attr(windows, ignore = "needs Unix")]
    sh_persists_its_directory_and_variables,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_slow_job_applies_only_what_it_changed,
    #[cfg_attr(windows, ignore = "needs Unix")]
    what_was_persisted_wins_over_bash_env,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_jobs_own_traps_run_and_cost_it_nothing,
    #[cfg_attr(windows, ignore = "needs Unix")]
    exports_that_would_block_later_jobs_are_named_and_left_out,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_restart_says_that_its_state_is_old_and_takes_variables,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_script_runs_under_a_wrapper_that_drops_all_variables: wrap_in_empty_env,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_loaders_variables_reach_a_script_though_its_shell_starts_without_them: wrap_as_macos_does,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_function_lasts_whatever_follows_its_here_document,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_string_that_looks_like_a_here_document_stays_as_it_is,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_function_that_bash_misprints_costs_no_other,
}

async fn persist(rig: &Rig, script: &str) -> Report {
    rig.finish(JobSpec::shell(script).persist()).await
}

async fn output(rig: &Rig, spec: impl Into<JobSpec>) -> String {
    rig.finish(spec).await.output().trim_end().into()
}

/// Whether scripts run in bash 3.2, which is the one that macOS has.
async fn has_old_bash(rig: &Rig) -> bool {
    output(rig, "echo $BASH_VERSION").await.starts_with("3.")
}

async fn the_directory_variables_functions_and_umask_last(rig: &Rig) {
    let dir = rig.path("größe x");
    std::fs::create_dir_all(dir.join("sub")).unwrap();
    let script =
        "export A='a\nb'; B=\"it's\"; C=(1 '2 3'); unset HOME; umask 027; use() { export V=$1; }";
    let report = rig.finish(JobSpec::shell(script).cwd(&dir).persist()).await;
    assert_eq!(report.job.persisted_cwd, Some(dir.clone().into()));
    persist(rig, "use 20").await;
    assert_eq!(
        output(rig, r#"echo "$A|$B|${C[1]}|${HOME-none}|$(umask)|$V"; printenv B"#).await,
        "a\nb|it's|2 3|none|0027|20"
    );
    assert_eq!(output(rig, JobSpec::argv(["printenv", "V"])).await, "20");
    let relative = output(rig, JobSpec::shell("pwd").cwd("sub")).await;
    assert_eq!(relative, dir.join("sub").to_str().unwrap());
    assert_eq!(output(rig, "env | grep -c -i jobwarden_state").await, "0");
}

async fn a_real_venv_is_activated_once_and_deactivated_by_its_function(rig: &Rig) {
    let make = rig.gated("python3 -m venv --without-pip .venv && . .venv/bin/activate");
    assert_eq!(rig.finish(make.persist()).await.job.exit_code(), Some(0));
    let prefix = "python3 -c 'import sys; print(sys.prefix)'";
    assert_eq!(output(rig, prefix).await, rig.path(".venv").to_str().unwrap());
    assert_eq!(persist(rig, "deactivate").await.job.exit_code(), Some(0));
    assert!(!output(rig, prefix).await.contains(".venv"));
}

async fn any_exit_code_persists_and_a_kill_or_an_exec_does_not(rig: &Rig) {
    for (script, code, value) in [
        ("X=1; false", 1, "1"),
        ("set -e; X=2; false; X=no", 1, "2"),
        ("trap 'echo bye' EXIT; X=3; exit 7", 7, "3"),
        ("X=4 # a comment", 0, "4"),
    ] {
        assert_eq!(persist(rig, script).await.job.exit_code(), Some(code), "{script}");
        assert_eq!(output(rig, "echo $X").await, value, "{script}");
    }
    assert!(persist(rig, "X=no; exec true").await.job.detail.unwrap().contains("exec"));
    let job = rig.ready(JobSpec::shell("X=no; echo ready; sleep 600").persist()).await.job.id;
    rig.kill(job, Kill::default()).await.unwrap();
    assert_eq!(output(rig, "echo $X").await, "4");
}

async fn the_calls_own_env_is_left_out_and_fresh_resets(rig: &Rig) {
    rig.finish(JobSpec::shell("export KEPT=$OWN").env("OWN", "1").persist()).await;
    let show = "echo ${OWN-none} ${KEPT-none}";
    assert_eq!(output(rig, show).await, "none 1");
    assert_eq!(output(rig, JobSpec::shell(show).env("KEPT", "2")).await, "none 2");
    assert_eq!(output(rig, JobSpec::shell(show).fresh()).await, "none none");
    let other = Session::connect("test", Link::socket(), &rig.config).await;
    if let Ok(other) = other {
        let first = other.run(show, long()).await.unwrap();
        assert_eq!(first.output(), "none none\n");
        assert!(first.notes.concat().contains("new connection"), "{first:?}");
        assert_eq!(other.run(show, long()).await.unwrap().notes, [""; 0]);
    }
    assert_eq!(output(rig, show).await, "none 1");
    rig.finish(JobSpec::shell("true").fresh().persist()).await;
    assert_eq!(output(rig, show).await, "none none");
}

async fn a_later_job_is_still_its_own_command(rig: &Rig) {
    persist(rig, "f() { :; }; X=1").await;
    let report = rig.finish("sh -c 'echo $$; kill -SEGV $$'").await;
    if has_old_bash(rig).await {
        // It becomes only a command that is the whole script, so it stays and reports the signal.
        assert_eq!(report.job.exit_code(), Some(139));
    } else {
        assert_eq!(pids(report.output()), [report.job.pid.unwrap()]);
        assert_eq!(report.job.signal(), Some(Signal::Segv));
    }
    // bash 3.2 counts the lines of a script from 0.
    let line = if has_old_bash(rig).await { "line 1:" } else { "line 2:" };
    assert!(output(rig, "true\nno-such-command").await.contains(line));
}

async fn a_job_takes_the_state_at_its_call_and_the_last_to_change_a_variable_wins(rig: &Rig) {
    let slow = rig.start(rig.gated("gate go; echo ${X-none}; X=slow").persist()).await.unwrap();
    persist(rig, "X=quick").await;
    rig.open("go");
    assert_eq!(slow.wait(long()).await.unwrap().output(), "none\n");
    assert_eq!(output(rig, "echo $X").await, "slow");
}

async fn bad_input_is_named_and_leaves_the_state_as_it_was(rig: &Rig) {
    std::fs::create_dir(rig.path("gone")).unwrap();
    rig.finish(rig.gated("X=1; cd gone").persist()).await;
    assert_error(
        rig.start(JobSpec::argv(["true"]).persist()).await,
        ErrorKind::InvalidArgument,
        &["argv"],
    );
    let huge = persist(rig, "X=$(head -c 2000000 /dev/zero | tr '\\0' x)").await;
    let limit = if cfg!(target_os = "macos") { "512 KiB" } else { "1 MiB" };
    assert!(huge.job.detail.unwrap().contains(limit));
    let syntax_error = if has_old_bash(rig).await { 1 } else { 2 };
    assert_eq!(persist(rig, "if then").await.job.exit_code(), Some(syntax_error));
    assert_eq!(output(rig, "echo $X").await, "1");
    std::fs::remove_dir(rig.path("gone")).unwrap();
    let elsewhere = rig.finish("echo $X").await;
    assert_eq!(elsewhere.output(), "1\n");
    assert!(elsewhere.notes.concat().contains("gone is gone"), "{elsewhere:?}");
    persist(rig, "true").await;
    assert_eq!(rig.finish("true").await.notes, [""; 0]);
    assert_eq!(output(rig, JobSpec::shell("echo $X").cwd("/")).await, "1");
}

async fn sh_persists_its_directory_and_variables(rig: &Rig) {
    rig.finish(JobSpec::sh("cd /usr; A=\"it's\"; export B=2").persist()).await;
    assert_eq!(output(rig, JobSpec::sh("echo $PWD $A $B")).await, "/usr it's 2");
    assert_eq!(output(rig, "echo $PWD $A $B").await, "/usr it's 2");
}

async fn a_slow_job_applies_only_what_it_changed(rig: &Rig) {
    persist(rig, "export A=old B=old; f() { echo old; }; g() { echo old; }").await;
    let slow = rig.gated("gate go; B=slow; g() { echo slow; }");
    let slow = rig.start(slow.persist()).await.unwrap();
    persist(rig, "cd /usr; umask 077; A=quick; C=quick; f() { echo quick; }").await;
    rig.open("go");
    assert!(slow.wait(long()).await.unwrap().success());
    let all = "echo $(umask) $A $B $C $(f) $(g)";
    assert_eq!(output(rig, all).await, "0077 quick slow quick quick slow");

    let gate = rig.path("again");
    let slow = format!("until [ -e '{}' ]; do sleep 0.02; done; unset -f f", gate.display());
    let slow = rig.start(JobSpec::shell(slow).persist()).await.unwrap();
    persist(rig, "cd /usr/lib").await;
    std::fs::write(gate, "").unwrap();
    slow.wait(long()).await.unwrap();
    assert_eq!(output(rig, "pwd; type -t f").await, "/usr/lib");
}

async fn what_was_persisted_wins_over_bash_env(rig: &Rig) {
    let file = rig.path("shims.sh");
    std::fs::write(&file, "export PATH=/shims:$PATH GONE=1; of_file() { :; }").unwrap();
    let with_file = |script: &str| JobSpec::shell(script).env("BASH_ENV", &file);
    rig.finish(with_file("PATH=/venv:$PATH; unset GONE").persist()).await;
    assert_eq!(output(rig, with_file("echo ${PATH%%:*} $GONE")).await, "/venv");
    assert_eq!(output(rig, "type -t of_file").await, "");
}

async fn the_jobs_own_traps_run_and_cost_it_nothing(rig: &Rig) {
    let cases = [
        ("set -e; trap 'echo tidy $?' EXIT; cd /usr; false", "tidy 1\n", 1, "/usr"),
        ("set -eu; f() { trap 'echo a' 0 INT; cd /usr/lib; (exit 3); }; f", "a\n", 3, "/usr/lib"),
        ("set -e; trap : EXIT; trap - EXIT; cd /usr; false", "", 1, "/usr"),
        ("(trap 'echo sub' EXIT; cd /); cd /usr/lib", "sub\n", 0, "/usr/lib"),
        ("trap 'exit 5' EXIT; cd /usr; printf '%s\\n' 'a\\nb'\necho c", "a\\nb\nc\n", 5, "/usr"),
    ];
    for (script, printed, code, cwd) in cases {
        for spec in [JobSpec::shell(script), JobSpec::sh(script)] {
            let report = rig.finish(spec.cwd("/").persist()).await;
            assert_eq!(
                (report.output(), report.job.exit_code()),
                (printed, Some(code)),
                "{script}"
            );
            // Where `sh` is bash, nothing can stand in for `trap`.
            if cfg!(target_os = "linux") {
                assert_eq!(report.job.persisted_cwd, Some(cwd.into()), "{script}");
            }
        }
    }
    let others = "trap 'echo err' ERR; false; trap - ERR; false
        g() { trap 'echo back' RETURN; echo in; }; g";
    assert_eq!(persist(rig, others).await.output(), "err\nin\nback\n");
}

async fn exports_that_would_block_later_jobs_are_named_and_left_out(rig: &Rig) {
    let one = persist(rig, "export BIG=$(printf %200000s) SMALL=1").await;
    assert!(one.job.detail.unwrap().contains("too large: BIG"));
    assert_eq!(output(rig, "echo ${#BIG} $SMALL").await, "0 1");
    for round in 0..4 {
        let script =
            format!("for n in 1 2 3 4 5 6; do export V{round}$n=\"$(printf %100000s)\"; done");
        assert!(persist(rig, &script).await.job.detail.unwrap().contains("too large"));
    }
    assert_eq!(output(rig, JobSpec::argv(["printenv", "SMALL"])).await, "1");
    assert_eq!(persist(rig, "unset ${!V@}").await.job.detail, None);
}

async fn a_restart_says_that_its_state_is_old_and_takes_variables(rig: &Rig) {
    persist(rig, "export A=old").await;
    rig.finish(JobSpec::shell("echo $A $B").env("B", "1").name("it")).await;
    persist(rig, "true").await;
    assert_eq!(rig.restart("it", long()).await.unwrap().notes, [""; 0]);
    persist(rig, "A=new").await;
    let again = rig.restart_with_env("it", vec![("B".into(), "2".into())], long()).await.unwrap();
    assert_eq!(again.output(), "old 2\n");
    assert!(again.notes.concat().contains("persisted since"), "{again:?}");
}

fn wrap_in_empty_env(config: &mut Config) {
    config.wrap = vec!["env".into(), "-i".into()];
}

async fn a_script_runs_under_a_wrapper_that_drops_all_variables(rig: &Rig) {
    let report = persist(rig, "echo ran; (exit 3)").await;
    assert_eq!((report.output(), report.job.exit_code()), ("ran\n", Some(3)));
    assert!(report.job.detail.unwrap().contains("wrapper"));
}

/// macOS removes every such variable from a program of its own, such as its bash.
fn wrap_as_macos_does(config: &mut Config) {
    config.wrap = ["env", "-u", "DYLD_OWN", "-u", "DYLD_KEPT"].map(Into::into).into();
}

async fn the_loaders_variables_reach_a_script_though_its_shell_starts_without_them(rig: &Rig) {
    let first = JobSpec::shell("export DYLD_KEPT=$DYLD_OWN/lib").env("DYLD_OWN", "/it's");
    rig.finish(first.persist()).await;
    let show = "echo ${DYLD_OWN-none} $DYLD_KEPT";
    for spec in [JobSpec::shell(show), JobSpec::sh(show)] {
        assert_eq!(output(rig, spec).await, "none /it's/lib");
    }
    persist(rig, "unset DYLD_KEPT").await;
    assert_eq!(output(rig, show).await, "none");
}

async fn a_string_that_looks_like_a_here_document_stays_as_it_is(rig: &Rig) {
    // What bash 3.2 prints has to be mended, and that does not follow quotes.
    if !has_old_bash(rig).await {
        persist(rig, "a() { echo 'x <<E\nE\n | b'; }").await;
        assert_eq!(output(rig, "a").await, "x <<E\nE\n | b");
    }
}

/// bash 5.2.15 cannot read what it prints for the first.
async fn a_function_that_bash_misprints_costs_no_other(rig: &Rig) {
    let functions = "a() { if cat <<A\n1\nA\nthen echo z; fi; echo after; }\nz() { echo last; }";
    persist(rig, functions).await;
    assert_eq!(output(rig, "z").await.lines().last(), Some("last"));
}

/// bash 3.2 prints these in a form that it cannot read.
async fn a_function_lasts_whatever_follows_its_here_document(rig: &Rig) {
    let functions = "a() { cat <<END | tr a b\na\nEND\n}
        b() { cat <<'END' && echo d\n$c\nEND\n}
        c() { if grep -q e <<END; then echo e; fi\ne\nEND\n}
        z() { echo last; }";
    assert_eq!(persist(rig, functions).await.job.detail, None);
    persist(rig, "true").await;
    assert_eq!(output(rig, "a; b; c; z").await, "b\n$c\nd\ne\nlast");
}
