//! Waits, the read cursor, and the news of other jobs.

use std::net::TcpListener;

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_slow_pattern_does_not_stretch_its_wait,
    a_prompt_without_a_newline_is_readable_and_matches,
    a_pattern_matches_across_writes_reads_and_colours,
    the_newest_of_several_matches_is_given,
    a_pattern_that_was_delivered_does_not_match_again_and_the_report_says_where_it_is,
    a_flood_does_not_keep_a_wait_past_its_deadline,
    a_wait_is_cut_to_max_wait_and_says_so: short_waits,
    quiet_ends_a_wait,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_port_counts_only_when_this_job_listens_on_it,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_clean_exit_does_not_end_a_wait_that_its_leftovers_may_meet,
    a_cancelled_wait_consumes_nothing,
    concurrent_readers_get_each_byte_once,
    a_wait_on_several_returns_the_first_to_end,
    other_ends_are_mentioned_once_ten_at_a_time_and_still_wait_to_be_shown,
}

fn short_waits(config: &mut Config) {
    config.max_wait = Some(ms(50));
}

async fn a_prompt_without_a_newline_is_readable_and_matches(rig: &Rig) {
    let report = rig.run("printf 'Name: '; sleep 300", long().until("Name: $")).await.unwrap();
    assert_eq!((report.matched.as_deref(), report.output()), (Some("Name: "), "Name: "));
}

async fn a_pattern_matches_across_writes_reads_and_colours(rig: &Rig) {
    let job = rig
        .start(rig.gated(r"printf 'is \033[1mrea'; gate go; printf 'dy\033[0m\n'; sleep 300"))
        .await
        .unwrap();
    rig.has_written(job.id(), 10).await;
    assert_eq!(job.read(Read::new_output()).await.unwrap().output(), "is rea");
    rig.open("go");
    let report = job.wait(long().until("^is ready$")).await.unwrap();
    assert_eq!((report.matched.as_deref(), report.output()), (Some("is ready"), "dy\n"));
}

async fn the_newest_of_several_matches_is_given(rig: &Rig) {
    let job = rig.start("printf 'port 1\nport 2\n'; sleep 300").await.unwrap();
    rig.has_written(job.id(), 14).await;
    assert_eq!(
        job.wait(Wait::secs(0).until("port")).await.unwrap().matched.as_deref(),
        Some("port 2")
    );
}

async fn a_pattern_that_was_delivered_does_not_match_again_and_the_report_says_where_it_is(
    rig: &Rig,
) {
    let id = rig.ready("echo ready; sleep 300").await.job.id;
    let report = rig.wait(id, Wait::up_to(ms(50)).until("ready")).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Deadline));
    assert!(report.notes[0].contains("earlier") && report.notes[0].contains("cursor 0"));
    let report = rig.wait(id, long().until("ready").from(Cursor::START)).await.unwrap();
    assert_eq!((report.reason, report.output()), (Some(Reason::Pattern), ""));
}

async fn a_flood_does_not_keep_a_wait_past_its_deadline(rig: &Rig) {
    let report =
        rig.run("while :; do echo tick; done", Wait::up_to(ms(500)).until("never")).await.unwrap();
    assert_eq!((report.reason, report.job.status), (Some(Reason::Deadline), Status::Running));
}

async fn a_wait_is_cut_to_max_wait_and_says_so(rig: &Rig) {
    let report = rig.run("sleep 300", Wait::up_to(10 * LONG)).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Deadline));
    assert!(report.notes[0].contains("max-wait"));
}

async fn quiet_ends_a_wait(rig: &Rig) {
    let report = rig.run("sleep 300", long().until_quiet(ms(100))).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Quiet));
    assert!(report.job.runtime >= ms(100));
}

async fn a_port_counts_only_when_this_job_listens_on_it(rig: &Rig) {
    let listen =
        format!("({} listen v4 0 say ready sleep &); sleep 300", env!("CARGO_BIN_EXE_misbehave"));
    let server = rig.ready(listen).await.job.id;
    let port = rig.inspect(server).await.unwrap().usage.unwrap().ports[0];
    assert_eq!(rig.wait(server, long().until_port(port)).await.unwrap().reason, Some(Reason::Port));

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let wait = |limit| Wait::up_to(limit).until_port(stranger.local_addr().unwrap().port());
    let report = rig.run("sleep 300", wait(ms(100))).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Deadline));
    assert!(report.notes[0].contains("something else listens"));
    let report = rig.run("echo in use; exit 1", wait(LONG)).await.unwrap();
    assert_eq!((report.reason, report.output()), (Some(Reason::Exit), "in use\n"));
}

