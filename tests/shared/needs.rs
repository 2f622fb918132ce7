//! The one way for a test to be skipped on a machine that lacks something.

use std::io::Write;

/// Reports that this test cannot run without `need`, after which the test returns.
///
/// With `JOBWARDEN_TEST_REQUIRE_ALL=1` the test fails instead.
#[track_caller]
pub fn skip_for_lack_of(need: &str) {
    let required = std::env::var_os("JOBWARDEN_TEST_REQUIRE_ALL").is_some_and(|on| on == "1");
    assert!(!required, "this test needs {need}, and JOBWARDEN_TEST_REQUIRE_ALL=1 forbids a skip");
    let thread = std::thread::current();
    // The harness captures `eprintln!`, but not this.
    let _ =
        writeln!(std::io::stderr(), "skipped: {} needs {need}", thread.name().unwrap_or("a test"));
}
