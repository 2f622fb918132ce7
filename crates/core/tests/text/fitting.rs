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
fn a_run_of_equal_lines_folds_into_a_count_where_that_is_shorter() {
    let raw = format!("a\na\na\n{}b\n", "y\n".repeat(1_000_000));
    assert_eq!(shown(&raw), "a\na\na\ny\n[repeated 999999 more times]\nb\n");
    let raw = "\x1b[1mstill waiting\r\n\x1b[2mstill waiting\n".repeat(2);
    assert_eq!(shown(&raw), "still waiting\n[repeated 3 more times]\n");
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
