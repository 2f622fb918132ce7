//! Secrets are masked, and other encodings decoded, before output reaches the log.

use std::path::Path;
use std::time::Duration;

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    no_secret_reaches_a_result_or_a_file: redact,
    a_secret_is_masked_across_writes_on_each_stream: redact,
    the_start_of_a_secret_is_held_only_briefly_and_its_rest_is_masked: redact,
    #[cfg_attr(windows, ignore = "needs Unix")]
    all_that_was_held_is_there_when_the_job_ends: redact,
    #[cfg_attr(windows, ignore = "needs Unix")]
    secrets_are_masked_on_a_terminal_and_its_screen: redact,
    #[cfg_attr(windows, ignore = "there a script is on no command line")]
    a_command_line_is_masked_in_records_processes_and_events: redact,
    errors_and_reasons_are_masked: redact,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_persisted_secret_is_masked_in_later_jobs: redact,
    a_flood_loses_nothing_but_its_secrets: redact,
    #[cfg_attr(windows, ignore = "needs Unix")]
    decoded_output_is_masked: redact,
    secrets_are_masked_by_default,
    nothing_is_masked_when_that_is_turned_off: no_redact,
    a_pipe_gives_its_reader_the_true_bytes_and_everyone_else_the_mask: name_a_secret,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_slow_reader_of_secrets_holds_its_job_back_and_loses_nothing,
    a_secret_in_one_jobs_env_is_masked_in_the_others,
    a_pattern_that_needs_a_secret_brings_a_hint,
    output_is_decoded_across_writes_on_each_stream,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_terminal_shows_decoded_output,
    bytes_that_are_not_utf8_bring_a_hint,
}

const TOKEN: &str = "sk-live-4f9a1c77e2b0";
const NAMED: &str = "the-vaults-own-value";
/// 你好 in GBK, for `printf`.
const HELLO: &str = r"\304\343\272\303";

fn redact(config: &mut Config) {
    config.redact = true;
    config.secrets.push(NAMED.into());
}

fn no_redact(config: &mut Config) {
    config.no_redact = true;
}

fn name_a_secret(config: &mut Config) {
    config.secrets.push(NAMED.into());
}

async fn read_to_end(pages: &mut Follow) -> String {
    let mut bytes = Vec::new();
    while let Some(page) = pages.next().await.unwrap() {
        assert_eq!(page.skipped, 0);
        bytes.extend(page.chunks.into_iter().flat_map(|chunk| chunk.bytes));
    }
    String::from_utf8(bytes).unwrap()
}

fn with_token(spec: impl Into<JobSpec>) -> JobSpec {
    spec.into().env("SHOP_API_TOKEN", TOKEN)
}

fn encoded(spec: impl Into<JobSpec>, label: &str) -> JobSpec {
    spec.into().encoding(label.parse().unwrap())
}

#[track_caller]
fn assert_masked(value: impl std::fmt::Debug) {
    let text = format!("{value:?}");
    assert!(text.contains("[redacted]"), "{text}");
    assert!(!text.contains(&TOKEN[..8]) && !text.contains(NAMED), "{text}");
}

fn files_under(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| files_under(&entry.path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    }
}

async fn no_secret_reaches_a_result_or_a_file(rig: &Rig) {
    let script = format!("env | grep ^SHOP_; echo {NAMED}; set -x; : \"$SHOP_API_TOKEN\"");
    let report = rig.finish(with_token(script)).await;
    assert_eq!(report.output(), "SHOP_API_TOKEN=[redacted]\n[redacted]\n+ : [redacted]\n");
    assert_eq!(std::fs::read_to_string(&report.job.log_path).unwrap(), report.output());
    assert_eq!(report.text.cursor.offset(), report.output().len() as u64);
    assert_masked(files_under(&rig.config.home));
}

