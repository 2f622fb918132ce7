//! What the actors of one system share. None of it is a table of jobs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::recipe::Recipe;
use jobwarden_core::text::Pattern;
use jobwarden_core::{Result, SessionName};
use jobwarden_process::pool::locked;
use jobwarden_process::{HostId, Platform};
use jobwarden_store::{Claim, Limits, Store};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::Config;
use crate::disk::Disk;
use crate::workers::{Inside, Workers};

/// How many on-end commands run at once. One kill can end thousands of queued jobs.
const ON_END_AT_ONCE: usize = 4;

#[derive(educe::Educe)]
#[educe(Debug)]
pub(crate) struct Engine {
    pub config: Config,
    pub store: Store,
    pub platform: Arc<dyn Platform>,
    pub disk: Disk,
    #[educe(Debug(ignore))]
    pub workers: Workers,
    pub on_end_places: Semaphore,
    /// This process, as its claims and its jobs' records name it.
    pub host: HostId,
    last_pattern: Mutex<Option<Pattern>>,
}

impl Engine {
    /// Opens the home. This blocks.
    pub fn open(config: Config, platform: Arc<dyn Platform>) -> Result<Self> {
        config.validate()?;
        let Config { max_log_bytes, max_store_bytes, keep, .. } = config;
        let store = Store::open(&config.home, Limits { max_log_bytes, max_store_bytes, keep })?;
        let host = platform.host(store.root());
        Ok(Self {
            config,
            store,
            platform,
            disk: Disk::new(),
            workers: Workers::default(),
            on_end_places: Semaphore::new(ON_END_AT_ONCE),
            host,
            last_pattern: Mutex::default(),
        })
    }

    /// The worker in the recipe's sandbox, if it names one.
    pub async fn sandbox_of(&self, recipe: &Recipe) -> Result<Option<Inside>> {
        let Some(sandbox) = &recipe.protections.sandbox else { return Ok(None) };
        let (platform, home) = (&self.platform, self.store.root());
        Box::pin(self.workers.enter(sandbox, &recipe.inheritance, platform, home)).await.map(Some)
    }

    /// Compiles a wait's pattern. The last one is kept, since a conversation awaits the same prompt
    /// again and again, and so that no answer waits for it to be freed.
    pub fn pattern(&self, source: &str) -> Result<Pattern> {
        if let Some(last) = locked(&self.last_pattern).clone().filter(|it| it.as_str() == source) {
            return Ok(last);
        }
        let pattern = Pattern::new(source)?;
        *locked(&self.last_pattern) = (!pattern.is_costly()).then(|| pattern.clone());
        Ok(pattern)
    }

    /// Whether a host is in the same place as this one, and not known to have died. This blocks.
    pub fn lives_nearby(&self, host: HostId) -> bool {
        self.host.is_beside(host) && !self.platform.has_died(host)
    }

    /// The host that claims this session and [lives nearby](Self::lives_nearby). This blocks.
    pub fn living_claimant(&self, claims: &[Claim], session: &SessionName) -> Option<HostId> {
        let claims = claims.iter().filter(|claim| claim.session == *session);
        claims.map(|claim| HostId(claim.host)).find(|host| self.lives_nearby(*host))
    }
}

/// The instant `span` after `start`. Beyond ten years, never and ten years are the same.
pub(crate) fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(Duration::from_secs(10 * 365 * 24 * 3600))
}

/// Sleeps, but sets its timer only after the tasks that are ready have run, so that an answer on its
/// way does not wait for that.
pub(crate) async fn sleep_after_answers(span: Duration) {
    tokio::task::yield_now().await;
    tokio::time::sleep(span).await;
}
