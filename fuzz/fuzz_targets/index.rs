//! Any bytes in a session's index can be opened, searched and added to, or give an error.
#![no_main]

use jobwarden_core::JobId;
use jobwarden_fuzz::{HOME, STORE};
use jobwarden_store::{SessionStore, Store};

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (name, id) = ("fuzz".parse().unwrap(), JobId::new(input.0.into()));
    let (store, dir) = (&*STORE, Store::session_dir(&HOME, &name));
    Store::make_dir(&dir).unwrap();
    std::fs::write(dir.join("index"), input.1).unwrap();
    let Ok(index) = SessionStore::open(store, &name) else { return };
    assert!(
        index.last(3).len() <= 3 && index.after(id, 3).len() <= 3 && index.unshown(3).len() <= 3
    );
    index.live();
    index.matching(&"name".into());
    index.update(id, |slot| slot.live = false);
    assert!(index.get(id).is_none_or(|slot| slot.id == id));
    index.enroll(Default::default(), Some("name")).unwrap();
});