async fn a_clean_exit_does_not_end_a_wait_that_its_leftovers_may_meet(rig: &Rig) {
    let job = rig.start(rig.gated("(gate go; echo ready; sleep 300) &")).await.unwrap();
    job.wait(long()).await.unwrap();
    assert_eq!(
        job.wait(Wait::up_to(ms(50)).until("ready")).await.unwrap().reason,
        Some(Reason::Deadline)
    );
    rig.open("go");
    assert_eq!(job.wait(long().until("ready")).await.unwrap().reason, Some(Reason::Pattern));
    for script in ["sleep 300 & exit 1", "sleep 0.05 &"] {
        assert_eq!(
            rig.run(script, long().until("ready")).await.unwrap().reason,
            Some(Reason::Exit)
        );
    }
}

async fn a_cancelled_wait_consumes_nothing(rig: &Rig) {
    let job = rig.start("echo kept; sleep 300").await.unwrap();
    rig.has_written(job.id(), 5).await;
    // Each round drops the wait one step later, up to the step at which it would have returned.
    for steps in 1.. {
        let mut wait = Box::pin(job.wait(long().until("kept")));
        for _ in 0..steps {
            if let std::task::Poll::Ready(report) =
                std::future::poll_fn(|cx| wait.as_mut().poll(cx).into()).await
            {
                return assert_eq!(report.unwrap().output(), "kept\n");
            }
            tokio::time::sleep(ms(1)).await;
        }
        drop(wait);
        assert_eq!(job.status().await.unwrap().unread_bytes(), 5);
    }
}

async fn concurrent_readers_get_each_byte_once(rig: &Rig) {
    let job = rig.start("seq 20000").await.unwrap();
    let reader = async || {
        let mut parts = Vec::new();
        loop {
            let report = job.read(Read::new_output().max_bytes(1 << 20)).await.unwrap();
            parts.push((report.text.from, report.text.output));
            if report.job.status != Status::Running {
                return parts;
            }
        }
    };
    let (a, b, c) = tokio::join!(reader(), reader(), reader());
    let mut parts = [a, b, c].concat();
    parts.sort();
    assert!(parts.into_iter().map(|part| part.1).collect::<String>() == seq(20000));
}

async fn a_wait_on_several_returns_the_first_to_end(rig: &Rig) {
    let mut ids = Vec::new();
    for name in ["a", "b", "c"] {
        ids.push(rig.start(rig.gated(&format!("gate {name}; echo {name}"))).await.unwrap().id());
    }
    assert_eq!(
        rig.wait_any(ids.clone(), Wait::secs(0)).await.unwrap().reason,
        Some(Reason::Deadline)
    );
    rig.open("b");
    assert_eq!(rig.wait_any(ids, long()).await.unwrap().output(), "b\n");
    for name in ["c", "a"] {
        rig.open(name);
        assert_eq!(rig.wait_next(long()).await.unwrap().output(), format!("{name}\n"));
    }
    assert_error(rig.wait_next(long()).await, ErrorKind::NotRunning, &[]);
}

async fn other_ends_are_mentioned_once_ten_at_a_time_and_still_wait_to_be_shown(rig: &Rig) {
    for _ in 0..12 {
        rig.start("exit 4").await.unwrap().wait(long().peek()).await.unwrap();
    }
    let first = rig.finish("true").await.finished;
    assert_eq!(
        (first.len(), first[0].job, first[0].exit),
        (10, JobId::new(1), Some(Exit::Code(4)))
    );
    assert_eq!(rig.finish("true").await.finished.len(), 2);
    assert_eq!(rig.finish("true").await.finished, []);
    assert_eq!(rig.wait_next(long()).await.unwrap().job.id, JobId::new(1));
}

/// The line would match, after some seconds of searching.
async fn a_slow_pattern_does_not_stretch_its_wait(rig: &Rig) {
    let line = "od -An -N10000 -tx1 /dev/urandom | tr -dc 0-9a-f | tr 0-7 a | tr 89c-f b; printf a%0500d 0 | tr 0 b";
    let job = rig.start(format!("{line}; echo 1; sleep 600")).await.unwrap();
    rig.has_written(job.id(), 20_503).await;
    let slow = Wait::secs(0).until(r"(a|b|ab|ba){1,2000}a[ab]{500}\d");
    assert_eq!(job.wait(slow).await.unwrap().reason, Some(Reason::Deadline));
}
