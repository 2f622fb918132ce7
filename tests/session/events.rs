//! Observers.

use jobwarden::*;

use crate::rig::*;

both! {
    each_observer_gets_start_output_and_end_with_the_labels_and_consumes_nothing,
    #[cfg_attr(windows, ignore = "needs Unix")]
    an_observer_hears_of_a_job_that_was_already_waiting_for_input,
    #[cfg_attr(wine, ignore = "takes too long under Wine")]
    an_observer_that_sleeps_slows_nothing_is_told_and_misses_nothing,
    an_observer_is_told_what_the_cap_dropped: log_cap,
}

fn log_cap(config: &mut Config) {
    config.max_log_bytes = 1 << 20;
}

/// The events up to the `count`th end.
async fn until_ends(events: &mut Events, count: usize) -> Vec<Event> {
    let (mut all, mut ends) = (Vec::new(), 0);
    while ends < count {
        let event = events.next().await.unwrap().unwrap();
        ends += usize::from(matches!(event.kind, EventKind::Ended(_)));
        all.push(event);
    }
    all
}

fn output(events: &[Event], stream: Stream) -> Vec<u8> {
    let bytes = |event: &Event| match &event.kind {
        EventKind::Output(chunk) if chunk.stream == stream => chunk.bytes.clone(),
        _ => Vec::new(),
    };
    events.iter().flat_map(bytes).collect()
}

async fn each_observer_gets_start_output_and_end_with_the_labels_and_consumes_nothing(rig: &Rig) {
    let observers = [rig.subscribe().await.unwrap(), rig.subscribe().await.unwrap()];
    let job = rig
        .start(JobSpec::shell("echo out; echo err >&2; exit 1").split().label("run", "7"))
        .await
        .unwrap();
    for mut observer in observers {
        let events = until_ends(&mut observer, 1).await;
        assert_eq!(events[0].kind, EventKind::Started);
        assert_eq!(events.last().unwrap().kind, EventKind::Ended(Outcome::Error));
        assert_eq!(
            (output(&events, Stream::Stdout), output(&events, Stream::Stderr)),
            (b"out\n".into(), b"err\n".into())
        );
        assert!(events.iter().all(|event| event.job.labels["run"] == "7"));
    }
    assert_eq!(job.status().await.unwrap().unread_bytes(), 8);
}

async fn an_observer_hears_of_a_job_that_was_already_waiting_for_input(rig: &Rig) {
    let job = rig.start(pty("read -p 'Go? ' x")).await.unwrap();
    let mut events = rig.subscribe().await.unwrap();
    while events.next().await.unwrap().unwrap().kind != EventKind::WaitingForInput {}
    assert_eq!(job.wait(long()).await.unwrap().reason, Some(Reason::Input));
    job.kill(Kill::default()).await.unwrap();
    assert_eq!(
        until_ends(&mut events, 1).await.last().unwrap().kind,
        EventKind::Ended(Outcome::Killed)
    );
}

async fn an_observer_that_sleeps_slows_nothing_is_told_and_misses_nothing(rig: &Rig) {
    let mut observer = rig.subscribe().await.unwrap();
    rig.finish("seq 500000").await;
    for _ in 0..300 {
        rig.finish(JobSpec::sh(":")).await;
    }
    let events = until_ends(&mut observer, 301).await;
    assert_eq!(
        events
            .iter()
            .filter(|event| matches!(event.kind, EventKind::Lagged { skipped: 0, .. }))
            .count(),
        1
    );
    assert!(output(&events, Stream::Stdout) == seq(500000).as_bytes());
}

async fn an_observer_is_told_what_the_cap_dropped(rig: &Rig) {
    let mut observer = rig.subscribe().await.unwrap();
    let bytes = rig.finish("seq 500000").await.job.bytes;
    let events = until_ends(&mut observer, 1).await;
    let skipped = |event: &Event| {
        if let EventKind::Lagged { skipped, .. } = event.kind { skipped } else { 0 }
    };
    let skipped: u64 = events.iter().map(skipped).sum();
    assert!(skipped > 0 && skipped + output(&events, Stream::Stdout).len() as u64 == bytes);
}

#[tokio::test]
async fn an_observer_that_is_behind_when_the_session_closes_still_gets_every_end() {
    let rig = Rig::new(Transport::Embedded, |_| ()).await;
    let mut observer = rig.subscribe().await.unwrap();
    rig.finish("true").await;
    rig.start("sleep 300").await.unwrap();
    rig.close().await.unwrap();
    until_ends(&mut observer, 2).await;
    assert!(observer.next().await.is_none());
}
