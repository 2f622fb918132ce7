use jobwarden_core::Cursor;
use jobwarden_core::text::{fresh, page, tail};

use crate::log::{Log, START, numbered};

fn shown(raw: &str) -> String {
    fresh(raw.as_bytes(), START, 8000).output
}

#[test]
fn start_end_and_the_error_between_them_fit_and_the_rest_pages_back() {
    let raw = numbered(0..25_000) + "error: the disk is on fire\n" + &numbered(25_000..50_000);
    for max_bytes in [400, 1000, 8000] {
        let text = fresh(raw.as_bytes(), START, max_bytes);
        let output = &text.output;
        assert!(output.len() <= max_bytes && output.len() > max_bytes - 100, "{output}");
        assert!(output.contains("\nerror: the disk is on fire\n"), "{output}");
        let omitted = text.omitted.unwrap();
        let (from, to) = (omitted.start.offset() as usize, omitted.end.offset() as usize);
        let marker = format!("[{} bytes omitted: job_read with cursor={from}, or", to - from);
        assert!(output.starts_with(&format!("{}{marker}", &raw[..from])), "{output}");
        assert!(output.ends_with(&format!("]\n{}", &raw[to..])) && to < raw.len());
        assert!(page(raw.as_bytes(), omitted.start, 1 << 20).output.starts_with(&raw[from..to]));
    }
}

#[test]
fn a_progress_line_of_megabytes_is_its_last_frame() {
    let frames: String = (0..100_000).map(|n| format!("\rdownloading {n:>20} of all")).collect();
    let raw = format!("begin\n{frames}\ndone\n");
    let seen = format!("begin\ndownloading {:>20} of all\ndone\n", 99_999);
    let raw = raw.as_bytes();
    for text in [fresh(raw, START, 8000), page(raw, START, 8000), tail(raw, 3, 8000)] {
        assert_eq!((text.output.as_str(), text.omitted, text.more), (seen.as_str(), None, false));
    }
}

#[test]
fn a_run_of_equal_lines_folds_into_a_count_only_to_make_room() {
    let raw = format!("a\na\na\n{}b\n", "y\n".repeat(1_000_000));
    assert_eq!(shown(&raw), "a\na\na\ny\n[repeated 999999 more times]\nb\n");
    let raw = "\x1b[1mstill waiting\r\n\x1b[2mstill waiting\n".repeat(2);
    assert_eq!(shown(&raw), "still waiting\n".repeat(4));
    assert_eq!(fresh(raw.as_bytes(), START, 55).output, "still waiting\n[repeated 3 more times]\n");
    let code = "    total += price * count;\n".repeat(4);
    assert_eq!(
        shown(&(code.clone() + &"y\n".repeat(9000))),
        code + "y\n[repeated 8999 more times]\n"
    );
}

#[test]
fn a_display_that_redraws_several_lines_is_its_last_state() {
    let frame = |n| format!("\x1b[2Kfetch {n}\n\x1b[2Kbuild {n}\n");
    let frames: Vec<_> = (0..5000).map(frame).collect();
    let raw = format!("begin\n{}done\n", frames.join("\x1b[2A"));
    assert_eq!(shown(&raw), "begin\nfetch 4999\nbuild 4999\ndone\n");

    let one_row =
        "a: wait\nb: wait\n\x1b[2A\x1b[2K\ra: done\r\x1b[2B\x1b[1A\x1b[4G50% \r\x1b[1Bend\n";
    assert_eq!(shown(one_row), "a: done\nb: 50%\nend\n");
    assert_eq!(shown("kept\n1\n2\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gnew\n"), "kept\nnew\n");
    assert_eq!(shown("kept\n1\n2\n3\n\x1b[3F\x1b[Jnew\n"), "kept\nnew\n");
    assert_eq!(shown("x\nx\nx\n\x1b[Ay\n"), "x\nx\ny\n");
}

#[test]
fn the_gap_is_marked_whether_it_is_shown_or_omitted() {
    let text = fresh(&Log { gap: 10..21, ..Log::running(numbered(0..4)) }, START, 8000);
    assert_eq!(text.output, "line 0\nlin\n[11 bytes dropped by the log's cap]\nline 3\n");
    assert_eq!(text.skipped, 11);

    let text = fresh(&Log { gap: 20_000..70_000, ..Log::running(numbered(0..9000)) }, START, 8000);
    assert!(text.output.contains("; 50000 of them were dropped by the log's cap]"));
    assert!(text.output.ends_with("line 8999\n") && text.skipped == 50_000);
}

#[test]
fn a_rare_error_is_not_crowded_out_by_routine_ones() {
    let routine = |n| format!("error: attempt {n} of upload 0x{n:x} failed, retrying\n");
    let noise: String = (0..3000).map(routine).collect();
    let output = shown(&format!("{noise}ERROR the certificate has expired\n{noise}"));
    assert!(output.contains("ERROR the certificate has expired\n"), "{output}");
}

