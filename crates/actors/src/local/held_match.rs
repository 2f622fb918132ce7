//! Gathers the facts on a match that is older than its wait. [`OldMatch`] weighs them.

use chrono::{DateTime, Utc};
use jobwarden_core::Result;
use jobwarden_core::activity::Doing;
use jobwarden_core::old_match::{BELIEVED_FOR, Look, OldMatch, WELL_BEFORE, says_it_works};
use jobwarden_core::text::Source;
use tokio::time::Instant;

use crate::job::Snapshot;
use crate::on_log::on_log;

/// How much of the newest output is searched for the job's word that it works.
const NEWEST_BYTES: usize = 16 << 10;

/// A match that a wait holds back.
pub(super) struct HeldMatch {
    pub old: OldMatch,
    /// The offset past its line.
    end: u64,
    printed_at: DateTime<Utc>,
}

impl HeldMatch {
    /// The match that ends at `end`, if it was printed well before the wait `began`.
    pub async fn of(snapshot: &Snapshot, end: u64, began: Instant) -> Result<Option<Box<Self>>> {
        let last = end.saturating_sub(1);
        let chunk = on_log(&snapshot.view, last, move |view, _| view.chunks(last, 1).pop()).await?;
        Ok(chunk.and_then(|chunk| {
            let age = (Utc::now() - chunk.time).to_std().ok()?;
            let old = OldMatch::new(age, began.into_std(), Instant::now().into_std());
            (age >= began.elapsed() + WELL_BEFORE)
                .then(|| Box::new(Self { old, end, printed_at: chunk.time }))
        }))
    }

    /// Looks at the job if that is due, and says whether the match is the answer.
    pub async fn is_answer(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let Some(processes) = snapshot.inspector.as_ref().filter(|_| !snapshot.announced) else {
            return Ok(true);
        };
        if Instant::now().into_std() < self.old.next_look() {
            return Ok(false);
        }
        let computing = match processes.activity().await.map(|activity| activity.doing) {
            Some(Doing::Computing { nonstop }) => Some(nonstop),
            _ => None,
        };
        let has_announced = self.has_announced(snapshot).await?;
        let cpu = processes.cpu(snapshot.info.cpu).await;
        let now = Instant::now().into_std();
        self.old.add(Look { cpu, computing, has_announced }, now);
        Ok(self.old.is_answer(now))
    }

    async fn has_announced(&self, snapshot: &Snapshot) -> Result<bool> {
        let from = self.end.max(snapshot.view.end().saturating_sub(NEWEST_BYTES as u64));
        let later = (self.printed_at + WELL_BEFORE).max(Utc::now() - BELIEVED_FOR);
        on_log(&snapshot.view, from, move |view, _| {
            let chunks = view.chunks(from, NEWEST_BYTES).into_iter().filter(|it| it.time >= later);
            let bytes: Vec<u8> = chunks.flat_map(|chunk| chunk.bytes).collect();
            says_it_works(&String::from_utf8_lossy(&bytes))
        })
        .await
    }
}
