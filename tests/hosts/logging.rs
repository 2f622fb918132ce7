//! What a host's logs get: spans with its labels, and no variable's value.

use std::sync::Arc;

use jobwarden::tools::{Context, ToolSet};
use jobwarden::*;
use jobwarden_core::protocol::{Jobs, Start};
use jobwarden_core::recipe::{ClientSettings, Origin};
use serde_json::json;

use crate::{both_ways, long};

const VALUE: &str = "value-that-must-not-show";

#[test]
fn no_debug_output_shows_a_variables_value_or_the_input() {
    let spec = JobSpec::shell("true").env("NAME", VALUE).input(VALUE);
    let origin = Origin { cwd: Ok("/".into()), env: spec.env.clone(), ..Origin::default() };
    let client = ClientSettings { env: spec.env.clone(), ..ClientSettings::default() };
    let start = Start::new(Jobs::New(vec![spec.clone()]), long().until_ok("true"), client);
    let start = format!("{:?}", Start { origin: Some(origin), ..start });
    assert!(start.contains("NAME") && start.contains("24 bytes") && !start.contains(VALUE));
    // A client in another process sends its whole environment with each start.
    let inherited = std::env::var("PATH").unwrap();
    both_ways(|session| {
        let session = session.clone().with_env("OTHER", VALUE);
        let job = session.start(spec.clone()).unwrap();
        let context = Context::new(session.as_async().clone()).env("THIRD", VALUE);
        let report = job.wait(long()).unwrap();
        let shown = format!("{:?}", (&session, &job, context, report, session.listen()));
        assert!(!shown.contains(VALUE) && !shown.contains(&inherited), "{shown}");
    });
}

#[test]
fn tool_calls_and_failed_starts_have_spans_with_the_masked_labels() {
    let dir = tempfile::tempdir().unwrap();
    let log = Arc::new(std::fs::File::create(dir.path().join("log")).unwrap());
    tracing_subscriber::fmt().with_writer(log).init();
    let mut config = Config::at(dir.path().join("home"));
    config.secrets.push(VALUE.into());
    let system = blocking::JobSystem::open(config).unwrap();
    let session = system.session("spans").unwrap();
    let tools = ToolSet::jobs();
    for (call, arguments) in [
        ("missing", json!({"argv": ["/no/such/program"], "env": [format!("A={VALUE}")]})),
        ("refused", json!({"command": "true", "name": "j1"})),
    ] {
        let context =
            Context::new(session.as_async().clone()).label("call", call).label("s", VALUE);
        assert!(session.block_on(tools.call("job_start", arguments, &context)).unwrap().is_error);
    }
    let log = std::fs::read_to_string(dir.path().join("log")).unwrap();
    for (span, call, event) in [
        ("job{id=j1 session=spans", "missing", "the job could not start"),
        ("start{session=spans", "missing", "the start failed kind=\"spawn_failed\""),
        ("start{session=spans", "refused", "the start failed kind=\"invalid_argument\""),
        ("tool{name=\"job_start\" session=spans", "refused", "the call failed"),
    ] {
        let span = format!("{span} labels={{\"call\": \"{call}\"");
        assert!(log.lines().any(|it| it.contains(&span) && it.contains(event)), "{span}: {log}");
    }
    assert!(!log.contains(VALUE), "{log}");
}
