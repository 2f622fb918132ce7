//! What `docs/embedding.md` promises a Rust host, beyond the calls that `tests/session` covers.

mod blocking;
mod logging;
mod readiness;
mod scripted;
mod starting;
mod streams;

use std::time::{Duration, Instant};

use jobwarden::blocking::{JobSystem, Session};
use jobwarden::{Config, Link, Wait};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn long() -> Wait {
    Wait::up_to(PATIENCE)
}

/// Runs a test on an embedded session, and then on one behind a socket.
fn both_ways(test: impl Fn(&Session)) {
    for over_socket in [false, true] {
        let home = tempfile::tempdir().unwrap();
        let config = Config::at(home.path());
        let system = JobSystem::open(config.clone()).unwrap();
        let session = system.session("host").unwrap();
        if over_socket {
            let _listener = session.listen().unwrap();
            test(&Session::connect("host", Link::socket(), &config).unwrap());
        } else {
            test(&session);
        }
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}
