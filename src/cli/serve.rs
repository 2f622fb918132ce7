//! `jobwarden serve`: a session's server in the foreground.

use clap::Args;
use jobwarden::JobSystem;

use super::exit::{Outcome, SUCCESS};
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};

/// Serve a session in the foreground
#[derive(Debug, Args)]
pub struct Serve {}

impl Serve {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut signals = Signals::catch(ENDINGS)?;
        let system = JobSystem::open(settings.config()).await?;
        system.session(settings.session_name()).await?;
        signals.next().await;
        system.shutdown().await;
        Ok(SUCCESS)
    }
}
