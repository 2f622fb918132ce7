//! A job gets what the user's own terminal would give it: real shells, with real profiles.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::home::{Home, Ran, eventually};
use crate::needs::skip_for_lack_of;

/// A user whose home directory is the test's own.
struct User {
    home: Home,
    shell: &'static str,
}

impl User {
    fn of(shell: &'static str, file: &str, profile: &str) -> Self {
        let user = Self { home: Home::new(), shell };
        user.write(file, profile);
        user
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.home.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, format!("{text}\n")).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Installs `dir/tool`, which prints `dir`. Gives a `PATH` that begins with that directory.
    fn install(&self, dir: &str) -> String {
        self.write(&format!("{dir}/tool"), &format!("#!/bin/sh\necho {dir}"));
        format!("{}/{dir}:/usr/bin:/bin", self.home.path().display())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(&[&["--login", "--session", "shared"], args].concat());
        command.env("HOME", self.home.path()).env("SHELL", self.shell);
        command
    }

    /// Runs a job, and again while a busy machine has not finished the profile.
    fn run_with(&self, env: &[(&str, &str)], args: &[&str]) -> Ran {
        let run = |args: &[&str]| {
            Ran::of(self.command(&[&["run"], args].concat()).envs(env.iter().copied()))
        };
        let ran = run(args);
        if !ran.stderr.contains("did not finish") {
            return ran;
        }
        eventually("the profile ends", || run(&["echo $HAS_PROFILE"]).stdout == "1\n");
        run(args)
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.run_with(&[], args)
    }

    #[track_caller]
    fn prints(&self, script: &str, expected: &str) {
        let ran = self.run(&[script]);
        assert_eq!(ran.stdout.trim_end(), expected, "{script}: {ran:?}");
    }
}

fn bash_user(profile: &str) -> User {
    User::of("/bin/bash", ".bashrc", &format!("export HAS_PROFILE=1\n{profile}"))
}

fn has(program: &str) -> bool {
    let is_there = Command::new(program).arg("--version").output().is_ok();
    if !is_there {
        skip_for_lack_of(program);
    }
    is_there
}

#[test]
fn each_launch_keeps_its_own_variables_and_the_profile_fills_in() {
    let user = bash_user("echo Welcome; export STAGE=prod ONLY=here PATH=~/shims:$PATH; false");
    user.install("shims");
    user.prints("tool; echo $STAGE", "shims\nprod");
    for venv in ["one", "two"] {
        let env = [("PATH", &*user.install(venv)), ("STAGE", venv)];
        let ran = user.run_with(&env, &["tool; echo $STAGE $ONLY"]);
        assert_eq!(ran.stdout, format!("{venv}\n{venv} here\n"), "{ran:?}");
    }
}

#[test]
fn bashrc_is_read_once_whether_or_not_the_profile_reads_it() {
    for profile in ["export FIRST=1", "export FIRST=1; . ~/.bashrc"] {
        let user = bash_user("export READ=x$READ; echo >>~/runs");
        user.write(".bash_profile", profile);
        user.prints("echo $FIRST $READ", "1 x");
        user.prints("grep -c '' ~/runs", "1");
    }
}

#[test]
fn a_profile_that_becomes_another_program_keeps_what_it_had_set() {
    for program in ["sh", "false", "fish"].into_iter().filter(|it| *it != "fish" || has(it)) {
        let user = bash_user(&format!("PATH=~/own:$PATH; hi() {{ echo hi; }}; exec {program}"));
        user.install("own");
        let ran = user.run(&["tool; hi"]);
        assert_eq!(ran.stdout, "own\nhi\n", "{program}: {ran:?}");
    }
}

#[test]
fn a_slow_profile_costs_a_note_and_is_taken_when_it_arrives() {
    let user = bash_user("until [ -e ~/go ]; do sleep 0.1; done");
    let run = || Ran::of(&mut user.command(&["run", "echo ran $HAS_PROFILE"]));
    let ran = run();
    assert!(ran.stdout == "ran\n" && ran.stderr.contains("did not finish"), "{ran:?}");
    assert_eq!(run().stderr, "");
    user.write("go", "");
    eventually("the profile is taken", || run().stdout == "ran 1\n");
}

