//! What a silent job says that it is doing at a deadline.

use std::net::TcpListener;

use jobwarden::*;

use crate::rig::*;

both! { a_silent_job_says_what_it_waits_on_or_that_it_uses_the_cpu }

async fn a_silent_job_says_what_it_waits_on_or_that_it_uses_the_cpu(rig: &Rig) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let lock = std::fs::File::create(rig.path("lock")).unwrap();
    lock.lock().unwrap();
    let cases = [
        (format!("read </dev/tcp/127.0.0.1/{port}"), format!("socket to 127.0.0.1:{port}")),
        ("flock lock true".into(), format!("lock on {}, which", rig.path("lock").display())),
        ("sleep 300; true".into(), "waiting on its child sleep (pid".into()),
        ("sleep 300 | cat | tail".into(), "waiting on its child sleep (pid".into()),
        ("kill -STOP $$".into(), "is stopped by a signal".into()),
        ("while :; do :; done".into(), "is using the CPU".into()),
    ];
    for (script, sentence) in cases {
        let job = rig.run(rig.gated(&script), Wait::default()).await.unwrap().job.id;
        eventually(async || {
            let report = rig.wait(job, Wait::up_to(ms(50))).await.unwrap();
            assert_eq!(report.reason, Some(Reason::Deadline), "{report:?}");
            report.activity.is_some_and(|said| said.contains(&sentence))
        })
        .await;
        assert_eq!(rig.wait(job, Wait::default()).await.unwrap().activity, None);
        rig.kill(job, Kill::default()).await.unwrap();
    }
}
