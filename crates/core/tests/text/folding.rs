//! Folding test runs, installs and tracebacks, and saying what changed.

use jobwarden_core::text::{Folded, Memory, Subject, folded, fresh_after, page};
use jobwarden_core::{Cursor, JobId, Status};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::log::{Log, START};

/// A client that gets each result.
#[derive(Default)]
struct Reader {
    memory: Memory,
    jobs: u64,
    script: &'static str,
}

impl Reader {
    fn read(&mut self, log: &Log, from: Cursor, status: Status, max_bytes: usize) -> Folded {
        let subject = Subject::new(JobId::new(self.jobs), self.script, "/".as_ref(), status, true);
        let result = folded(log, from, max_bytes, subject, &self.memory, || true);
        result.shown.iter().for_each(|shown| self.memory.remember(shown.clone()));
        result
    }

    fn run_within(&mut self, raw: &str, max_bytes: usize) -> Folded {
        self.jobs += 1;
        self.read(&Log::ended(raw), START, Status::Exited, max_bytes)
    }

    fn run(&mut self, raw: &str) -> Folded {
        self.run_within(raw, 8000)
    }
}

fn shown(raw: &str) -> String {
    Reader::default().run(raw).text.output
}

/// `count` copies of a line, with its number for each `#`.
fn many(line: &str, count: usize) -> String {
    (0..count).map(|n| line.replace('#', &n.to_string()) + "\n").collect()
}

/// A run in the form of each runner. `@` is a failing test's name.
struct Runner {
    passing: &'static str,
    heading: &'static str,
    report: &'static str,
    listed: &'static str,
    summary: &'static str,
    name: &'static str,
}

const PYTEST: Runner = Runner {
    passing: "tests/cart.py::test_case_# PASSED                     [ 50%]",
    heading: "=========== FAILURES ===========\n",
    report: "________ @ ________\n\n    def @():\n~E       AssertionError: @ is off\n\ntests/cart.py:9: AssertionError\n",
    listed: "FAILED tests/cart.py::@ - AssertionError\n",
    summary: "=========== % failed, $ passed in 0.12s ===========\n",
    name: "tests/cart.py::@",
};

const RUNNERS: [Runner; 6] = [
    PYTEST,
    Runner {
        passing: "test_case_# (cart.Cart.test_case_#) ... ok",
        heading: "\n",
        report: "====================\nFAIL: @ (cart.Cart)\n--------------------\n~AssertionError: @ is off\n\n",
        listed: "",
        summary: "Ran ^ tests in 0.2s\n\nFAILED (failures=%)\n",
        name: "@ (cart.Cart)",
    },
    Runner {
        passing: "test cart::case_# ... ok",
        heading: "\nfailures:\n\n",
        report: "---- @ stdout ----\n\nthread '@' (71) panicked at src/lib.rs:5:26:\n~@ is off\n\n",
        listed: "",
        summary: "test result: FAILED. $ passed; % failed; 0 ignored\n",
        name: "@",
    },
    Runner {
        passing: "=== RUN   TestCase#\n--- PASS: TestCase# (0.00s)",
        heading: "",
        report: "=== RUN   @\n~    cart_test.go:23: @ is off\n--- FAIL: @ (0.00s)\n",
        listed: "",
        summary: "FAIL\nFAIL\tshop\t0.010s\n",
        name: "@",
    },
    Runner {
        passing: "    ✓ keeps case # (1 ms)",
        heading: "\n",
        report: "  ● cart › @\n\n~    @ is off\n\n      at Object.toBe (cart.spec.js:4:20)\n\n",
        listed: "",
        summary: "Tests:       % failed, $ passed, 32 total\n",
        name: "cart › @",
    },
    Runner {
        passing: " ✓ cart.test.ts > keeps case # 1ms",
        heading: "⎯⎯⎯⎯ Failed Tests 2 ⎯⎯⎯⎯\n\n",
        report: " FAIL  cart.test.ts > @\nAssertionError: @ is off\n~ ❯ cart.test.ts:5:20\n\n",
        listed: "",
        summary: "      Tests  % failed | $ passed (32)\n",
        name: "cart.test.ts > @",
    },
];

impl Runner {
    fn report(&self, name: &str) -> String {
        self.report.replace('~', &many("    the step # of what @ has done", 6)).replace('@', name)
    }

