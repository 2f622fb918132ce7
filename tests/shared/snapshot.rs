//! Compares what users rely on with the copy that is checked in under `tests/snapshots`.

use std::path::Path;

/// With `JOBWARDEN_UPDATE_SNAPSHOTS=1` it rewrites the snapshot instead.
#[track_caller]
pub fn assert_snapshot(name: &str, actual: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    if std::env::var_os("JOBWARDEN_UPDATE_SNAPSHOTS").is_some_and(|value| value == "1") {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        return std::fs::write(path, actual).unwrap();
    }
    let expected = std::fs::read_to_string(path).unwrap_or_default();
    let (mut expected, mut actual) = (expected.lines(), actual.lines());
    for number in 1.. {
        match (expected.next(), actual.next()) {
            (None, None) => break,
            (expected, actual) => assert_eq!(
                actual, expected,
                "line {number} of tests/snapshots/{name} has changed: if that is meant, run the \
                 test with JOBWARDEN_UPDATE_SNAPSHOTS=1"
            ),
        }
    }
}
