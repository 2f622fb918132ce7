//! Links through a command, here a shell on this machine.

use std::time::Duration;

use jobwarden::{
    CancellationToken, Cursor, ErrorKind, Input, JobSpec, JobSystem, Link, Read, Reason, Session,
    Status,
};
use rustix::process::Signal;

use crate::site::*;

fn cut(site: &Site) {
    signal(*site.links().last().unwrap(), Signal::KILL);
}

#[tokio::test]
async fn jobs_get_the_far_sides_surroundings_and_their_text_unchanged() {
    let site = Site::new();
    let _launched_from_here = site.launch().await;
    let session = site.connect(site.via("cd /usr; umask 027; export FAR=yes; unset HOME")).await;
    assert_eq!(
        output_of(&session, "echo $PWD $FAR ${HOME-none} $(umask)").await,
        "/usr yes none 0027"
    );
    let odd = "a 'b' \"c\" $(d) `e` \\ ; *";
    let report = session.run(JobSpec::argv(["printf", "%s", odd]), long()).await.unwrap();
    assert_eq!(report.output(), odd);
}

#[tokio::test]
async fn waits_and_follows_resume_after_a_cut() {
    let site = Site::new();
    let session = site.connect(site.via("")).await;
    let script = format!("echo one; {}; echo two", site.gate("gate"));
    let first = session.run(script.as_str(), long().until("one")).await.unwrap();
    let job = session.job(first.job.id).await.unwrap();
    let mut follow = job.follow(Cursor::START);
    assert_eq!(follow.next().await.unwrap().unwrap().bytes(), b"one\n");
    let (waiting, following) = (in_flight(job.wait(long())).await, in_flight(follow.next()).await);
    cut(&site);
    site.open("gate");
    let (waited, followed) = tokio::join!(waiting, following);
    assert_eq!(waited.unwrap().output(), "two\n");
    assert_eq!(followed.unwrap().unwrap().bytes(), b"two\n");
    assert_eq!(site.links().len(), 2);
}

#[tokio::test]
async fn a_start_or_a_send_whose_answer_was_lost_is_not_sent_again() {
    let site = Site::new();
    let (session, beside) = (site.connect(site.via("")).await, site.connect(Link::socket()).await);
    let start = in_flight(session.run(JobSpec::shell("cat").stdin(), long())).await;
    until("it starts", async || !jobs(&beside).await.is_empty()).await;
    cut(&site);
    assert_says(start.await.unwrap_err(), &["SIGKILL", "may have started"]);
    let [job] = &jobs(&session).await[..] else { panic!("not one job") };

    let send = in_flight(session.send(job.id, Input::text("once\n"), long())).await;
    beside.wait(job.id, long().until("once").peek()).await.unwrap();
    cut(&site);
    assert_says(send.await.unwrap_err(), &["may have arrived"]);
    let end = session.send(job.id, Input::default().eof(), long()).await.unwrap();
    assert_eq!((end.output(), end.job.status), ("once\n", Status::Exited));
}

#[tokio::test]
async fn a_silent_link_is_noticed_and_gives_back_the_output_that_it_swallowed() {
    let site = Site::new();
    let session = site.connect(site.via("").heartbeat(Duration::from_millis(700))).await;
    let script = format!("{}; echo news; sleep 600", site.gate("gate"));
    let job = session.start(script.as_str()).await.unwrap();
    let waiting = in_flight(job.wait(long().until("news"))).await;
    job.status().await.unwrap();
    let frozen = *site.links().last().unwrap();
    suspend(frozen).await;
    site.open("gate");
    let report = waiting.await.unwrap();
    assert_eq!((report.reason, report.output()), (Some(Reason::Pattern), "news\n"));
    gone(frozen).await;
}

#[tokio::test]
async fn a_start_after_a_quiet_spell_tries_the_link_first() {
    let site = Site::new();
    let heartbeat = Duration::from_millis(700);
    let session = site.connect(site.via("").heartbeat(heartbeat)).await;
    suspend(site.links()[0]).await;
    tokio::time::sleep(heartbeat).await;
    assert_eq!(output_of(&session, "echo once").await, "once");
    assert_eq!(jobs(&session).await.len(), 1);
}

#[tokio::test]
async fn a_session_of_the_links_own_ends_with_it() {
    let site = Site::new();
    let session = Session::connect_new("own", site.via(""), &site.config).await.unwrap();
    let pid = session.start("sleep 600").await.unwrap().status().await.unwrap().pid.unwrap();
    let person = Session::connect(session.name().as_str(), Link::socket(), &site.config).await;
    assert_eq!(jobs(&person.unwrap()).await.len(), 1);
    cut(&site);
    gone(pid as i32).await;

    until("it opens anew", async || session.list(Default::default()).await.is_ok()).await;
    let pid = session.start("sleep 600").await.unwrap().status().await.unwrap().pid.unwrap();
    drop(session);
    gone(pid as i32).await;
    gone(site.links()[1]).await;
}