    fn output(&self, passing: usize, failing: &[impl AsRef<str>]) -> String {
        let names = || failing.iter().map(AsRef::as_ref);
        let mut output = many(self.passing, passing) + self.heading;
        output.extend(names().map(|name| self.report(name)));
        if !self.listed.is_empty() {
            output.push_str("=========== short test summary info ===========\n");
            output.extend(names().map(|name| self.listed.replace('@', name)));
        }
        output + &self.summary(passing, failing.len())
    }

    fn summary(&self, passed: usize, failed: usize) -> String {
        let counts = [('$', passed), ('%', failed), ('^', passed + failed)];
        counts.iter().fold(self.summary.into(), |line, (sign, count)| {
            line.replace(*sign, &count.to_string())
        })
    }
}

#[test]
fn passing_tests_become_one_line_and_all_else_stays() {
    for runner in RUNNERS {
        let (raw, passing) = (runner.output(30, &["test_a", "test_b"]), many(runner.passing, 30));
        let count = passing.lines().count();
        let marker = format!("[{count} lines of passing tests: job_read with cursor=0]\n");
        let with_heading = marker.replace(':', ", 1 of boilerplate:");
        let folded = raw.replace(&(passing.clone() + PYTEST.heading), &with_heading);
        assert_eq!(shown(&raw), folded.replace(&passing, &marker));
    }
}

#[test]
fn a_rerun_has_new_failures_first_and_says_which_are_new_and_gone() {
    for runner in RUNNERS {
        let mut reader = Reader::default();
        assert_eq!(reader.run(&runner.output(30, &["test_a", "test_b"])).changes, None);
        let rerun = reader.run(&runner.output(30, &["test_b", "test_c"]));
        let (output, name) = (rerun.text.output, |name| runner.name.replace('@', name));
        let changes =
            format!("since j1, new failures: {}; gone: {}", name("test_c"), name("test_a"));
        assert_eq!(rerun.changes, Some(changes));
        assert!(
            output.find(&runner.report("test_c")).unwrap() < output.find("test_b").unwrap(),
            "{output}"
        );
        assert!(output.contains(" as in j1") && !output.contains("what test_b has"), "{output}");

        let same = reader.run(&runner.output(30, &["test_b", "test_c"]));
        assert_eq!(same.changes.unwrap(), "the same tests fail as in j2");
        assert!(same.text.output.contains(&runner.report("test_b")), "{}", same.text.output);
    }
}

#[test]
fn a_run_that_did_not_compile_has_mended_no_test() {
    let (mut reader, cargo) = (Reader::default(), &RUNNERS[2]);
    reader.run(&cargo.output(30, &["test_a"]));
    assert_eq!(reader.run("   Compiling shop v0.1.0\nerror[E0425]: no `x`\n  |\n").changes, None);
    assert_eq!(reader.run(&cargo.output(31, &[""; 0])).changes.unwrap(), "since j1, gone: test_a");
}

#[test]
fn a_test_that_may_not_have_run_is_not_called_gone() {
    for runner in RUNNERS {
        let mut reader = Reader::default();
        reader.run(&runner.output(30, &["test_b"]));
        // Go's summary has no counts, and its run is cut short by a panic.
        let panic = if runner.summary.contains("\tshop") { "panic: no\n" } else { "" };
        let changes = reader.run(&(runner.output(5, &["test_a"]) + panic)).changes.unwrap();
        let name = runner.name.replace('@', "test_b");
        assert!(changes.ends_with(&format!("; perhaps not run this time: {name}")), "{changes}");
    }
}

#[test]
fn runs_are_not_compared_if_a_filter_has_cut_off_some_names() {
    let last_three = |failing: &[&str]| {
        let listed = failing[failing.len() - 3..].iter().map(|it| PYTEST.listed.replace('@', it));
        listed.collect::<String>() + &PYTEST.summary(30 - failing.len(), failing.len())
    };
    let names = ["test_adds", "test_subtracts", "test_multiplies", "test_divides", "test_rounds"];
    let mut reader = Reader::default();
    assert!(reader.run(&last_three(&names)).shown.is_some());
    assert_eq!(reader.run(&last_three(&names[..4])).changes, None);
    assert_eq!(reader.run(&last_three(&names[..3])).changes, None);
    assert_eq!(
        reader.run(&last_three(&names[..3])).changes.unwrap(),
        "the same tests fail as in j3"
    );
}