async fn a_secret_is_masked_across_writes_on_each_stream(rig: &Rig) {
    let script = r#"t=$SHOP_API_TOKEN; printf "a ${t:0:3}"; printf "b ${t:0:5}" >&2
        sleep 0.02; echo "${t:3}"; echo "${t:5}" >&2"#;
    let job = rig.finish(with_token(script).split()).await.job.id;
    // On a busy machine the pause can outlast the hold.
    for (stream, label, start) in [(Stream::Stdout, "a", "sk-"), (Stream::Stderr, "b", "sk-li")] {
        let page = rig.read(job, Read::page(Cursor::START).stream(stream)).await.unwrap();
        assert_eq!(page.output().replace(start, ""), format!("{label} [redacted]\n"));
    }
}

async fn the_start_of_a_secret_is_held_only_briefly_and_its_rest_is_masked(rig: &Rig) {
    let script = r#"t=$SHOP_API_TOKEN; printf "key ${t:0:10}"; gate rest; echo "${t:10}""#;
    let job = rig.start(with_token(rig.gated(script))).await.unwrap().id();
    // Only the job's own timer can release it, as no call wakes the job meanwhile.
    let log = rig.status(job).await.unwrap().log_path;
    eventually(async || std::fs::read(&log).is_ok_and(|log| log == b"key sk-live-4f")).await;
    rig.open("rest");
    assert_eq!(rig.wait(job, long()).await.unwrap().output(), "key sk-live-4f[redacted]\n");
}

async fn all_that_was_held_is_there_when_the_job_ends(rig: &Rig) {
    assert_eq!(rig.finish(with_token("printf 'no sk-'")).await.output(), "no sk-");
    assert_eq!(rig.finish(with_token("sleep 300 & printf 'no sk-'")).await.output(), "no sk-");
    let prompt = rig.finish(with_token("printf 'how many ticks'; read").stdin()).await;
    assert_eq!((prompt.reason, prompt.output()), (Some(Reason::Input), "how many ticks"));
}

async fn secrets_are_masked_on_a_terminal_and_its_screen(rig: &Rig) {
    let script = r#"echo "$SHOP_API_TOKEN" | grep --color=always live; echo "$A_KEY"; read; read"#;
    let spec = with_token(script).env("A_KEY", "line 1\nline 2").pty(Size::new(12, 9).unwrap());
    let report = rig.finish(spec).await;
    assert_eq!(report.output(), "[redacted]\n[redacted]\n");
    let job = report.job.id;
    let echo = rig.send(job, Input::text(format!("{TOKEN}\n")), long()).await.unwrap();
    assert_eq!(echo.output(), "[redacted]\n");
    let screen = rig.read(job, Read::screen()).await.unwrap().screen.unwrap();
    assert_eq!(screen.text.trim_end(), "[redacted]\n[redacted]\n[redacted]");
}

async fn a_command_line_is_masked_in_records_processes_and_events(rig: &Rig) {
    let mut events = rig.subscribe().await.unwrap();
    // The lists of processes and the record each cut the line inside a secret.
    let script = format!("echo ready; sleep 300; : {}", format!("{TOKEN}  ").repeat(400));
    let job = rig.ready(with_token(script).label("why", NAMED)).await.job.id;
    let info = rig.inspect(job).await.unwrap();
    assert_masked(&info.usage);
    assert_masked(&info.labels);
    assert_masked(info);
    assert_masked(rig.list(List::default()).await.unwrap());
    assert_masked(events.next().await.unwrap());
}

async fn errors_and_reasons_are_masked(rig: &Rig) {
    assert_masked(rig.start(with_token(JobSpec::argv([TOKEN]))).await.unwrap_err());
    let job = rig.ready(with_token("echo ready; sleep 300")).await.job.id;
    assert_masked(rig.kill(job, Kill::default().reason(format!("{TOKEN} leaked"))).await.unwrap());
    assert_masked(files_under(&rig.config.home));
    assert_masked(rig.start(with_token("true").cwd(format!("/{TOKEN}"))).await.unwrap_err());
}

async fn a_persisted_secret_is_masked_in_later_jobs(rig: &Rig) {
    rig.finish(JobSpec::shell("export LATER_TOKEN=$(seq -s - 10)").persist()).await;
    assert_eq!(rig.finish("echo $LATER_TOKEN").await.output(), "[redacted]\n");
    rig.finish(JobSpec::shell("SHOP_SECRET_KEY=$(seq -s '$' 11 20)").persist()).await;
    let shown = rig.finish("echo $SHOP_SECRET_KEY; declare -p SHOP_SECRET_KEY").await;
    assert_eq!(shown.output(), "[redacted]\ndeclare -- SHOP_SECRET_KEY=\"[redacted]\"\n");
    assert_eq!(rig.finish(JobSpec::shell("seq -s - 10").fresh()).await.output(), "[redacted]\n");
}

