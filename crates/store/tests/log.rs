//! A log against a plain list of what was written, while it lives and after it is opened again.

use std::time::Duration;

use chrono::DateTime;
use jobwarden_core::text::Source;
use jobwarden_core::{JobId, JobInfo, Stream};
use jobwarden_store::{Limits, Log, LogView, LogWriter, Store, StreamView};
use proptest::prelude::*;

fn read_all(source: &impl Source, mut at: u64, to: u64) -> Vec<u8> {
    let (mut all, mut buf) = (Vec::new(), [0; 7001]);
    while at < to {
        let count = source.read(at, &mut buf).min((to - at) as usize);
        assert!(count > 0, "nothing at {at}");
        all.extend(&buf[..count]);
        at += count as u64;
    }
    all
}

fn assert_holds(source: &impl Source, expected: &[u8]) {
    let (gap, end) = (source.gap(), source.end());
    assert_eq!(end, expected.len() as u64);
    assert!(read_all(source, 0, gap.start) == expected[..gap.start as usize]);
    assert!(read_all(source, gap.end, end) == expected[gap.end as usize..]);
    assert!(gap.is_empty() || source.read(gap.start, &mut [0]) == 0);
}

fn assert_view(view: &LogView, all: &[u8], streams: &[Vec<u8>; 2]) {
    assert_holds(view, all);
    assert_holds(&StreamView::new(view, Stream::Stdout), &streams[0]);
    assert_holds(&StreamView::new(view, Stream::Stderr), &streams[1]);
    let dropped = &all[view.gap().start as usize..view.gap().end as usize];
    assert_eq!(view.gap_lines(), dropped.iter().filter(|byte| **byte == b'\n').count() as u64);
}

fn roomy_store(home: &tempfile::TempDir) -> Store {
    let limits = Limits { max_log_bytes: 1 << 30, max_store_bytes: 1 << 40, keep: Duration::MAX };
    Store::open(home.path(), limits).unwrap()
}

#[test]
fn a_new_writer_creates_its_log_at_the_first_output_and_only_once() {
    let home = tempfile::tempdir().unwrap();
    let store = roomy_store(&home);
    let files = store.files(JobId::new(1));
    let mut writer = LogWriter::new(store, files.clone(), 0);
    let mut log = Log::new(&writer, false);
    log.confirm(writer.write(&log.batch(), false));
    assert!(!home.path().join("jobs").exists());
    for text in ["one", "two"] {
        log.append(Stream::Stdout, text.into(), 0);
        log.confirm(writer.write(&log.batch(), false));
        writer.open();
    }
    assert_eq!(std::fs::read(files.log()).unwrap(), b"onetwo");
}

#[test]
fn a_log_that_cannot_be_created_is_reported_by_a_write_of_nothing() {
    let home = tempfile::tempdir().unwrap();
    let store = roomy_store(&home);
    let files = store.files(JobId::new(1));
    std::fs::create_dir_all(files.log()).unwrap();
    let mut writer = LogWriter::new(store, files, 0);
    let mut log = Log::new(&writer, false);
    writer.open();
    log.confirm(writer.write(&log.batch(), false));
    assert!(log.is_capped() && log.error().unwrap().contains("output is being lost"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn every_byte_outside_the_gap_reads_back_on_its_stream_and_the_files_keep_the_cap(
        cap in prop_oneof![4096..200_000u64, Just(1 << 30)],
        steps in prop::collection::vec(
            (any::<bool>(), prop_oneof![1..40usize, 1..20_000usize], 0..150i64, any::<bool>()),
            0..60,
        ),
    ) {
        let home = tempfile::tempdir().unwrap();
        let limits = Limits { max_log_bytes: cap, max_store_bytes: 1 << 40, keep: Duration::MAX };
        let store = Store::open(home.path(), limits).unwrap();
        let files = store.files(JobId::new(1));
        let mut writer = LogWriter::new(store, files.clone(), 0);
writer.open();
        let mut log = Log::new(&writer, true);
        let (mut all, mut streams, mut now) = (Vec::new(), [vec![], vec![]], 0);
        for (stderr, length, pause, write) in steps {
            let bytes: Vec<u8> = (all.len()..all.len() + length).map(|at| (at % 251) as u8).collect();
            all.extend(&bytes);
            streams[usize::from(stderr)].extend(&bytes);
            now += pause;
            log.append(if stderr { Stream::Stderr } else { Stream::Stdout }, bytes, now);
            if write {
                log.confirm(writer.write(&log.batch(), false));
            }
            log.trim(None, drop);
        }
        assert_view(&log.view(false), &all, &streams);
        log.confirm(writer.write(&log.batch(), true));

        let mut job = JobInfo::new(JobId::new(1), uuid::Uuid::nil(), "s".parse().unwrap(), DateTime::UNIX_EPOCH);
        for knows_its_end in [false, true] {
            if knows_its_end {
                (job.bytes, job.stderr_bytes) = (log.end(), log.stderr_bytes());
            }
            let view = LogView::open(&files, &job).unwrap();
            assert_view(&view, &all, &streams);
            prop_assert!(view.gap().is_empty() || (cap < 1 << 30 && view.gap().end < view.end()));
        }
        let entries = std::fs::read_dir(files.log().parent().unwrap()).unwrap();
        prop_assert!(entries.map(|entry| entry.unwrap().metadata().unwrap().len()).sum::<u64>() <= cap);
        prop_assert!(all.starts_with(&std::fs::read(files.log()).unwrap()));
    }
}