#[test]
fn runs_behind_a_filter_are_compared_only_if_their_summaries_count_the_tests() {
    for runner in RUNNERS {
        let has_counts = runner.summary.contains('%');
        for (script, is_compared) in [("t | tail", has_counts), ("t -run 'A|B' || true", true)] {
            let mut reader = Reader { script, ..Reader::default() };
            reader.run(&runner.output(30, &["test_b"]));
            let changes = reader.run(&runner.output(30, &["test_a"])).changes;
            assert_eq!(changes.is_some(), is_compared, "{script}: {}", runner.summary);
        }
    }
}

#[test]
fn each_subtest_is_a_failure_of_its_own() {
    let run = |count| {
        many("FAIL: test_a (cart.Cart) (i=#)\nAssertionError: it is off", count)
            + &RUNNERS[1].summary(0, count)
    };
    let mut reader = Reader::default();
    reader.run(&run(4));
    assert_eq!(
        reader.run(&run(5)).changes.unwrap(),
        "since j1, new failures: test_a (cart.Cart) (i=4)"
    );
}

#[test]
fn what_pytest_says_twice_or_every_time_is_one_fold() {
    let start = "=== test session starts ===\nrootdir: /shop\ncollected 31 items\n\n";
    let progress = many(PYTEST.passing, 30) + "tests/cart.py::test_a FAILED [100%]\n\n";
    let rest = PYTEST.output(0, &["test_a"]);
    let marker = "[4 lines of boilerplate, 30 of passing tests, 1 of failures named below: job_read with cursor=0]\n";
    assert_eq!(shown(&[start, &progress, &rest].concat()), rest.replace(PYTEST.heading, marker));

    // Without the list and the summary, nothing else has the name and the count.
    let cut = shown(&[start, &progress].concat());
    assert!(cut.contains("collected 31 items\n") && cut.contains("test_a FAILED"), "{cut}");
}

#[test]
fn warnings_are_folded_without_their_heading_and_keep_one_of_their_tests() {
    let warning = "  /shop/a.py:1: UserWarning: it is old\n\n";
    let end = format!("-- Docs: https://docs.test/warnings\n{}", PYTEST.summary(30, 0));
    let raw = many("tests/cart.py::test_#", 30) + warning + &end;
    let marker = "[29 lines of library or repeated warnings: job_read with cursor=22]\n";
    assert_eq!(shown(&raw), ["tests/cart.py::test_0\n", marker, warning, &end].concat());
}

#[test]
fn output_that_has_to_be_fitted_keeps_its_frames_and_its_last_traceback() {
    let frames = many("  File \"/v/site-packages/pay.py\", line #, in step\n    step()", 4);
    let traceback = |error| format!("Traceback (most recent call last):\n{frames}{error}\n");
    let handled = traceback("KeyError: #") + &many("served a request of some length, #", 40);
    let last = traceback("MemoryError: the end") + "shutting down\nbye\n";
    let output = shown(&(many(&handled, 12) + &last));
    assert!(output.ends_with(&last), "{output}");
}

#[test]
fn output_that_comes_over_several_waits_is_compared_once_and_as_a_whole() {
    let mut reader = Reader::default();
    reader.run(&PYTEST.output(30, &["test_a"]));
    reader.jobs += 1;
    let raw = PYTEST.output(30, &["test_b"]);
    let early = reader.read(&Log::running(&raw[..1000]), START, Status::Running, 8000);
    assert!(early.has_folds && early.text.output.ends_with(raw[..1000].lines().last().unwrap()));
    let late = reader.read(&Log::running(&*raw), early.text.cursor, Status::Running, 8000);
    assert_eq!((early.changes, late.changes), (None, None));
    let mut end =
        || reader.read(&Log::ended(&*raw), late.text.cursor, Status::Exited, 8000).changes;
    assert!(end().unwrap().starts_with("since j1, new failures: tests/cart.py::test_b;"));
    assert_eq!(end(), None);
}

#[test]
fn an_install_keeps_its_warnings_and_its_verdict() {
    let installs = [
        (
            "Collecting p#\n  Downloading p#-1.0-py3-none-any.whl (12 kB)",
            "Successfully installed p0-1.0",
        ),
        ("npm http fetch GET 200 https://registry.test/p# 12ms", "added 20 packages in 2s"),
        ("   Compiling part-of-it# v1.0.3", "    Finished `dev` profile in 6.29s"),
        (
            "Get:# http://deb.test/debian main p#\nUnpacking p# (5.02-1) ...",
            "Setting up p0 (5.02-1) ...",
        ),
    ];
    for (progress, verdict) in installs {
        let (progress, rest) = (many(progress, 20), format!("WARNING: p3 is old\n{verdict}\n"));
        let count = progress.lines().count();
        let marker = format!("[{count} lines of install progress: job_read with cursor=0]\n");
        assert_eq!(shown(&(progress + &rest)), marker + &rest);
    }
}