async fn a_flood_loses_nothing_but_its_secrets(rig: &Rig) {
    let lines = |secret: &str| -> String {
        let line = |number| {
            format!("{number} sk-sk-sk-sk- {}\n", ["", secret][usize::from(number % 9973 == 0)])
        };
        (0..200_000).map(line).collect()
    };
    std::fs::write(rig.path("flood"), lines(TOKEN)).unwrap();
    let report = rig.finish(with_token(JobSpec::argv(["cat".into(), rig.path("flood")]))).await;
    assert!(std::fs::read_to_string(report.job.log_path).unwrap() == lines("[redacted]"));
}

async fn decoded_output_is_masked(rig: &Rig) {
    let script = r#"echo "$SHOP_API_TOKEN" | iconv -t utf-16le"#;
    assert_eq!(rig.finish(encoded(with_token(script), "utf-16le")).await.output(), "[redacted]\n");
}

async fn secrets_are_masked_by_default(rig: &Rig) {
    let script = "echo $SHOP_API_TOKEN; echo postgres is up at $DATABASE_URL";
    let spec = with_token(script).env("DATABASE_URL", "postgres://postgres:postgres@db/shop");
    let shown = "[redacted]\npostgres is up at postgres://postgres:[redacted]@db/shop\n";
    assert_eq!(rig.finish(spec).await.output(), shown);
}

async fn a_pipe_gives_its_reader_the_true_bytes_and_everyone_else_the_mask(rig: &Rig) {
    let mut pages = rig.pipe(with_token(format!("echo $SHOP_API_TOKEN {NAMED}"))).await.unwrap();
    assert_eq!(read_to_end(&mut pages).await, format!("{TOKEN} [redacted]\n"));
    let mut other = pages.job().follow(Cursor::START);
    assert_eq!(read_to_end(&mut other).await, "[redacted] [redacted]\n");
    assert_masked(files_under(&rig.config.home));
}

async fn a_slow_reader_of_secrets_holds_its_job_back_and_loses_nothing(rig: &Rig) {
    let secret = TOKEN.repeat(50);
    let spec = JobSpec::shell("yes $LONG_TOKEN | head -n 16000").env("LONG_TOKEN", &secret);
    let mut pages = rig.pipe(spec).await.unwrap();
    let job = pages.job().id();
    // The log is a hundredth of the output, so only the unread true bytes can stop the job.
    eventually(async || rig.status(job).await.unwrap().bytes > 10_000).await;
    let quiet = rig.wait(job, long().until_quiet(Duration::from_millis(200))).await.unwrap();
    // The last read before a pause can add a full pipe to the 1 MiB.
    let unread = quiet.job.bytes / "[redacted]\n".len() as u64 * secret.len() as u64;
    assert!(quiet.job.status == Status::Running && unread < 4 << 20, "{unread}");
    assert!(read_to_end(&mut pages).await == format!("{secret}\n").repeat(16_000));
}

async fn a_secret_in_one_jobs_env_is_masked_in_the_others(rig: &Rig) {
    std::fs::write(rig.path("seen"), TOKEN).unwrap();
    let show = format!("cat '{}'", rig.path("seen").display());
    let earlier = rig.ready(rig.gated(&format!("echo ready; gate show; {show}"))).await.job.id;
    rig.finish(with_token("true")).await;
    assert_eq!(rig.finish(show).await.output(), "[redacted]");
    rig.open("show");
    assert_eq!(rig.wait(earlier, long()).await.unwrap().output(), "[redacted]");
}

