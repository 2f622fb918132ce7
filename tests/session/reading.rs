//! Cleaned text, pages, searches and raw bytes.

use jobwarden::*;

use crate::rig::*;

both! {
    bytes_that_are_not_text_are_replaced_and_the_log_keeps_them,
    a_character_or_an_escape_that_a_read_cuts_comes_once_and_whole,
    a_raw_page_runs_on_from_the_disk_into_memory,
    #[cfg_attr(windows, ignore = "needs Unix")]
    floods_that_come_and_go_keep_their_order,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    progress_frames_come_as_the_last_one,
    one_pipe_keeps_the_order_of_both_streams,
    an_error_in_the_middle_is_shown_and_the_rest_pages_back,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_loose_sign_of_an_error_counts_only_if_the_job_failed,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    one_line_of_50_mb_pages_and_is_searched,
    looking_back_leaves_the_read_cursor_alone,
    #[cfg_attr(windows, ignore = "needs Unix")]
    each_stream_of_a_split_job_is_read_alone,
}

async fn bytes_that_are_not_text_are_replaced_and_the_log_keeps_them(rig: &Rig) {
    let report = rig.finish(r"printf 'a\377b\0\n'; echo after").await;
    assert!(
        report.text.lossy
            && report.output().starts_with("a\u{fffd}b")
            && report.output().ends_with("\nafter\n")
    );
    assert!(!report.output().contains('\0'));
    let raw = rig.job(report.job.id).await.unwrap().read_raw(Cursor::START, 100).await.unwrap();
    assert_eq!(raw.bytes(), b"a\xffb\0\nafter\n");
    assert_eq!(std::fs::read(report.job.log_path).unwrap(), raw.bytes());
}

async fn a_raw_page_runs_on_from_the_disk_into_memory(rig: &Rig) {
    let (job, expected) = (rig.start("seq 100000; sleep 300").await.unwrap(), seq(100_000));
    let length = expected.len() as u64;
    let log = job.status().await.unwrap().log_path;
    eventually(async || std::fs::metadata(&log).unwrap().len() == length).await;
    let page = job.read_raw(Cursor::START, 1 << 20).await.unwrap();
    assert!(page.bytes() == expected.as_bytes() && !page.more);
}

async fn floods_that_come_and_go_keep_their_order(rig: &Rig) {
    let (lines, file) = (seq(500_000), rig.path("lines"));
    std::fs::write(&file, &lines).unwrap();
    let script = format!("for n in 1 2 3; do cat {file:?}; read; echo word$n; done; cat {file:?}");
    let job = rig.start(JobSpec::shell(script).stdin()).await.unwrap();
    let mut expected = lines.clone();
    for n in 1..=3 {
        rig.has_written(job.id(), expected.len() as u64).await;
        let word = format!("word{n}");
        let report = job.send(Input::text("\n"), long().until(&word)).await.unwrap();
        expected += &format!("{word}\n{lines}");
        assert_eq!(report.matched, Some(word));
    }
    let end = job.wait(long().ignore_input()).await.unwrap();
    assert!(std::fs::read_to_string(end.job.log_path).unwrap() == expected);
}

async fn a_character_or_an_escape_that_a_read_cuts_comes_once_and_whole(rig: &Rig) {
    for (gate, first, rest, whole) in
        [("a", r"\303", r"\251\n", "é\n"), ("b", r"\033[3", r"1mred\033[0m\n", "red\n")]
    {
        let job = rig
            .start(rig.gated(&format!("printf '{first}'; gate {gate}; printf '{rest}'")))
            .await
            .unwrap();
        rig.has_written(job.id(), 1).await;
        assert_eq!(job.read(Read::new_output()).await.unwrap().output(), "");
        rig.open(gate);
        assert_eq!(job.wait(long()).await.unwrap().output(), whole);
    }
}

async fn progress_frames_come_as_the_last_one(rig: &Rig) {
    let report = rig.finish(r"seq -f 'frame %g' 100000 | tr '\n' '\r'; echo; echo done").await;
    assert_eq!((report.output(), &report.text.omitted), ("frame 100000\ndone\n", &None));
}