#[test]
fn a_traceback_keeps_the_projects_frames_and_the_one_that_raised() {
    let tracebacks = [
        (
            "Traceback (most recent call last):\n  File \"cart.py\", line 3, in <module>\n    pay()\n",
            "  File \"/v/site-packages/pay.py\", line #, in step\n    step()",
            "  File \"/v/site-packages/pay.py\", line 90, in last\n    raise KeyError\nKeyError: 3\n",
        ),
        (
            "TypeError: no\n    at last (/shop/node_modules/pay/a.js:1:2)\n",
            "    at Module.load (node:internal/modules/cjs/loader:#:27)",
            "    at pay (/shop/cart.js:3:1)\n",
        ),
        (
            "Exception in thread \"main\" java.lang.Error: no\n\tat shop.Cart.pay(Cart.java:2)\n",
            "\tat java.base/java.util.stream.Pipeline.copyInto(Pipeline.java:#)",
            "\tat shop.Cart.main(Cart.java:9)\n",
        ),
        (
            "thread 'main' panicked at src/main.rs:5:26:\nno\nstack backtrace:\n",
            "   #: core::panicking::panic_fmt\n             at /rustc/598/library/core/src/panicking.rs:80:14",
            "  12: shop::main\n             at ./src/main.rs:5:26\n",
        ),
    ];
    for (start, frame, end) in tracebacks {
        let frames = many(frame, 12);
        let (count, cursor) = (frames.lines().count(), start.len());
        let marker = format!("[{count} lines of library frames: job_read with cursor={cursor}]\n");
        assert_eq!(shown(&[start, &frames, end].concat()), [start, &marker, end].concat());
    }
}

#[test]
fn of_a_runners_warnings_the_projects_own_stay_once() {
    let warning = |place: &str, message: &str| {
        format!("tests/cart.py::test_a\n  {place}: UserWarning: {message}\n    warn(message)\n\n")
    };
    let (first, other) =
        (warning("/shop/a.py:1", "it is old"), warning("/shop/a.py:9", "it is slow"));
    let needless =
        warning("/shop/a.py:#", "it is old") + &warning("/v/site-packages/b.py:2", "no #");
    let start = format!("====== warnings summary ======\n{first}");
    let end = other + &PYTEST.summary(30, 2);
    let cursor = start.len();
    let marker =
        format!("[40 lines of library or repeated warnings: job_read with cursor={cursor}]\n");
    let raw = [&*start, &many(needless.strip_suffix('\n').unwrap(), 5), &end].concat();
    assert_eq!(shown(&raw), [start, marker, end].concat());
}

#[test]
fn an_error_that_keeps_many_tests_from_running_has_its_traceback_once() {
    let error = "E   ModuleNotFoundError: No module named 'pay'\n";
    let traceback = many("tests/cart.py:#: in <module>\n    import shop", 5);
    let report = |file| format!("_____ ERROR collecting {file} _____\n{traceback}{error}");
    let output = shown(&[report("a.py"), report("b.py"), PYTEST.summary(30, 2)].concat());
    let second = "_____ ERROR collecting b.py _____\n[10 lines for the same error as above: ";
    assert!(output.starts_with(&(report("a.py") + second)), "{output}");
    assert_eq!(output.matches(error).count(), 2, "{output}");
}

#[test]
fn what_a_failing_test_printed_is_not_taken_for_progress() {
    let printed = many("test inner_# ... ok", 30);
    let raw = format!("---- outer stdout ----\n{printed}\ntest result: FAILED. 0 passed\n");
    assert_eq!(shown(&raw), raw);
}

#[test]
fn failures_that_do_not_all_fit_keep_their_names() {
    let names: Vec<_> = (0..60).map(|n| format!("test_{n}_fails")).collect();
    for runner in RUNNERS {
        let text = Reader::default().run(&runner.output(5000, &names)).text;
        assert!(text.output.len() <= 8000 && text.omitted.is_none(), "{}", text.output);
        assert!(
            text.output.contains(&runner.report(&names[0]))
                && text.output.ends_with(&runner.summary(5000, 60))
        );
        assert!(names.iter().all(|name| text.output.contains(name)), "{}", text.output);
    }
}

