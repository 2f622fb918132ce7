//! How a typed stream ends.

use std::num::ParseIntError;

use jobwarden::{CancellationToken, Status};

use crate::{both_ways, eventually, long};

fn number(line: &str) -> Result<Option<u32>, ParseIntError> {
    line.parse().map(Some)
}

#[test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
fn a_cancelled_stream_ends_at_once_and_quietly() {
    both_ways(|session| {
        for script in ["yes 1", "echo 1; sleep 300"] {
            let token = CancellationToken::new();
            let (job, mut lines) = session.lines(script, token.clone(), number).unwrap();
            assert_eq!(lines.next().unwrap().unwrap().event, 1);
            token.cancel();
            assert!(lines.next().is_none());
            assert_eq!(job.wait(long().max_bytes(0)).unwrap().job.status, Status::Killed);
        }
    });
}

#[test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
fn a_childs_late_line_is_lost_unless_the_command_waits_or_the_host_reads_a_pipe() {
    both_ways(|session| {
        let numbers = |script: &str| {
            let (_, lines) = session.lines(script, CancellationToken::new(), number).unwrap();
            lines.map(|line| line.unwrap().event).collect::<Vec<_>>()
        };
        assert_eq!(numbers("(sleep 300; echo 2) & echo 1"), [1]);
        let late = "(sleep 0.5; echo 2) & echo 1";
        assert_eq!(numbers(&format!("{late}; wait")).iter().sum::<u32>(), 3);
        assert_eq!(numbers(&format!("sh -c '{late}' | cat")).iter().sum::<u32>(), 3);

        let dir = tempfile::tempdir().unwrap();
        let gated = "(until [ -e go ]; do sleep 0.01; done; echo 2) & echo 1";
        let (job, pages) = session.clone().with_cwd(dir.path()).pipe(gated).unwrap();
        eventually(|| job.status().unwrap().success());
        std::fs::write(dir.path().join("go"), "").unwrap();
        assert_eq!(pages.flat_map(|page| page.unwrap().bytes()).collect::<Vec<_>>(), b"1\n2\n");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_hidden_job_is_fed_once_it_has_started_and_its_end_is_no_news() {
    crate::both_ways(|session| {
        let first = session.start(jobwarden::JobSpec::shell("cat").stdin().hidden()).unwrap();
        let counter = jobwarden::JobSpec::shell("wc -c").stdin().hidden().after(first.id());
        let counter = session.start(counter).unwrap();
        first.feed(jobwarden::Input::default().eof()).unwrap();
        counter.await_start().unwrap();
        counter.feed(jobwarden::Input::typed(vec![0; 1 << 20]).eof()).unwrap();
        assert!(counter.await_end().unwrap().success());
        assert_eq!(session.run("true", crate::long()).unwrap().finished, []);
        assert_eq!(counter.wait(crate::long()).unwrap().output().trim(), "1048576");
    });
}
