//! What a client says about itself in its first frame.

use jobwarden_core::protocol::handshake::{Hello, Opening, Purpose, ServerSettings};

use crate::Config;

/// The first frame of a new client.
pub(super) fn hello() -> Hello {
    Hello { client: uuid::Uuid::now_v7(), ..Hello::default() }
}

/// The first frame to a far end, with those settings of `config` that are not the defaults.
pub(super) fn opening(purpose: Purpose, config: &Config) -> Opening {
    fn changed<T: PartialEq>(value: T, usual: T) -> Option<T> {
        (value != usual).then_some(value)
    }
    let usual = Config::default();
    let settings = ServerSettings {
        home: changed(config.home.clone(), usual.home),
        max_jobs: changed(config.max_jobs, usual.max_jobs),
        max_heavy: config.max_heavy,
        max_log_bytes: changed(config.max_log_bytes, usual.max_log_bytes),
        max_store_bytes: changed(config.max_store_bytes, usual.max_store_bytes),
        keep: changed(config.keep, usual.keep),
    };
    Opening { settings, purpose }
}

/// The far end's own configuration, with what its client has changed.
pub(super) fn with_settings(config: Config, settings: ServerSettings) -> Config {
    Config {
        home: settings.home.unwrap_or(config.home),
        max_jobs: settings.max_jobs.unwrap_or(config.max_jobs),
        max_heavy: settings.max_heavy.or(config.max_heavy),
        max_log_bytes: settings.max_log_bytes.unwrap_or(config.max_log_bytes),
        max_store_bytes: settings.max_store_bytes.unwrap_or(config.max_store_bytes),
        keep: settings.keep.unwrap_or(config.keep),
        ..config
    }
}