#[test]
fn the_cursors_of_folded_and_fitted_output_are_those_of_the_log() {
    let (passing, noise) = (many(PYTEST.passing, 3000), many("\x1b[1mnoise #\x1b[m", 3000));
    let raw =
        [&*passing, &noise, "error: in the middle\n", &noise, &PYTEST.summary(30, 2)].concat();
    let text = Reader::default().run(&raw).text;
    let omitted = text.omitted.unwrap();
    let (start, end) = (omitted.start.offset() as usize, omitted.end.offset() as usize);
    let marker =
        format!("[{} bytes omitted: job_read with cursor={start}, or grep]\n", end - start);
    let (before, after) = text.output.split_once(&marker).unwrap();
    let kept = page(&raw.as_bytes()[passing.len()..start], START, 8000).output;
    assert_eq!(before, format!("[3000 lines of passing tests: job_read with cursor=0]\n{kept}"));
    let (cursor, excerpt) = after.split_once("[cursor=").unwrap().1.split_once("]\n").unwrap();
    let excerpt = excerpt.split_once("[end of").unwrap().0;
    let at_cursor = page(raw.as_bytes(), Cursor::new(cursor.parse().unwrap()), 8000).output;
    assert!(excerpt.contains("error: in the middle\n") && at_cursor.starts_with(excerpt));
    assert!(after.ends_with(&page(raw.as_bytes(), omitted.end, 8000).output));
    assert_eq!(text.output.matches("omitted").count(), 1);
}

#[test]
fn what_was_omitted_or_is_long_ago_does_not_count_as_shown() {
    let raw = format!("running 1 test\n{}done\n", many("note # of the build", 200));
    let mut reader = Reader::default();
    assert!(!reader.run_within(&raw, 1000).text.output.contains("note 100 "));
    assert!(reader.run(&raw).text.output.contains("note 100 "));
    assert!(!reader.run(&raw).text.output.contains("note 100 "));
    (0..32).for_each(|_| drop(reader.run(&PYTEST.output(30, &["test_a"]))));
    assert_eq!(reader.run(&raw).text.output, raw);
}

#[test]
fn the_lines_on_both_sides_of_a_removed_line_are_shown() {
    let step = |n| format!("    step {n} of the order, which is a line of some length\n");
    let steps = |removed| (0..8).filter(|n| *n != removed).map(step).collect::<String>();
    for runner in RUNNERS {
        for removed in 0..8 {
            // The first test prints what the second is about to print.
            let run = |second| {
                let old = |name| many(&format!("    the step # of what {name} has done"), 6);
                let raw = runner.output(30, &["test_a", "test_b"]);
                raw.replace(&old("test_a"), &steps(removed)).replace(&old("test_b"), &steps(second))
            };
            let mut reader = Reader::default();
            reader.run(&run(8));
            let output = reader.run(&run(removed)).text.output;
            let second = output.split_once(&steps(removed)).unwrap().1;
            let sides: String =
                (0..8_usize).filter(|n| n.abs_diff(removed) == 1).map(step).collect();
            assert!(second.contains(" as in j1") && second.contains(&sides), "{removed}: {output}");
        }
    }
}

#[test]
fn a_removed_end_paragraph_or_round_does_not_pass_for_the_same_output() {
    let (start, end) = (many("the line # of the start", 20), many("the line # of the end", 20));
    let round = "trying the server\nwaiting for it\n";
    let cases = [
        (["first\n", &start].concat(), start.clone(), "the line 0 of the start\n"),
        ([&start, "last\n"].concat(), start.clone(), "the line 19 of the start\n"),
        (
            [&start, "\nmiddle\n\n", &end].concat(),
            [&start, "\n", &end].concat(),
            "the line 19 of the start\n\nthe line 0 of the end\n",
        ),
        (
            [&*start, &round.repeat(4), &end].concat(),
            [&*start, &round.repeat(3), &end].concat(),
            round,
        ),
    ];
    for (before, after, expected) in cases {
        let mut reader = Reader::default();
        reader.run(&(before + &PYTEST.summary(30, 0)));
        let output = reader.run(&(after + &PYTEST.summary(30, 0))).text.output;
        assert!(output.contains(" as in j1") && output.contains(expected), "{output}");
    }
}

