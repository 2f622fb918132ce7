//! Where work on a log runs, so that it holds up no other task and no call outlasts its bound.

use std::time::Duration;

use jobwarden_core::Result;
use jobwarden_core::text::{Pattern, Source};
use jobwarden_process::pool::{Lane, blocking};
use jobwarden_store::LogView;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

/// Up to this much that is in memory is worked on in place: a hop to a pool thread costs more.
const INLINE_BYTES: u64 = 32 << 10;
/// A search stops between two blocks. This is how long its last one is waited for.
const LAST_BLOCK: Duration = Duration::from_millis(250);

/// Runs `work`, which reads from the line that holds `from`. Its second argument says whether the
/// caller has given up.
pub(crate) async fn on_log<T: Send + 'static>(
    view: &LogView,
    from: u64,
    work: impl FnOnce(&LogView, &dyn Fn() -> bool) -> T + Send + 'static,
) -> Result<T> {
    if is_small(view, from) { Ok(work(view, &|| false)) } else { in_pool(None, view, work).await }
}

/// A search of a log.
pub(crate) struct Searching<'a> {
    pub pattern: &'a Pattern,
    /// For one of a series of searches.
    pub lane: Option<&'a Lane>,
    pub from: u64,
    /// When a costly pattern is given up, even within a block.
    pub limit: Option<Instant>,
}

impl Searching<'_> {
    /// Like [`on_log`]. `None` if the pattern was given up.
    pub async fn run<T: Send + 'static>(
        self,
        view: &LogView,
        work: impl FnOnce(&LogView, &dyn Fn() -> bool) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        if !self.pattern.is_costly() && is_small(view, self.from) {
            return Ok(Some(work(view, &|| false)));
        }
        let searching = in_pool(self.lane, view, work);
        match self.limit.filter(|_| self.pattern.is_costly()) {
            Some(limit) => timeout_at(limit + LAST_BLOCK, searching).await.ok().transpose(),
            None => searching.await.map(Some),
        }
    }
}

fn is_small(view: &LogView, from: u64) -> bool {
    from >= view.in_memory_from() && view.end().saturating_sub(from) <= INLINE_BYTES
}

async fn in_pool<T: Send + 'static>(
    lane: Option<&Lane>,
    view: &LogView,
    work: impl FnOnce(&LogView, &dyn Fn() -> bool) -> T + Send + 'static,
) -> Result<T> {
    let (view, token) = (view.clone(), CancellationToken::new());
    let _guard = token.clone().drop_guard();
    let work = move || work(&view, &|| token.is_cancelled());
    match lane {
        Some(lane) => lane.clone().run(work).await,
        None => blocking(work).await,
    }
}

/// The raw bytes of a range, up to the log's gap.
pub(crate) fn read_bytes(source: &impl Source, range: std::ops::Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    let mut done = 0;
    while done < bytes.len() {
        match source.read(range.start + done as u64, &mut bytes[done..]) {
            0 => break,
            count => done += count,
        }
    }
    bytes.truncate(done);
    bytes
}