#[tokio::test]
async fn a_banner_is_passed_over() {
    let site = Site::new();
    let session = site.connect(site.via("printf 'Welcome\\n\\0job'; echo motd >&2")).await;
    assert_eq!(output_of(&session, "echo through").await, "through");
}

#[tokio::test]
async fn a_link_that_fails_is_explained_in_the_remotes_own_words() {
    let site = Site::new();
    let cases: [(Link, &[&str]); 5] = [
        (site.via("PATH=/nowhere"), &["code 127", "jobwarden: not found", "install jobwarden"]),
        (
            site.via("echo Account expired; printf 'no\\033[2J' >&2; exit 1"),
            &["Account expired", "no␛[2J"],
        ),
        (site.via("exec yes chatter"), &["not jobwarden's protocol", "chatter"]),
        (site.via("printf '\\0jobwarden\\n\\0\\177\\0\\0\\0'; exit"), &["speaks protocol 127"]),
        (Link::via([site.path("absent")]), &["absent", "cannot be run"]),
    ];
    for (link, parts) in cases {
        assert_says(Session::connect("s", link, &site.config).await.unwrap_err(), parts);
    }
}

#[tokio::test]
async fn a_queued_link_keeps_its_place_while_calls_say_so() {
    let site = Site::new();
    let queue = site.via(&format!("echo job 7 queued >&2; {}", site.gate("gate")));
    let link = queue.lazy().patience(Duration::from_millis(50));
    let session = Session::connect_new("own", link, &site.config).await.unwrap();
    let is_told =
        async || session.start("true").await.unwrap_err().message.contains("job 7 queued");
    until("the queue is named", is_told).await;
    site.open("gate");
    until("it comes up", async || session.start("true").await.is_ok()).await;
    assert_eq!((jobs(&session).await.len(), site.links().len()), (1, 1));
    session.close().await.unwrap();
}

#[tokio::test]
async fn closing_a_queued_session_ends_the_whole_command() {
    let site = Site::new();
    let link = site.via("sleep 600 & echo $! >> \"$0\"; wait").lazy();
    let session = Session::connect_new("own", link, &site.config).await.unwrap();
    until("it queues", async || site.links().len() == 2).await;
    session.close().await.unwrap();
    for pid in site.links() {
        gone(pid).await;
    }
}

#[tokio::test]
async fn a_far_home_is_surveyed_and_read_without_leaving_a_server() {
    let site = Site::new();
    let system = JobSystem::open(site.config.clone()).await.unwrap();
    let ended = system.session("ended").await.unwrap();
    let job = ended.run("echo past", long()).await.unwrap().job.id;
    ended.close().await.unwrap();
    let (_served, link) = (site.launch().await, site.via(""));

    assert_eq!(link.session_of(job, &site.config).await.unwrap().as_ref(), Some(ended.name()));
    let history = Session::connect("ended", link.clone().or_history(), &site.config).await.unwrap();
    assert_eq!(history.read(job, Read::tail(1)).await.unwrap().output(), "past\n");
    let entries = link.sessions(&site.config).await.unwrap();
    let entries: Vec<_> = entries.iter().map(|entry| (entry.name.as_str(), entry.served)).collect();
    assert_eq!(entries, [("ended", false), ("s", true)]);
    let refusal =
        async |name, link| Session::connect(name, link, &site.config).await.unwrap_err().kind;
    assert_eq!(refusal("ended", link.clone().served_only()).await, ErrorKind::NotRunning);
    assert_eq!(refusal("never", link.or_history()).await, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_login_can_ask_on_a_persons_terminal_and_then_gives_it_back() {
    let site = Site::new();
    let session = site.launch().await;
    let login = "sh -c 'printf Password: >/dev/tty; read P </dev/tty; export P; exec \"$@\"' sh";
    let script = "jobwarden --home \"$H\" run --via \"$LOGIN\" 'read line; echo got $P $line'";
    let spec = JobSpec::shell(script).pty(Default::default()).env("PATH", path());
    let spec = spec.env("LOGIN", login).env("H", &site.config.home);
    let job = session.run(spec, long().until("Password:")).await.unwrap().job.id;
    let end = session.send(job, Input::text("secret\nlater\n"), long()).await.unwrap();
    assert_says(end.output(), &["got secret later"]);
}

#[tokio::test]
async fn a_token_still_ends_its_job_after_the_link_broke_and_came_back() {
    let site = Site::new();
    let down = site.path("down");
    let link = site.via(&format!("[ -e {down:?} ] && sleep 1 && exit 255"));
    let (session, beside) = (site.connect(link).await, site.connect(Link::socket()).await);
    let (job, token) = (session.start("sleep 600").await.unwrap(), CancellationToken::new());
    site.open("down");
    cut(&site);
    job.status().await.unwrap_err();
    let tried = site.links().len();
    job.cancel_on(token.clone());
    until("the tie has failed twice", async || site.links().len() > tried + 1).await;
    token.cancel();
    std::fs::remove_file(down).unwrap();
    assert_eq!(beside.wait(job.id(), long()).await.unwrap().job.status, Status::Killed);
}