async fn a_pattern_that_needs_a_secret_brings_a_hint(rig: &Rig) {
    let has_hint = |report: &Report| report.notes.iter().any(|note| note.contains("is masked"));
    for (pattern, is_masked) in [(TOKEN, true), (r"sk-live-\w+", true), (r"sk-live-|\d", false)] {
        let spec = with_token("echo key $SHOP_API_TOKEN");
        let report = rig.run(spec, long().until(pattern)).await.unwrap();
        assert_eq!(has_hint(&report), is_masked, "{pattern}");
    }
}

async fn nothing_is_masked_when_that_is_turned_off(rig: &Rig) {
    assert_eq!(rig.finish(with_token("printf $SHOP_API_TOKEN")).await.output(), TOKEN);
}

async fn output_is_decoded_across_writes_on_each_stream(rig: &Rig) {
    let script = r"printf 'ready\n\304'; printf '\272' >&2; gate rest
        printf '\343\n'; printf '\303\n\304' >&2";
    let job = rig.ready(encoded(rig.gated(script), "gbk").split()).await.job.id;
    rig.open("rest");
    let log = rig.wait(job, long()).await.unwrap().job.log_path;
    for (stream, text) in [(Stream::Stdout, "ready\n你\n"), (Stream::Stderr, "好\n\u{fffd}")] {
        let page = rig.read(job, Read::page(Cursor::START).stream(stream)).await.unwrap();
        assert_eq!(page.output(), text);
    }
    assert!(std::fs::read_to_string(log).unwrap().contains('你'));
}

async fn a_terminal_shows_decoded_output(rig: &Rig) {
    let job = rig.finish(encoded(pty(format!("printf '{HELLO}'")), "gbk")).await.job.id;
    let screen = rig.read(job, Read::screen()).await.unwrap().screen.unwrap();
    assert_eq!(screen.text.trim_end(), "你好");
    let wide = rig.start(encoded(pty("true"), "utf-16le")).await;
    assert_error(wide, ErrorKind::InvalidArgument, &["UTF-16LE", "pty"]);
}

async fn bytes_that_are_not_utf8_bring_a_hint(rig: &Rig) {
    let has_hint = |report: Report| report.notes.iter().any(|note| note.contains("pass encoding"));
    assert!(has_hint(rig.finish(format!(r"printf '{HELLO}\n'")).await));
    assert!(!has_hint(rig.finish(encoded(format!(r"printf '{HELLO}\377\n'"), "gbk")).await));
    assert!(!has_hint(rig.finish(r"printf 'a\0b\n'").await));
    assert!(!has_hint(rig.finish("seq 1000 | gzip").await));
}

#[tokio::test]
async fn a_clients_redaction_holds_on_a_server_without_it_and_in_its_errors() {
    let rig = Rig::new(Transport::Socket, no_redact).await;
    let mut config = rig.config.clone();
    redact(&mut config);
    let client = Session::connect("test", Link::socket(), &config).await.unwrap();
    let script = format!("echo $SHOP_API_TOKEN {NAMED}");
    let report = client.run(with_token(script.as_str()), long()).await.unwrap();
    assert_eq!(report.output(), "[redacted] [redacted]\n");
    assert_masked(files_under(&rig.config.home));
    let bad_pattern = long().until(format!("({TOKEN}"));
    assert_masked(client.run(with_token("true"), bad_pattern).await.unwrap_err());
    assert_masked(client.status(NAMED).await.unwrap_err());
    assert!(rig.finish(with_token(script)).await.output().contains(TOKEN));
    rig.system.shutdown().await;
}

#[tokio::test]
async fn a_client_can_turn_off_the_default_masking_but_not_what_its_host_asked_for() {
    for (is_asked_for, shown) in [(false, TOKEN), (true, "[redacted]")] {
        let host: fn(&mut Config) = if is_asked_for { redact } else { |_| () };
        let rig = Rig::new(Transport::Socket, host).await;
        let mut config = Config::at(&rig.config.home);
        no_redact(&mut config);
        let client = Session::connect("test", Link::socket(), &config).await.unwrap();
        let spec = with_token("printf $SHOP_API_TOKEN");
        assert_eq!(client.run(spec.clone(), long()).await.unwrap().output(), shown);
        assert_eq!(read_to_end(&mut client.pipe(spec).await.unwrap()).await, shown);
        rig.system.shutdown().await;
    }
}
