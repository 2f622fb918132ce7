//! Counts the characters that a job has written, where its record counts bytes.

use std::collections::HashMap;
use std::sync::Mutex;

use jobwarden_actors::Session;
use jobwarden_core::lock::locked;
use jobwarden_core::{Cursor, JobInfo, Result};

use crate::raw::continues_character;

const MOST_REMEMBERED: usize = 8192;

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    bytes: u64,
    characters: u64,
}

/// How far each job's log has been counted. Forgetting that only costs a new count.
#[derive(Debug, Default)]
pub(super) struct Tally(Mutex<HashMap<u128, Count>>);

impl Tally {
    /// A byte that the log's cap dropped before it was counted stands for one character.
    pub async fn characters(&self, session: &Session, info: &JobInfo) -> Result<u64> {
        let key = info.uuid.as_u128();
        let mut count = locked(&self.0).get(&key).copied().unwrap_or_default();
        if count.bytes >= info.bytes {
            return Ok(count.characters);
        }
        let job = session.job(info.id).await?;
        loop {
            let left = usize::try_from(info.bytes - count.bytes).unwrap_or(usize::MAX);
            let page = job.read_raw(Cursor::new(count.bytes), left).await?;
            let begun = page.chunks.iter().map(|chunk| {
                chunk.bytes.iter().filter(|byte| !continues_character(**byte)).count() as u64
            });
            count.characters += page.skipped + begun.sum::<u64>();
            count.bytes = page.next.offset();
            if !page.more || count.bytes >= info.bytes {
                break;
            }
        }
        let mut counts = locked(&self.0);
        if counts.len() >= MOST_REMEMBERED {
            counts.clear();
        }
        counts.insert(key, count);
        Ok(count.characters)
    }
}
