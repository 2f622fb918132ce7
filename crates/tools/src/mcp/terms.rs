//! Settles how a request is served: from the host's options, then from the client's own name.

use std::time::Duration;

use jobwarden_core::MAX_OUTPUT_BYTES;

use super::{MAX_WAIT, Options};
use crate::{Profile, ToolSet};

/// About what the clients' own shells give of a file.
const CONTENT_BYTES: usize = 30_000;

#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    /// The longest wait, which is `Duration::MAX` if there is no limit.
    pub max_wait: Duration,
    /// How long the client is known to put up with a call.
    pub patience: Duration,
    /// How long `job_wait` awaits an end when it is given no `wait_ms`, if not as long as usual.
    pub end_wait: Option<Duration>,
    pub max_output: usize,
    /// The most output of a script that only prints files, if that is more than usual.
    pub content_bytes: usize,
    pub no_fold: bool,
    pub text_only: bool,
    pub always_load: bool,
    /// The list of tools leaves out the rare arguments.
    pub has_short_list: bool,
    /// The client, if its rules and its sandbox are to be kept.
    pub guarded: Option<Profile>,
}

impl Terms {
    pub fn new(options: &Options, tools: &ToolSet, mcp_name: Option<&str>) -> Self {
        let known = options.client.or_else(|| Profile::of_mcp_name(mcp_name?));
        // What changes a result needs the user's word, and a dialect's parsers take no change.
        let chosen = options.client.filter(|_| tools.is_native());
        let usual = known.map_or(MAX_WAIT, |profile| profile.max_wait);
        let max_wait = options.max_wait.unwrap_or(usual);
        let bounded = if max_wait == Duration::MAX { usual } else { max_wait };
        Self {
            max_wait,
            patience: bounded.max(usual),
            end_wait: chosen.map(|_| bounded),
            max_output: chosen.map_or(MAX_OUTPUT_BYTES, |profile| profile.max_output),
            content_bytes: chosen.map_or(0, |_| CONTENT_BYTES),
            no_fold: options.no_fold,
            text_only: chosen.is_some_and(|profile| profile.text_only),
            guarded: known.filter(|profile| profile.guarding.is_some() && !options.unguarded),
            has_short_list: chosen.is_some(),
            always_load: known.is_some_and(|profile| profile.always_load),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::START_WAIT;

    #[test]
    fn a_ten_minute_build_takes_three_calls_with_no_wait_ms_and_none_meets_the_clients_limit() {
        for (name, limit) in [("claude", 700), ("codex", 300), ("gemini", 600), ("opencode", 700)] {
            let options = Options { client: name.parse().ok(), ..Options::default() };
            let terms = Terms::new(&options, &ToolSet::jobs(), None);
            let end_wait = terms.end_wait.unwrap();
            assert!(START_WAIT + 2 * end_wait > Duration::from_secs(600), "{name}");
            assert!(end_wait <= terms.max_wait && terms.max_wait.as_secs() < limit, "{name}");
        }
    }
}
