//! Scripts on Windows: in Git Bash, in both editions of PowerShell, and in `cmd`.

use std::path::Path;

use jobwarden::*;

use crate::rig::*;

const MISBEHAVE: &str = env!("CARGO_BIN_EXE_misbehave");

/// Makes two tests of each `async fn(&Rig)`, one for each edition.
macro_rules! powershells {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn version_7() {
                super::run("pwsh", |rig| Box::pin(super::$name(rig)));
            }

            #[test]
            #[cfg_attr(wine, ignore = "Wine has no Windows PowerShell")]
            fn version_5() {
                super::run("powershell", |rig| Box::pin(super::$name(rig)));
            }
        }
    )*};
}

fn run(shell: &str, test: fn(&Rig) -> futures_util::future::LocalBoxFuture<'_, ()>) {
    let settings: fn(&mut Config) = match shell {
        "pwsh" => |config| config.shell = Some("pwsh".into()),
        _ => |config| config.shell = Some("powershell".into()),
    };
    Case { settings, test }.run(Transport::Embedded);
}

powershells! {
    powershell_exits_with_the_code_of_its_last_command,
    powershell_gets_any_script_unchanged_and_writes_utf8,
    powershell_persists_its_directory_variables_and_functions,
}

both! {
    git_bash_gets_any_script_unchanged_and_gives_its_exit_code,
    git_bash_persists_for_later_scripts_and_programs,
    git_bash_gives_the_exit_codes_of_a_pipeline,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    git_bash_keeps_a_persisted_path_as_it_is_and_can_write_to_dev_stderr,
}

async fn output(rig: &Rig, spec: impl Into<JobSpec>) -> String {
    rig.finish(spec).await.output().trim_end().into()
}

fn is_same_directory(said: impl AsRef<Path>, dir: &Path) -> bool {
    said.as_ref().canonicalize().unwrap() == dir.canonicalize().unwrap()
}

async fn powershell_exits_with_the_code_of_its_last_command(rig: &Rig) {
    for (script, code, says) in [
        ("& $env:M exit 300", 300, ""),
        ("& $env:M exit 3; [pscustomobject]@{ cell = 'shown' } # a comment", 0, "shown"),
        ("& $env:M warn careful 2>&1", 0, "careful"),
        ("'before'; exit 7", 7, "before"),
        ("no-such-command", 1, "no-such-command"),
        ("throw 'thrown'", 1, "thrown"),
        ("if (", 1, "line:1"),
    ] {
        let report = rig.finish(JobSpec::shell(script).env("M", MISBEHAVE)).await;
        assert_eq!(report.job.exit_code(), Some(code), "{script}: {report:?}");
        assert!(report.output().contains(says), "{script}: {report:?}");
    }
}

async fn powershell_gets_any_script_unchanged_and_writes_utf8(rig: &Rig) {
    let (odd, padding) = (r#"größe 日本 "q" \" \\ %PATH% `"#, "é".repeat(40_000));
    let script = format!(
        "'{odd}'; '{padding}'.Length; (& $env:M say 日本).Length; @(Get-ChildItem env:JOBWARDEN_[RS]*).Count"
    );
    let said = output(rig, JobSpec::shell(script).env("M", MISBEHAVE)).await;
    assert_eq!(said, format!("{odd}\n40000\n2\n0"));
}

async fn powershell_persists_its_directory_variables_and_functions(rig: &Rig) {
    let dir = rig.path("größe x");
    std::fs::create_dir(&dir).unwrap();
    let script = "cd 'größe x'; $env:A = 'a'; $env:GONE = $null; $b = \"it's\", 2; \
        function use($it) { $env:V = $it }; no-such-command; $c = 3; exit 7";
    let first = JobSpec::shell(script).cwd(rig.path("")).env("OWN", "1").persist();
    let job = rig.finish(first).await.job;
    assert_eq!((job.exit_code(), &job.detail), (Some(7), &None));
    assert!(is_same_directory(job.persisted_cwd.unwrap(), &dir));
    rig.finish(JobSpec::shell("use 20").persist()).await;
    let show = "use $env:V; \"$env:A|$($b[0])|$($b[1] + $c)|$env:V|$env:OWN\"";
    assert_eq!(output(rig, show).await, "a|it's|5|20|");
    assert_eq!(output(rig, steps(&["variable", "V"])).await, "20");
    assert!(is_same_directory(output(rig, steps(&["cwd"])).await, &dir));
}

async fn git_bash_gets_any_script_unchanged_and_gives_its_exit_code(rig: &Rig) {
    let (odd, padding) = (r#"größe 日本 "q" \" \\ %PATH% * {a,b} ~"#, "é".repeat(40_000));
    let script = format!(
        "printf '%s\\n' '{odd}' ${{JOBWARDEN_SCRIPT_1-none}}\n[ '{padding}' = \"$PADDING$PADDING\" ] && exit 7"
    );
    let report = rig.finish(JobSpec::shell(script).env("PADDING", "é".repeat(20_000))).await;
    assert_eq!((report.output(), report.job.exit_code()), (&*format!("{odd}\nnone\n"), Some(7)));
}

async fn git_bash_persists_for_later_scripts_and_programs(rig: &Rig) {
    let dir = rig.path("größe x");
    std::fs::create_dir(&dir).unwrap();
    let script = "cd 'größe x'; export A=a; B=\"it's\"; use() { export V=$1; }; false";
    let job = rig.finish(JobSpec::shell(script).cwd(rig.path("")).persist()).await.job;
    assert_eq!((job.exit_code(), &job.detail), (Some(1), &None));
    rig.finish(JobSpec::shell("use 20").persist()).await;
    assert_eq!(output(rig, r#"echo "$A|$B|$V""#).await, "a|it's|20");
    assert!(is_same_directory(output(rig, steps(&["cwd"])).await, &dir));
    // It is found only if the path is still one that Windows can read.
    assert_eq!(output(rig, JobSpec::argv(["cmd", "/c", "echo", "%V%"])).await, "20");
}

async fn git_bash_gives_the_exit_codes_of_a_pipeline(rig: &Rig) {
    let program = std::path::absolute(MISBEHAVE).unwrap();
    let job = rig.finish(JobSpec::shell(r#""$M" exit 3 | "$M" copy"#).env("M", program)).await.job;
    assert_eq!(job.pipe_codes, [3, 0]);
}

async fn git_bash_keeps_a_persisted_path_as_it_is_and_can_write_to_dev_stderr(rig: &Rig) {
    let persisted = output(rig, JobSpec::shell("PATH=/c/tool:$PATH; echo $PATH").persist()).await;
    assert_eq!(output(rig, "echo $PATH > /dev/stderr").await, persisted);
}

#[test]
fn cmd_gets_its_quotes_and_refuses_what_it_cannot_do() {
    async fn test(rig: &Rig) {
        let report = rig.finish(r#"echo "a  b"& exit 3"#).await;
        assert_eq!((report.output(), report.job.exit_code()), ("\"a  b\"\n", Some(3)));
        assert_error(
            rig.start("echo 1\necho 2").await,
            ErrorKind::InvalidArgument,
            &["first line"],
        );
        let persisting = JobSpec::shell("cd ..").persist();
        assert_error(rig.start(persisting).await, ErrorKind::Unsupported, &["PowerShell"]);
    }
    Case { settings: |config| config.shell = Some("cmd".into()), test: |rig| Box::pin(test(rig)) }
        .run(Transport::Embedded);
}