#[test]
fn an_error_far_into_a_long_line_is_quoted() {
    let line = format!("{0} error: bad token {0}\n", "x".repeat(20_000));
    let output = shown(&(numbered(0..2000) + &line + &numbered(0..2000)));
    assert!(output.contains("x error: bad token x"), "{output}");
}

#[test]
fn a_flood_is_searched_only_at_its_ends_and_the_marker_says_so() {
    let noise = numbered(0..5000);
    let flood = noise.repeat(1500);
    let log = Log::ended([&noise, "error: early\n", &flood, "error: late\n", &noise].concat());
    let output = fresh(&log, START, 8000).output;
    for part in ["error: early\n", "error: late\n", " were not searched for errors]\n"] {
        assert!(output.contains(part), "{output}");
    }
    assert!(output.len() <= 8000 && log.bytes_read.get() < 9 << 20);
}

#[test]
fn an_error_is_found_in_megabytes_of_any_kind_of_output() {
    let kinds: [&[u8]; 4] = [
        b"\x1b[32mok\x1b[0m one\n\x1b[32mok\x1b[0m two\n",
        b"\xd5\xfd\xd4\xda one\n\xb1\xe0\xd2\xeb two\n",
        b"\0\x01\xff\x08\r\x1b\x90\n\x02\n",
        b"no newline ",
    ];
    for kind in kinds {
        let noise = kind.repeat(1_200_000 / kind.len());
        let raw = [&noise[..], b"\n\x1b[31merror\x1b[0m: in the middle\n", &noise].concat();
        for failed in [false, true] {
            let output = jobwarden_core::text::fresh_after(&raw[..], START, 8000, failed).output;
            assert!(output.contains("\nerror: in the middle\n"), "{output}");
            assert!(!output.contains("not searched"), "{output}");
        }
    }
}

#[test]
fn a_flood_of_frames_is_followed_only_at_its_ends() {
    let frames = "\x1b[2A\x1b[Kfetch the packages\n\x1b[Kbuild the units\n".repeat(1_500_000);
    let log = Log::ended(frames + "done\n");
    assert!(fresh(&log, START, 8000).output.ends_with("build the units\ndone\n"));
    assert!(log.bytes_read.get() < 10 << 20, "{}", log.bytes_read.get());
}

#[test]
fn an_error_that_a_display_draws_over_is_still_shown() {
    let frame = |n| format!("\x1b[2Kfetch {n}\r\n\x1b[2Kbuild {n}: {n} failed\r\n");
    let frames = |range: std::ops::Range<u32>| range.map(|n| format!("\x1b[2A{}", frame(n)));
    for (printed, kept) in [
        ("cp: cannot stat 'a.txt'\r\n", "cp: cannot stat 'a.txt' [drawn over]\n"),
        ("error: bad\r\n  in a.c\r\n", "error: bad [drawn over]\n  in a.c [drawn over]\n"),
    ] {
        let [before, after] = [1..50, 50..100].map(|range| frames(range).collect::<String>());
        let output = shown(&format!("{}{before}{printed}{after}done\r\n", frame(0)));
        assert!(
            output.contains(kept) && output.ends_with("build 99: 99 failed\ndone\n"),
            "{output}"
        );
        assert_eq!(output.matches("drawn over").count(), kept.lines().count(), "{output}");
    }
}

#[test]
fn what_a_full_screen_program_drew_does_not_leak_when_it_ends() {
    let opened = "$ vim\r\n\x1b[?1049h\x1b[H\x1b[2J~\r\n~";
    for redraws in [1, 2000] {
        let typed: String =
            (0..redraws).map(|n| format!("\x1b[24;1H-- INSERT --\x1b[Hhi {n}")).collect();
        let raw = format!("{opened}{typed}\x1b[24;1H:wq\r\n\x1b[?1049l$ ");
        let from = Cursor::new(opened.len() as u64);
        let text = fresh(raw.as_bytes(), from, 8000);
        assert_eq!((text.output.as_str(), text.from), ("$ ", from));
        assert_eq!(shown(&raw), "$ vim\n[a full-screen program ran: job_read with cursor=15]\n$ ");
        assert!(page(raw.as_bytes(), Cursor::new(15), 8000).output.contains("-- INSERT --"));
    }
}

#[test]
fn leaving_the_full_screen_hides_neither_a_crash_nor_what_was_never_on_it() {
    let crash = "\x1b[?1049h\x1b[Hmenu\r\n'main' panicked at a.rs:1:1:\r\nno rows\r\n\x1b[?1049l";
    assert!(shown(crash).ends_with("panicked at a.rs:1:1:\nno rows\n"));
    let reset = "old\nnew\n\x1b[?1049lend\n";
    assert_eq!(fresh(reset.as_bytes(), Cursor::new(4), 8000).output, "new\nend\n");
}
