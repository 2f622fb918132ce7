//! Any record, tail file and marks give a job or an error, and a record that loads can be saved again.
#![no_main]

use jobwarden_core::JobId;
use jobwarden_fuzz::STORE;
use jobwarden_store::{LogView, Record, Store};

const RELEASED: &[u8] = include_bytes!("../../tests/fixtures/store-1/jobs/0/j3.record");

type Input<'a> = (Vec<(u16, u8)>, &'a [u8], &'a [u8], &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (changes, rest, marks, tail) = input;
    let files = STORE.files(JobId::new(3));
    Store::make_dir(files.record().parent().unwrap()).unwrap();
    // A real frame with some bytes changed and the right checksum, or the body would never be read.
    let length = u32::from_le_bytes(RELEASED[4..8].try_into().unwrap()) as usize;
    let mut body = RELEASED[12..][..length].to_vec();
    changes.into_iter().for_each(|(at, byte)| body[usize::from(at) % length] = byte);
    let record = [&RELEASED[..8], &crc32fast::hash(&body).to_le_bytes(), &body, rest].concat();
    for (extension, bytes) in [("record", &record[..]), ("marks", marks), ("tail", tail)] {
        std::fs::write(files.record().with_extension(extension), bytes).unwrap();
    }
    std::fs::write(files.log(), [b'x'; 100]).unwrap();
    let Ok(Some(record)) = Record::load(&files) else { return };
    if let Ok(view) = LogView::open(&files, &record.info) {
        assert!(view.chunks(0, 50).iter().map(|chunk| chunk.bytes.len()).sum::<usize>() <= 50);
    }
    record.replace(&files).unwrap();
    assert_eq!(Record::load(&files).unwrap(), Some(record));
});