#[test]
fn an_error_from_another_place_or_after_other_output_is_not_the_same() {
    let source = many("    resp = step_of_the_fixture(#)", 6);
    let long = format!("{source}>   resp['id']\nE   KeyError: 'id'\n\nconftest.py:5: KeyError\n");
    let short = format!("conftest.py:5: in user\n{source}E   KeyError: 'id'\n");
    for first in [long, short] {
        let printed = first.clone() + "--- Captured stdout setup ---\nserver said: 401\n";
        for second in [first.replace(":5:", ":9:"), printed] {
            let raw = format!(
                "___ ERROR at setup of a ___\n{first}___ ERROR at setup of b ___\n{second}"
            );
            let raw = raw + &PYTEST.summary(30, 2);
            assert_eq!(shown(&raw), raw);
        }
    }
}

#[test]
fn a_dash_in_a_tests_parameters_is_part_of_its_name() {
    let (mut reader, passing) = (Reader::default(), many(PYTEST.passing, 30));
    for name in ["t[5 - 3]", "t[5 - 4]", "t[[1] - [2]]", "t[(]", "t[[]", "t"] {
        reader.run(&PYTEST.output(30, &["old"]));
        let listed = format!("FAILED a.py::{name} - assert 1 - 2\n");
        let changes = reader.run(&[&*passing, &listed, &PYTEST.summary(30, 1)].concat()).changes;
        assert!(changes.unwrap().contains(&format!("new failures: a.py::{name}; gone")), "{name}");
    }
}

#[test]
fn a_test_is_not_called_gone_if_the_runner_stopped_early_or_a_file_did_not_load() {
    let cases = [
        (&RUNNERS[0], "!!!!!! stopping after 1 failures !!!!!!\n"),
        (&RUNNERS[0], "______ ERROR collecting tests/cart.py ______\n"),
        (&RUNNERS[1], "ERROR: cart (unittest.loader._FailedTest.cart)\n"),
        (&RUNNERS[1], "ERROR: setUpClass (cart.Cart)\n"),
        (&RUNNERS[4], "  ● Test suite failed to run\n"),
    ];
    for (runner, sign) in cases {
        let mut reader = Reader::default();
        reader.run(&runner.output(30, &["test_b"]));
        let changes = reader.run(&(runner.output(30, &["test_a"]) + sign)).changes.unwrap();
        assert!(changes.contains("; perhaps not run this time: "), "{sign}{changes}");
    }
}

#[test]
fn a_run_is_not_compared_if_one_of_its_test_programs_died() {
    let (whole, died) =
        (format!("running 31 tests\n{}", RUNNERS[2].output(30, &["a"])), "running 1 test\n");
    let mut reader = Reader::default();
    reader.run(&whole);
    assert_eq!(reader.run(&[died, &whole].concat()).changes, None);
    assert_eq!(reader.run(&[&whole, died].concat()).changes, None);
    assert_eq!(reader.run(&whole).changes.unwrap(), "the same tests fail as in j1");
}

#[test]
fn a_test_is_the_same_if_only_a_line_number_or_an_address_in_its_name_differs() {
    let cases = [
        ("---- @ stdout ----\n", "src/lib.rs - add (line #)", &RUNNERS[2]),
        ("FAIL: @\n", "test_a (cart.Cart) (o=<object object at 0x7f#>)", &RUNNERS[1]),
    ];
    for (header, name, runner) in cases {
        let mut reader = Reader::default();
        let mut run = |numbers: &[&str]| {
            let headers = numbers.iter().map(|it| header.replace('@', name).replace('#', it));
            let raw = many(runner.passing, 30) + &headers.collect::<String>();
            reader.run(&(raw + &runner.summary(30, numbers.len()))).changes
        };
        run(&["2", "8"]);
        assert_eq!(run(&["3", "9"]).unwrap(), "the same tests fail as in j1");
        let new = format!("since j2, new failures: {}", name.replace('#', "1"));
        assert_eq!(run(&["1", "3", "9"]).unwrap(), new);
    }
}

