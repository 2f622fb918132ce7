//! With too few descriptors a call fails and changes nothing. The limit is the whole process's, so
//! these tests have a program of their own and take turns.
#![cfg(unix)]

use std::fs::{self, File};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use chrono::DateTime;
use jobwarden_core::text::Source;
use jobwarden_core::{JobId, JobInfo, Stream};
use jobwarden_store::{Limits, Log, LogView, LogWriter, Record, SessionStore, Store};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use uuid::Uuid;

const LIMITS: Limits =
    Limits { max_log_bytes: 8192, max_store_bytes: 1 << 30, keep: Duration::MAX };
const OUTPUT_BYTES: usize = 20_000;

/// Runs `trial` for each number of free descriptors, from none to plenty. It says whether its call
/// succeeded.
fn for_each_number_free(trial: impl Fn(usize) -> bool) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    setrlimit(Resource::Nofile, Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let successes: Vec<bool> = (0..=8).map(trial).collect();
    assert!(!successes[0] && successes[8], "{successes:?}");
}

fn with_free<T>(free: usize, call: impl FnOnce() -> T) -> T {
    let mut taken: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    taken.truncate(taken.len() - free);
    call()
}

/// A session with one job, whose log is past its cap.
fn session_with_job(store: &Store, name: &str, live: bool) -> (SessionStore, JobInfo) {
    let session = SessionStore::open(store, &name.parse().unwrap()).unwrap();
    let id = session.enroll(Uuid::nil(), None).unwrap();
    session.update(id, |slot| slot.live = live);
    let mut writer = LogWriter::new(store.clone(), store.files(id), 0);
    writer.open();
    let mut log = Log::new(&writer, false);
    log.append(Stream::Stdout, vec![b'x'; OUTPUT_BYTES], 0);
    writer.write(&log.batch(), true);
    let info = JobInfo::new(id, Uuid::nil(), name.parse().unwrap(), DateTime::UNIX_EPOCH);
    Record { info: info.clone(), trace: None, screen: None }.append(&store.files(id)).unwrap();
    (session, info)
}

#[test]
fn a_sweep_removes_exactly_the_expired_jobs_or_fails_and_removes_nothing() {
    for_each_number_free(|free| {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), LIMITS).unwrap();
        let old = session_with_job(&store, "old", false).1.id;
        let recent = session_with_job(&store, "recent", false).1.id;
        let (_served, live) = session_with_job(&store, "served", true);
        for entry in fs::read_dir(home.path().join("jobs/0")).unwrap().map(Result::unwrap) {
            if !entry.file_name().to_str().unwrap().starts_with(&format!("{recent}.")) {
                File::open(entry.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            }
        }
        let swept = with_free(free, || store.sweep(Some(Duration::from_secs(3600))));

        let store = Store::open(home.path(), LIMITS).unwrap();
        for (name, id, stays) in
            [("old", old, swept.is_err()), ("recent", recent, true), ("served", live.id, true)]
        {
            let session = SessionStore::look_into(&store, &name.parse().unwrap());
            let listed = session.is_some_and(|it| it.with_records(JobId::new(0), 9) == [id]);
            assert_eq!(
                (listed, store.files(id).log().exists()),
                (stays, stays),
                "{name}, {free} free"
            );
        }
        swept.inspect(|swept| assert!(swept.jobs == 1 && swept.kept_bytes > 0)).is_ok()
    });
}

#[test]
fn a_damaged_ledger_is_rebuilt_from_all_the_files_or_not_at_all() {
    for_each_number_free(|free| {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir_all(home.path().join("jobs/2")).unwrap();
        fs::write(home.path().join("jobs/2/j2007.record"), "").unwrap();
        fs::write(home.path().join("ledger"), "damaged").unwrap();
        let opened = with_free(free, || Store::open(home.path(), LIMITS).is_ok());
        let store = Store::open(home.path(), LIMITS).unwrap();
        assert_eq!(session_with_job(&store, "s", false).1.id, JobId::new(2008), "{free} free");
        opened
    });
}

#[test]
fn a_log_opens_with_its_tail_or_not_at_all() {
    for_each_number_free(|free| {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), LIMITS).unwrap();
        let job = session_with_job(&store, "s", false).1;
        let view = with_free(free, || LogView::open(&store.files(job.id), &job));
        view.inspect(|view| assert_eq!(view.end(), OUTPUT_BYTES as u64, "{free} free")).is_ok()
    });
}

#[test]
fn the_sessions_are_listed_in_full_or_not_at_all() {
    for_each_number_free(|free| {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), LIMITS).unwrap();
        session_with_job(&store, "s", false);
        with_free(free, || store.try_sessions()).inspect(|names| assert_eq!(names.len(), 1)).is_ok()
    });
}