async fn one_pipe_keeps_the_order_of_both_streams(rig: &Rig) {
    assert_eq!(rig.finish("echo a; echo b >&2; echo c").await.output(), "a\nb\nc\n");
}

async fn an_error_in_the_middle_is_shown_and_the_rest_pages_back(rig: &Rig) {
    let report = rig.finish("seq 25000; echo 'error: the cause'; seq 25000").await;
    let output = report.output();
    assert!(output.len() <= 8000 && output.starts_with("1\n2\n") && output.ends_with("25000\n"));
    assert!(output.contains("error: the cause"));
    let from = report.text.omitted.unwrap().start;
    let whole = format!("{0}error: the cause\n{0}", seq(25000));
    assert!(rig.pages(report.job.id, from, 50_000).await == whole[from.offset() as usize..]);
}

async fn a_loose_sign_of_an_error_counts_only_if_the_job_failed(rig: &Rig) {
    let script = "seq 25000; echo 'panier.c:7:13: erreur: totl'; seq 25000";
    for (end, shown) in [("exit 0", false), ("exit 2", true), ("kill -SEGV $$", true)] {
        let report = rig.finish(format!("{script}; {end}")).await;
        assert_eq!(report.output().contains("erreur"), shown, "{end}");
    }
}

async fn one_line_of_50_mb_pages_and_is_searched(rig: &Rig) {
    let id =
        rig.finish(r"head -c 50000000 /dev/zero | tr '\0' x; echo needle; echo next").await.job.id;
    assert_eq!(rig.pages(id, Cursor::START, 1 << 20).await.len(), 50_000_012);
    let found =
        rig.read(id, Read::grep("needle|next", 0, Cursor::START)).await.unwrap().text.output;
    assert!(
        found.starts_with("1: ") && found.contains("needle") && found.ends_with("2: next\n"),
        "{found}"
    );
}

async fn looking_back_leaves_the_read_cursor_alone(rig: &Rig) {
    let job = rig.start("seq 100000").await.unwrap();
    job.wait(long().peek()).await.unwrap();
    assert_eq!(job.read(Read::tail(2)).await.unwrap().output(), "99999\n100000\n");
    let found = job.read(Read::grep("^777$", 1, Cursor::START)).await.unwrap().text.output;
    assert!(
        found.contains("777: 777\n") && found.contains("776") && found.contains("778"),
        "{found}"
    );
    let past = job.read(Read::page(Cursor::new(u64::MAX))).await.unwrap();
    assert_eq!((past.output(), past.text.cursor.offset()), ("", past.job.bytes));
    assert_eq!(job.status().await.unwrap().read_cursor, Cursor::START);
}

async fn each_stream_of_a_split_job_is_read_alone(rig: &Rig) {
    let spec = JobSpec::shell("for i in $(seq 20000); do echo $i; echo e$i >&2; done").split();
    let job = rig.job(rig.finish(spec).await.job.id).await.unwrap();
    assert_eq!(job.read(Read::tail(1).stream(Stream::Stderr)).await.unwrap().output(), "e20000\n");
    let (mut cursor, mut text, mut more) = (Cursor::START, String::new(), true);
    while more {
        let page = job.read(Read::page(cursor).stream(Stream::Stdout)).await.unwrap().text;
        (cursor, more, text) = (page.cursor, page.more, text + &page.output);
    }
    assert!(text == seq(20000));
    let raw = job.read_stream(Stream::Stderr, 3, 3).await.unwrap();
    assert_eq!((raw.bytes(), raw.next.offset()), (b"e2\n".to_vec(), 6));

    let joined = rig.finish("true").await.job.id;
    for job in [job, rig.job(joined).await.unwrap()] {
        let past = job.read_stream(Stream::Stdout, 1 << 30, 3).await.unwrap();
        assert_eq!((past.bytes(), past.next.offset(), past.more), (vec![], 1 << 30, false));
    }
    assert_error(
        rig.read(joined, Read::tail(1).stream(Stream::Stderr)).await,
        ErrorKind::InvalidArgument,
        &["split"],
    );
    assert_error(rig.read(joined, Read::screen()).await, ErrorKind::InvalidArgument, &["pty"]);
}
