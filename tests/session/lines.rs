//! Typed streams.

use std::num::ParseIntError;

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_line_that_is_not_utf_8_is_an_item_with_its_bytes_and_the_stream_goes_on,
    a_line_yields_any_number_of_events_and_a_bad_one_is_an_item,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_failing_exit_is_the_last_item_with_the_end_of_stderr,
    a_slow_consumer_slows_the_job_and_loses_no_line_past_the_cap: log_cap,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    an_over_long_line_is_an_item_and_the_stream_goes_on,
    #[cfg_attr(windows, ignore = "needs Unix")]
    dropping_or_cancelling_the_stream_ends_the_whole_tree,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_stream_ends_with_its_command_and_takes_the_leftovers,
}

fn log_cap(config: &mut Config) {
    config.max_log_bytes = 64 << 10;
}

fn numbers(line: &str) -> Result<Vec<u32>, ParseIntError> {
    line.split(',').filter(|word| *word != "-").map(str::parse).collect()
}

async fn stream(rig: &Rig, script: &str) -> Lines<u32, ParseIntError> {
    rig.lines(script, CancellationToken::new(), numbers).await.unwrap()
}

async fn a_line_yields_any_number_of_events_and_a_bad_one_is_an_item(rig: &Rig) {
    let before = std::time::SystemTime::now() - ms(1000);
    let mut lines = stream(rig, r"printf '1,2\r\n\n  \n-\nbad\n3'; echo noise >&2").await;
    let mut items = Vec::new();
    while let Some(item) = lines.next().await {
        items.push(match item {
            Ok(timed) if std::time::SystemTime::from(timed.at) > before => timed.event.to_string(),
            Err(StreamError::Parse { line, .. }) => line,
            other => panic!("{other:?}"),
        });
    }
    assert_eq!(items, ["1", "2", "bad", "3"]);
}

async fn a_line_that_is_not_utf_8_is_an_item_with_its_bytes_and_the_stream_goes_on(rig: &Rig) {
    let mut lines = stream(rig, r"printf 'caf\351\r\n2\n'").await;
    let Some(Err(StreamError::NotUtf8 { line, .. })) = lines.next().await else { panic!() };
    assert_eq!(line, b"caf\xe9");
    assert_eq!(lines.next().await.unwrap().unwrap().event, 2);
}

async fn a_failing_exit_is_the_last_item_with_the_end_of_stderr(rig: &Rig) {
    let mut lines = stream(rig, "echo 1; seq 100000 >&2; exit 3").await;
    assert_eq!(lines.next().await.unwrap().unwrap().event, 1);
    let Some(Err(StreamError::Failed { job, stderr, .. })) = lines.next().await else { panic!() };
    assert_eq!((job.exit_code(), stderr.len()), (Some(3), 64 << 10));
    assert!(stderr.ends_with("100000\n") && lines.next().await.is_none());
}

async fn a_slow_consumer_slows_the_job_and_loses_no_line_past_the_cap(rig: &Rig) {
    let mut lines = stream(rig, "seq 600000").await;
    let job = lines.job().clone();
    rig.has_written(job.id(), 1 << 19).await;
    let stalled = job.wait(long().until_quiet(ms(200)).peek()).await.unwrap().job;
    assert!(stalled.status == Status::Running && stalled.bytes < 2 << 20);
    for expected in 1..=600_000 {
        assert_eq!(lines.next().await.unwrap().unwrap().event, expected);
    }
    assert!(lines.next().await.is_none());
}

async fn an_over_long_line_is_an_item_and_the_stream_goes_on(rig: &Rig) {
    let mut lines = stream(rig, r"head -c 20000000 /dev/zero | tr '\0' 1; echo; echo 2").await;
    assert!(matches!(
        lines.next().await,
        Some(Err(StreamError::TooLong { bytes: 20_000_000, .. }))
    ));
    assert_eq!(lines.next().await.unwrap().unwrap().event, 2);
}

async fn dropping_or_cancelling_the_stream_ends_the_whole_tree(rig: &Rig) {
    for dropped in [true, false] {
        let token = CancellationToken::new();
        let script = concat!(env!("CARGO_BIN_EXE_misbehave"), " setsid sleep & echo $!; yes 1");
        let mut lines = rig.lines(script, token.clone(), numbers).await.unwrap();
        let pid = lines.next().await.unwrap().unwrap().event;
        let _kept = (!dropped).then_some(lines).inspect(|_| token.cancel());
        eventually(async || !is_alive(&pid)).await;
    }
}

async fn the_stream_ends_with_its_command_and_takes_the_leftovers(rig: &Rig) {
    let mut lines = stream(rig, "yes >&2 & echo $!; sleep 0.2").await;
    let pid = lines.next().await.unwrap().unwrap().event;
    assert!(lines.next().await.is_none() && !is_alive(&pid));
}