#[test]
fn a_run_of_nodes_tests_keeps_its_summary_and_the_error_of_a_new_failure() {
    let error = many("  the line # of the error, which all these tests have", 6);
    for (header, mark) in [("✖ case @ (0.97ms)\n", 'ℹ'), ("not ok @ - case @\n", '#')] {
        let report = |number| header.replace('@', number) + &error;
        let summary = format!("{mark} tests 8\n{mark} suites 0\n{mark} pass 6\n{mark} fail 2\n");
        let run =
            |second| format!("{}{}{summary}{mark} duration_ms 5\n", report("3"), report(second));
        let mut reader = Reader::default();
        reader.run(&run("5"));
        let output = reader.run(&run("6")).text.output;
        assert!(output.contains(&report("6")) && output.contains(&summary), "{output}");
        assert!(output.contains(" as in j1"), "{output}");
    }
}

#[test]
fn a_missing_fixture_is_the_same_error_for_every_test() {
    let fixtures = many(">       available fixtures: cache, capfd, number #", 6);
    let report =
        format!("___ ERROR at setup of t@ ___\nE       fixture 'db' not found\n{fixtures}a.py:@\n");
    let raw = report.replace('@', "1") + &report.replace('@', "2") + &PYTEST.summary(30, 2);
    assert!(shown(&raw).contains("not found\n[7 lines for the same error as above: "));
}

/// Lines that prove nothing, though some would be folded in a test run or an install.
const UNRECOGNISED: &[&str] = &[
    "✓ step # is done",
    "checking # ... ok",
    "Collecting sample #",
    "error: no #",
    "",
    "a\rb#",
    "é",
];

fn any_line() -> impl Strategy<Value = String> {
    let parts = RUNNERS.iter().flat_map(|it| [it.passing, it.heading, it.report]);
    let parts = parts.chain([
        "=== 2 failed, 30 passed in 0.12s ===",
        "Ran 32 tests in 0.2s",
        "FAILED (failures=2)",
        "test result: FAILED.",
        "FAIL\tshop\t0.010s",
        "Tests: 2 failed",
        "collected 3 items",
        "Traceback:",
        "-- Docs: x/warnings",
    ]);
    let others = ["\x1b[2A", "_ _ _ _ _ _ _ _ _ _", "/v/site-packages/a.py:1: in f", "a.py:2: "];
    let lines = parts.flat_map(str::lines).chain(UNRECOGNISED.iter().copied()).chain(others);
    (select(lines.collect::<Vec<_>>()), 1_usize..5).prop_map(|(line, count)| many(line, count))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_fold_never_makes_output_longer(runs in vec(vec(any_line(), 0..40), 1..4), max_bytes in 1_usize..3000) {
        let mut reader = Reader::default();
        for raw in runs.iter().chain(&runs).map(|lines| lines.concat()) {
            let text = reader.run_within(&raw, max_bytes).text;
            let whole = fresh_after(raw.as_bytes(), START, 1 << 20, true);
            prop_assert!(text.output.len() <= max_bytes.min(whole.output.len()));
            prop_assert_eq!(text.cursor, whole.cursor);
            prop_assert!(text.omitted.is_none_or(|it| it.start <= it.end && it.end <= whole.cursor));
        }
    }

    #[test]
    fn names_the_summary_the_first_error_and_one_whole_failure_always_stay(
        runner in 0..RUNNERS.len(),
        runs in vec((0_usize..300, prop::collection::btree_set("test_[a-f]", 1..6)), 1..5),
    ) {
        let (mut reader, runner) = (Reader::default(), &RUNNERS[runner]);
        for (passing, names) in runs {
            let names = Vec::from_iter(names);
            let raw = runner.output(passing, &names);
            let output = reader.run(&raw).text.output;
            let first_error = raw.lines().find(|line| line.contains("AssertionError: "));
            prop_assert!(first_error.is_none_or(|line| output.contains(line)), "{}", output);
            prop_assert!(output.ends_with(&runner.summary(passing, names.len())), "{}", output);
            prop_assert!(names.iter().all(|name| output.contains(name)), "{}", output);
            prop_assert!(names.iter().any(|name| output.contains(&runner.report(name))), "{}", output);
        }
    }

    #[test]
    fn what_is_not_recognised_comes_unchanged(
        lines in vec((select(UNRECOGNISED), 1_usize..20), 0..20),
        max_bytes in 1_usize..3000,
    ) {
        let raw: String = lines.iter().map(|(line, count)| many(line, *count)).collect();
        let (mut reader, plain) = (Reader::default(), fresh_after(raw.as_bytes(), START, max_bytes, true));
        for _ in 0..2 {
            prop_assert_eq!(&reader.run_within(&raw, max_bytes).text, &plain);
        }
    }
}
