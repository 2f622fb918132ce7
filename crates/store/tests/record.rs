//! A record gives back what was saved, whichever release wrote it and whichever reads it.

use std::fs;
use std::time::Duration;

use chrono::{DateTime, SubsecRound};
use jobwarden_core::{Cursor, JobId, JobInfo, Status, Usage};
use jobwarden_store::{JobFiles, Limits, Record, Store};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use tempfile::TempDir;

const HEADER_BYTES: usize = 12;

/// The files of one job in a temporary home.
struct Shelf {
    files: JobFiles,
    _home: TempDir,
}

impl Shelf {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let limits =
            Limits { max_log_bytes: 1 << 20, max_store_bytes: 1 << 30, keep: Duration::MAX };
        let files = Store::open(home.path(), limits).unwrap().files(JobId::new(1));
        Self { files, _home: home }
    }

    /// A job of which the body holds everything.
    fn plain_job(&self) -> JobInfo {
        let started_at = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
        let mut job =
            JobInfo::new(JobId::new(1), uuid::Uuid::max(), "test".parse().unwrap(), started_at);
        job.command = "true".into();
        job.status = Status::Exited;
        job.log_path = self.files.log();
        job
    }

    /// Saves the job, and gives its frame.
    fn save(&self, job: &JobInfo) -> Vec<u8> {
        Record { info: job.clone(), trace: None, screen: None }.replace(&self.files).unwrap();
        fs::read(self.files.record()).unwrap()
    }

    /// Writes a sound frame of the plain job's body, followed by these bytes.
    fn save_with_named_fields(&self, fields: &[u8]) {
        let content = [&self.save(&self.plain_job())[HEADER_BYTES..], fields].concat();
        let words = [content.len() as u32, crc32fast::hash(&content)].map(u32::to_le_bytes);
        let frame = [b"JWR\x01", words.as_flattened(), &content].concat();
        fs::write(self.files.record(), frame).unwrap();
    }

    fn load(&self) -> JobInfo {
        Record::load(&self.files).unwrap().unwrap().info
    }
}

/// The fields of a job that the body does not hold.
#[derive(Debug, Clone)]
struct Named {
    ready: bool,
    restarts: u32,
    alerts: u64,
    last_alert: Option<String>,
    persisted_cwd: Option<Vec<u8>>,
}

impl Named {
    fn add_to(self, mut job: JobInfo) -> JobInfo {
        job.ready = self.ready;
        job.restarts = self.restarts;
        job.alerts = self.alerts;
        job.last_alert = self.last_alert;
        job.persisted_cwd = self.persisted_cwd.map(jobwarden_core::os_text::os_string);
        job
    }
}

prop_compose! {
    fn named()(
        ready in any::<bool>(),
        restarts in prop_oneof![Just(0), any::<u32>()],
        alerts in prop_oneof![Just(0), any::<u64>()],
        last_alert in option::of("(?s)(JWR\x01|.){0,20}"),
        persisted_cwd in option::of(vec(any::<u8>(), 0..20)),
    ) -> Named {
        Named { ready, restarts, alerts, last_alert, persisted_cwd }
    }
}

#[test]
fn the_named_fields_keep_their_stored_spelling() {
    let shelf = Shelf::new();
    shelf.save_with_named_fields(
        br#"{"persisted_cwd":"/a","ready":true,"restarts":2,"alerts":3,"last_alert":"x"}"#,
    );
    let job = shelf.load();
    assert_eq!((job.ready, job.restarts, job.alerts), (true, 2, 3));
    assert_eq!((job.last_alert, job.persisted_cwd), (Some("x".into()), Some("/a".into())));
}

#[test]
fn an_ordinary_job_has_no_named_fields_and_another_has_only_those_that_it_needs() {
    let shelf = Shelf::new();
    let mut job = shelf.plain_job();
    let plain = shelf.save(&job);
    // The body ends with the job's trace and screen, of which it has neither.
    assert!(plain.ends_with(&[0, 0]));

    job.started_at += Duration::from_nanos(999);
    job.waiting_for_input = true;
    job.usage = Some(Usage::default());
    job.read_cursor = Cursor::new(7);
    assert_eq!(shelf.save(&job), plain);

    job.restarts = 2;
    assert_eq!(&shelf.save(&job)[plain.len()..], br#"{"restarts":2}"#);
}

#[test]
fn a_name_or_a_value_that_is_not_understood_costs_only_that_field() {
    let shelf = Shelf::new();
    shelf.save_with_named_fields(br#"{"later":[{"a":1}],"ready":"soon","restarts":2,"z":null}"#);
    let mut expected = shelf.plain_job();
    expected.restarts = 2;
    assert_eq!(shelf.load(), expected);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn the_last_state_is_read_back_whole(states in vec((named(), 0..1_000_000_000_u64), 1..4)) {
        let shelf = Shelf::new();
        for (named, nanoseconds) in states {
            let mut job = named.add_to(shelf.plain_job());
            job.ended_at = Some(job.started_at + Duration::from_nanos(nanoseconds));
            Record { info: job.clone(), trace: None, screen: None }.append(&shelf.files).unwrap();
            job.ended_at = job.ended_at.map(|time| time.trunc_subsecs(6));
            prop_assert_eq!(shelf.load(), job);
        }
    }

    #[test]
    fn named_fields_leave_the_body_as_it_is(named in named()) {
        let shelf = Shelf::new();
        let plain = shelf.save(&shelf.plain_job());
        let frame = shelf.save(&named.add_to(shelf.plain_job()));
        prop_assert!(frame[HEADER_BYTES..].starts_with(&plain[HEADER_BYTES..]));
    }

    #[test]
    fn damage_anywhere_in_a_frame_gives_the_state_before_it(
        earlier in named(),
        later in named(),
        at in any::<prop::sample::Index>(),
        flipped_bits in 1..=u8::MAX,
    ) {
        let shelf = Shelf::new();
        let mut expected = earlier.add_to(shelf.plain_job());
        let whole = shelf.save(&expected);
        let mut damaged = shelf.save(&later.add_to(shelf.plain_job()));
        *at.get_mut(&mut damaged) ^= flipped_bits;
        fs::write(shelf.files.record(), [whole, damaged].concat()).unwrap();
        expected.detail = Some("the end of its record is damaged".into());
        prop_assert_eq!(shelf.load(), expected);
    }

    #[test]
    fn no_bytes_after_the_body_cost_the_job(bytes in vec(any::<u8>(), 0..40)) {
        let shelf = Shelf::new();
        shelf.save_with_named_fields(&bytes);
        prop_assert_eq!(shelf.load(), shelf.plain_job());
    }
}
