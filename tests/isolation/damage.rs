//! Torn and damaged files cost no more than what they held.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jobwarden::{Config, ErrorKind, JobInfo, JobSystem, List, Read, Session, Status};
use tempfile::TempDir;

use crate::host::{SESSION, open, temp, to_the_end};
use crate::recovery::rewrite;

/// A closed home with three jobs, of which each printed its place.
async fn three_jobs() -> (TempDir, Vec<JobInfo>) {
    let home = temp();
    let (system, session) = open(&home).await;
    let mut jobs = Vec::new();
    for place in 0..3 {
        jobs.push(session.run(format!("echo {place}"), to_the_end()).await.unwrap().job);
    }
    system.shutdown().await;
    (home, jobs)
}

fn alter(path: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

async fn assert_served(session: &Session, jobs: &[JobInfo], places: &[usize]) {
    for &place in places {
        let report = session.read(jobs[place].id, Read::tail(1)).await.unwrap();
        assert_eq!((report.output(), report.job.exit_code()), (&*format!("{place}\n"), Some(0)));
    }
    let next = session.run("echo next", to_the_end()).await.unwrap();
    assert!(next.job.id > jobs[2].id && next.output() == "next\n");
}

#[tokio::test]
async fn a_torn_record_falls_back_to_its_earlier_state_and_says_so() {
    let (home, jobs) = three_jobs().await;
    alter(jobs[1].log_path.with_extension("record"), |bytes| bytes.truncate(bytes.len() - 5));
    let (_system, session) = open(&home).await;
    let torn = session.read(jobs[1].id, Read::tail(1)).await.unwrap();
    assert_eq!((torn.job.status, torn.output()), (Status::Lost, "1\n"));
    assert!(torn.job.detail.unwrap().contains("damaged"));
    assert_served(&session, &jobs, &[0, 2]).await;
}

#[tokio::test]
async fn a_ruined_record_costs_that_record_only_and_is_reported() {
    let ruins: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |bytes| bytes.fill(0),
        |bytes| bytes.iter_mut().skip(20).step_by(16).for_each(|byte| *byte ^= 1),
    ];
    for ruin in ruins {
        let (home, jobs) = three_jobs().await;
        let record = jobs[1].log_path.with_extension("record");
        alter(&record, ruin);
        let (_system, session) = open(&home).await;
        for list in [List::default(), List::history(None, 10)] {
            let listing = session.list(list).await.unwrap();
            let listed: Vec<_> = listing.jobs.iter().map(|job| job.id).collect();
            assert_eq!(listed, [jobs[0].id, jobs[2].id]);
            assert_eq!(listing.damaged.len(), 1);
            assert!(listing.damaged[0].contains(record.to_str().unwrap()));
        }
        assert_eq!(session.status(jobs[1].id).await.unwrap_err().kind, ErrorKind::Storage);
        assert_served(&session, &jobs, &[0, 2]).await;
    }
}

#[tokio::test]
async fn a_list_has_a_note_for_a_row_that_fails_for_any_other_reason() {
    let (home, jobs) = three_jobs().await;
    rewrite(home.path(), jobs[1].id, |record| record.info.session = "other".parse().unwrap());
    let (_system, session) = open(&home).await;
    // Newer jobs push the first three out of memory.
    for _ in 0..17 {
        session.run("true", to_the_end()).await.unwrap();
    }
    let listing = session.list(List::history(None, 3)).await.unwrap();
    let listed: Vec<_> = listing.jobs.iter().map(|job| job.id).collect();
    assert_eq!(listed, [jobs[0].id, jobs[2].id]);
    let [note] = &listing.damaged[..] else { panic!("{listing:?}") };
    assert!(note.starts_with("j2 is not listed: the job j2 belongs to another session"), "{note}");
}

#[tokio::test]
async fn a_damaged_index_costs_only_rows_of_the_list() {
    type Damage = (fn(&mut Vec<u8>), &'static [usize]);
    let damages: [Damage; 3] = [
        (|bytes| bytes.truncate(bytes.len() - 5), &[0, 1]),
        (|bytes| bytes[50] ^= 1, &[0, 2]),
        (|bytes| bytes.fill(0xff), &[]),
    ];
    for (damage, still_listed) in damages {
        let (home, jobs) = three_jobs().await;
        alter(home.path().join("sessions").join(SESSION).join("index"), damage);
        let (_system, session) = open(&home).await;
        assert_served(&session, &jobs, &[0, 1, 2]).await;
        let listed = session.list(List::history(None, 10)).await.unwrap().jobs;
        for &place in still_listed {
            assert!(listed.iter().any(|job| job.id == jobs[place].id));
        }
        assert_eq!(listed.last().unwrap().command, "echo next");
    }
}

#[tokio::test]
async fn a_list_that_lacks_the_row_of_a_damaged_slot_has_one_note() {
    for place in 0..3 {
        let (home, _) = three_jobs().await;
        let index = home.path().join("sessions").join(SESSION).join("index");
        alter(index, |bytes| bytes[place * 40 + 10] ^= 1);
        let (_system, session) = open(&home).await;
        for list in [List::default(), List::history(None, 10)] {
            let listing = session.list(list).await.unwrap();
            assert_eq!(listing.jobs.len(), 2);
            let [note] = &listing.damaged[..] else { panic!("{place}: {listing:?}") };
            assert!(note.contains("index is damaged, so this list may lack 1 of"), "{note}");
        }
        let first = session.list(List::history(None, 1)).await.unwrap();
        let second = session.list(List::history(first.next, 1)).await.unwrap();
        let notes = [first.damaged.len(), second.damaged.len()];
        assert_eq!(notes, if place == 0 { [1, 0] } else { [0, 1] });
    }
}

#[tokio::test]
async fn a_damaged_ledger_reuses_no_id() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |bytes| bytes.truncate(9), |bytes| bytes[0] ^= 2];
    for damage in damages {
        let (home, jobs) = three_jobs().await;
        alter(home.path().join("ledger"), damage);
        let (_system, session) = open(&home).await;
        assert_served(&session, &jobs, &[0, 1, 2]).await;
    }
}

fn contents(path: &Path) -> BTreeMap<PathBuf, (SystemTime, Option<Vec<u8>>)> {
    let entries = fs::read_dir(path).into_iter().flatten();
    let own =
        (path.to_owned(), (path.metadata().unwrap().modified().unwrap(), fs::read(path).ok()));
    entries.flat_map(|entry| contents(&entry.unwrap().path())).chain([own]).collect()
}

#[tokio::test]
async fn a_home_in_a_newer_format_is_refused_untouched() {
    let (home, _) = three_jobs().await;
    fs::write(home.path().join("format"), "2\n").unwrap();
    let before = contents(home.path());
    let error = JobSystem::open(Config::at(home.path())).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Storage);
    assert!(error.message.contains("newer jobwarden"), "{error}");
    assert_eq!(contents(home.path()), before);
}
