//! The ports that jobs are given, and who is named when a port is taken.

use std::net::TcpListener;

use jobwarden::*;

use crate::rig::*;

both! {
    a_job_keeps_its_port_through_a_replacement_a_restart_and_a_new_start,
    #[cfg_attr(windows, ignore = "needs Unix")]
    jobs_and_probes_get_the_ports_of_their_stack_and_of_what_they_come_after,
    a_port_that_a_stranger_listens_on_is_not_given_and_the_stranger_is_named,
    the_news_of_a_failure_names_the_holder_of_its_port,
    a_replacement_that_never_ran_says_that_the_earlier_run_goes_on,
    a_job_that_listens_elsewhere_than_on_its_port_gets_a_hint,
}

fn server(rig: &Rig, name: &str) -> JobSpec {
    steps(&["listen", "v4", "PORT", "sleep"]).cwd(rig.path("")).name(name).port()
}

async fn a_job_keeps_its_port_through_a_replacement_a_restart_and_a_new_start(rig: &Rig) {
    let first = rig.finish(server(rig, "web")).await;
    let port = first.job.port.unwrap();
    assert_eq!((first.reason, first.job.ready), (Some(Reason::Port), true));
    assert!((10_081..32_768).contains(&port), "{port}");

    let second = rig.finish(server(rig, "web").replace()).await;
    assert_eq!((second.reason, second.job.port), (Some(Reason::Port), Some(port)));
    let third = rig.restart("web", long()).await.unwrap();
    assert_eq!((third.reason, third.job.port), (Some(Reason::Port), Some(port)));
    rig.kill("web", Kill::default()).await.unwrap();

    let failing = steps(&["variable", "PORT", "exit", "1"]).cwd(rig.path("")).name("web");
    assert_eq!(rig.finish(failing.port().restart(1)).await.job.port, Some(port));
    eventually(async || rig.status("web").await.unwrap().restarts == 1).await;
    assert_eq!(rig.wait("web", long()).await.unwrap().output().trim(), port.to_string());
}

async fn jobs_and_probes_get_the_ports_of_their_stack_and_of_what_they_come_after(rig: &Rig) {
    rig.finish(JobSpec::shell("export PORT=1; MY_DB_PORT=2").persist()).await;
    let mut stack = [
        JobSpec::shell("echo $PORT $MY_DB_PORT").name("early").port(),
        server(rig, "my-db").after("early"),
    ];
    stack.iter_mut().for_each(|spec| spec.stack = Some(rig.path("Procfile").into()));
    let up = rig.run_all(stack, None, long()).await.unwrap().jobs;
    let (early, db) = (up[0].job.port.unwrap(), up[1].job.port.unwrap());
    assert_ne!(early, db);
    assert_eq!(up[0].output(), format!("{early} {db}\n"));

    let shows = || JobSpec::shell("echo $PORT $MY_DB_PORT ${EARLY_PORT-none}").after("my-db");
    assert_eq!(rig.finish(shows()).await.output(), format!("1 {db} none\n"));
    let own = shows().port().env("PORT", "3").env("MY_DB_PORT", "4");
    assert_eq!(rig.finish(own).await.output(), "3 4 none\n");

    let probe = format!("test $MY_DB_PORT = {db} && test $PORT = $(cat told)");
    let probed = rig.gated("echo $PORT > told; sleep 300").after("my-db").port();
    assert_eq!(rig.finish(probed.ready_when(Condition::ok(probe))).await.reason, Some(Reason::Ok));

    let twin = JobSpec::from("true").name("my_db").port();
    let confused = JobSpec::from("true").after("my-db").after("my_db");
    let refusal = rig.run_all([twin, confused], None, long()).await.unwrap_err();
    assert!(refusal.message.contains("would both be given as MY_DB_PORT"), "{refusal}");

    rig.kill("my-db", Kill::default()).await.unwrap();
    let again = rig.restart("early", long()).await.unwrap();
    assert!(again.output().ends_with(&format!(" {db}\n")), "{}", again.output());
}

async fn a_port_that_a_stranger_listens_on_is_not_given_and_the_stranger_is_named(rig: &Rig) {
    let given = async || {
        rig.finish(steps(&[]).cwd(rig.path("")).name("web").port()).await.job.port.unwrap()
    };
    let usual = given().await;
    // Some machines have no IPv6.
    let _stranger = TcpListener::bind(("::1", usual))
        .or_else(|_| TcpListener::bind(("127.0.0.1", usual)))
        .unwrap();
    assert_ne!(given().await, usual);

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stranger.local_addr().unwrap().port().to_string();
    let failed = rig.finish(steps(&["listen", "v4", &port])).await;
    let (note, pid) = (failed.notes.join("; "), std::process::id());
    assert!(
        note.contains(&format!("port {port}")) && note.contains(&format!("pid {pid} (")),
        "{note}"
    );
}

async fn the_news_of_a_failure_names_the_holder_of_its_port(rig: &Rig) {
    let port = rig.finish(server(rig, "web")).await.job.port.unwrap();
    let late = steps(&["gate", "go", "listen", "v4", &port.to_string()]).cwd(rig.path(""));
    let late = rig.run(late, Wait::secs(0));
    let late = late.await.unwrap().job.id;
    std::fs::write(rig.path("go"), "").unwrap();
    rig.wait(late, long().peek()).await.unwrap();
    let news = rig.finish(steps(&[])).await.finished;
    let last = news[0].last.as_deref().unwrap();
    assert!(last.contains(&format!("port {port} is held by j1 (web)")), "{last}");
}

async fn a_replacement_that_never_ran_says_that_the_earlier_run_goes_on(rig: &Rig) {
    rig.finish(server(rig, "web")).await;
    let jobs = [steps(&["exit", "1"]).name("build"), server(rig, "web").after("build").replace()];
    let notes = rig.run_all(jobs, None, long()).await.unwrap().jobs[1].notes.join("; ");
    assert!(
        notes.contains("its earlier run j1 still runs") && !notes.contains("pass port"),
        "{notes}"
    );
}

async fn a_job_that_listens_elsewhere_than_on_its_port_gets_a_hint(rig: &Rig) {
    let job = steps(&["listen", "v4", "0", "sleep"]).port();
    let job = rig.run(job, long().until("listening on")).await.unwrap().job;
    let briefly = Wait::up_to(std::time::Duration::from_millis(1)).until_port(job.port.unwrap());
    let notes = rig.wait(job.id, briefly).await.unwrap().notes.join("; ");
    assert!(notes.contains("not on the port that it was given"), "{notes}");
}