#[test]
fn a_profile_that_exits_or_hangs_is_tried_again_once_it_is_mended() {
    for (profile, cause) in [("echo no >&2; exit 1", "ended it early"), ("sleep 600", "not finish")]
    {
        let user = User::of("/bin/bash", ".bash_profile", profile);
        let ran = Ran::of(&mut user.command(&["run", "echo ran"]));
        assert!(ran.stdout == "ran\n" && ran.stderr.contains(cause), "{ran:?}");
        user.write(".bash_profile", "export HAS_PROFILE=1");
        user.prints("echo $HAS_PROFILE", "1");
    }
}

#[test]
fn a_helper_of_the_profile_lives_however_much_it_prints() {
    let helper = "until [ -e ~/go ]; do sleep 0.1; done; seq 99999 && seq 99999 >&2 && >~/lived";
    let user = bash_user(&format!("({helper}) &"));
    user.prints(">~/go", "");
    eventually("the helper goes on", || user.home.path().join("lived").exists());
}

#[test]
fn a_job_gets_only_the_functions_and_aliases_that_it_reaches() {
    let filler = |n| format!("big_{n}() {{ : {}; big_{}; }}\n", "x".repeat(400), n + 1);
    let user = bash_user(&format!(
        "{}big_400() {{ echo deep $PLACE $MY_TOKEN; }}
        PLACE=here MY_TOKEN=hunter2hunter2
        shopt -s extglob
        kind() {{ case $1 in +([0-9])) \"do_$2\" ;; esac; }}; do_it() {{ echo number; }}
        alias go-deep=big_0 say='echo said' rm='rm -i' pwd='echo no'
        cd() {{ echo no; }}",
        (0..400).map(filler).collect::<String>()
    ));
    user.prints("go-deep", "deep here");
    user.prints("kind 12 it; say \"it's\"\nsay $LINENO", "number\nsaid it's\nsaid 2");
    user.prints("declare -F; alias; env | grep JOBWARDEN_STATE", "");
    user.prints("cd /; pwd; type -t rm", "/\nfile");
    user.prints("say() { echo own; }; say", "own");
    assert_eq!(user.run(&["--persist", "mine() { kind 1 it; }"]).code, 0);
    user.prints("mine", "number");
}

#[test]
fn micromamba_activates_with_no_sourcing_and_the_launchs_environment_stays_active() {
    if !has("micromamba") {
        return;
    }
    let user = bash_user(
        r#"export MAMBA_ROOT_PREFIX=~/base; eval "$(micromamba shell hook -s bash)"
        micromamba activate base"#,
    );
    for prefix in ["base", "base/envs/shop"] {
        user.write(&format!("{prefix}/conda-meta/history"), "");
        user.install(&format!("{prefix}/bin"));
    }
    let (show, in_shop) = ("tool; basename $CONDA_PREFIX", "base/envs/shop/bin\nshop");
    user.prints(show, "base/bin\nbase");
    user.prints(&format!("micromamba activate shop; {show}"), in_shop);

    let shop = format!("{}/base/envs/shop", user.home.path().display());
    let path = format!("{shop}/bin:{}", std::env::var("PATH").unwrap());
    let env = [("PATH", &*path), ("CONDA_PREFIX", &shop), ("CONDA_SHLVL", "1")];
    assert_eq!(user.run_with(&env, &[show]).stdout.trim_end(), in_shop);

    assert_eq!(user.run(&["--persist", "micromamba activate shop"]).code, 0);
    user.prints(show, in_shop);
}

#[test]
fn another_shell_gives_its_variables_and_a_hint_for_its_functions_and_aliases() {
    let zshrc = "export HAS_PROFILE=1; path=(~/own $path); nvm() { :; }; alias gst=true
        setopt ksharrays nounset";
    let fish = "set -x HAS_PROFILE 1; set -p PATH ~/own; function nvm; end; abbr -a gst true";
    for (shell, file, profile) in
        [("zsh", ".zshrc", zshrc), ("fish", ".config/fish/config.fish", fish)]
    {
        if !has(shell) {
            continue;
        }
        let user = User::of(shell, file, profile);
        user.install("own");
        user.prints("tool", "own");
        for (script, has_hint) in [("nvm use 18", true), ("true && gst", true), ("ls; nope", false)]
        {
            let ran = Ran::of(&mut user.command(&["start", "--json", "--wait", "50s", script]));
            assert_eq!(ran.stdout.contains("a function or an alias"), has_hint, "{shell}: {ran:?}");
        }
    }
}

#[test]
fn each_shell_gives_the_variables_of_the_macos_loader() {
    let export = "export HAS_PROFILE=1 DYLD_SHOP_PATH='/a b:/c'";
    for (shell, file) in
        [("bash", ".bashrc"), ("zsh", ".zshrc"), ("fish", ".config/fish/config.fish")]
    {
        if has(shell) {
            User::of(shell, file, export).prints("echo $DYLD_SHOP_PATH", "/a b:/c");
        }
    }
}

#[test]
fn gpg_tty_names_the_jobs_own_terminal() {
    let user = bash_user("export GPG_TTY=$(tty)");
    user.prints("echo ${GPG_TTY-unset}", "unset");
    for env in [&[][..], &[("GPG_TTY", "/dev/of-the-launch")]] {
        let ran = user.run_with(env, &["--pty", r#"[ "$GPG_TTY" = "$(tty)" ]"#]);
        assert_eq!(ran.code, 0, "{ran:?}");
    }
}

#[test]
fn git_on_pipes_runs_only_an_editor_that_the_call_names() {
    let user = bash_user("export GIT_EDITOR=false GIT_SEQUENCE_EDITOR=false EDITOR=false");
    let config =
        "[user]\nname=A\nemail=a@example.com\n[core]\neditor=false\n[sequence]\neditor=false";
    user.write(".gitconfig", config);
    user.write("editor", "#!/bin/sh\necho edited");
    user.write("nested", "#!/bin/sh\ngit -c sequence.editor=~/editor rebase -qi --root");
    user.prints("git init -q; git add editor; git commit -qm first", "");
    for (script, expected) in [
        ("git commit -q --amend", "ok"),
        ("git rebase -qi --root", "ok"),
        ("git config sequence.editor", "false\nok"),
        ("git config core.editor && git commit -q --amend", "false\nok"),
        ("git -c sequence.editor=~/editor rebase -qi --root", "edited\nok"),
        ("~/nested", "edited\nok"),
        ("GIT_SEQUENCE_EDITOR=~/editor git rebase -qi --root", "edited\nok"),
        ("GIT_EDITOR=~/editor git rebase -qi --root", "edited\nok"),
        ("git -c core.editor=~/editor commit -q --amend", "edited\nok"),
        ("EDITOR=~/editor git commit -q --amend", "edited\nok"),
    ] {
        user.prints(&format!("{script} && echo ok"), expected);
    }
    let rebase = "git rebase -qi --root && git config user.name";
    let ran = user.run(&["-e", "GIT_CONFIG_PARAMETERS='user.name=B'", rebase]);
    assert_eq!(ran.stdout, "B\n", "{ran:?}");
    let export =
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=sequence.editor GIT_CONFIG_VALUE_0=~/editor";
    assert_eq!(user.run(&["--persist", export]).code, 0);
    user.prints(rebase, "edited\nA");
}

#[test]
fn git_keeps_the_settings_in_the_users_variables_and_loses_only_their_secrets() {
    let user = bash_user(
        "export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=http.extraheader GIT_CONFIG_KEY_1=shop.region
        export GIT_CONFIG_VALUE_0='Authorization: Bearer Zq81mVx0Lr7TnB4c' GIT_CONFIG_VALUE_1=eu",
    );
    let list = "git config --get-regexp 'extraheader|shop'";
    let masked = user.run(&["--redact", list]).stdout;
    assert_eq!(masked, "http.extraheader Authorization: Bearer [redacted]\nshop.region eu\n");
    assert_eq!(user.run(&["--env-policy", "scrub", list]).stdout, "shop.region eu\n");
}
