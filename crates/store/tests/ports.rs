//! Leases of ports, in a range so small that names meet. Nothing listens here.

use std::path::Path;
use std::time::Duration;

use jobwarden_core::{ErrorKind, Result};
use jobwarden_store::{Limits, PortLease, Store};

const NAMES: [&str; 6] = ["web", "api", "db", "cache", "mail", "docs"];

fn open(home: &Path) -> Store {
    let limits = Limits { max_log_bytes: 1 << 20, max_store_bytes: 1 << 30, keep: Duration::MAX };
    Store::open(home, limits).unwrap()
}

fn lease(store: &Store, name: &str, taken: &[u16]) -> Result<PortLease> {
    store.lease_port(Path::new("/project"), name, 20_000..20_006, &|port| taken.contains(&port))
}

#[test]
fn names_that_hash_to_one_port_each_keep_their_own_in_any_order() {
    let alone = |name| lease(&open(tempfile::tempdir().unwrap().path()), name, &[]).unwrap().port;
    let hashed = NAMES.map(alone);
    let home = tempfile::tempdir().unwrap();
    let port = |name| lease(&open(home.path()), name, &[]).unwrap().port;
    let given = NAMES.map(port);
    assert_ne!(given, hashed, "no two of these names hash to one port");
    assert!((20_000..20_006).all(|port| given.contains(&port)), "{given:?}");
    assert!(NAMES.into_iter().zip(given).rev().all(|(name, first)| port(name) == first));
}

#[test]
fn a_port_that_is_leased_or_listened_on_is_passed_over_until_none_is_left() {
    let home = tempfile::tempdir().unwrap();
    let store = open(home.path());
    let usual = lease(&store, "web", &[]).unwrap().port;
    let others: Vec<PortLease> = (0..5).map(|_| lease(&store, "web", &[usual]).unwrap()).collect();
    assert_eq!(lease(&store, "web", &[usual]).unwrap_err().kind, ErrorKind::Limit);
    drop(others);
    assert_eq!(lease(&store, "web", &[]).unwrap().port, usual);
    // Every port has had an owner by now, and a new name still gets one.
    let first = lease(&store, "api", &[]).unwrap().port;
    assert_eq!(lease(&store, "api", &[]).unwrap().port, first);
}
