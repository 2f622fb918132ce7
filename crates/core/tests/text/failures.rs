//! Recorded failing runs, buried in generated noise.

use jobwarden_core::text::{fresh_after, telling_line};

use crate::log::START;

const MAX_BYTES: usize = 8000;
const NOISE_LINES: usize = 4000;

/// How far into the noise a run is put, in percent.
const DEPTHS: [usize; 5] = [0, 10, 50, 90, 100];

/// Each recording, and what a reader needs of it to fix the fault (model-labelled).
const RUNS: &[(&str, &[&str])] = &[
    ("cargo-build", &["mismatched types", "src/lib.rs:5:5", "expected `u32`, found `u64`"]),
    ("cargo-test", &["panicked at src/lib.rs:3:28", "left: 40", "right: 42"]),
    ("gcc-compile", &["cart.c:7:13: error: ‘struct cart’ has no member", "return c.total;"]),
    ("gcc-link", &["in function `main'", "undefined reference to `tax'"]),
    ("make-rule", &["No rule to make target 'prices.h'"]),
    ("make-recipe", &["cannot stat 'manual.txt'", "[Makefile:8: docs] Error 1"]),
    ("pytest", &["assert total(prices) == 42", "assert 40 == 42", "test_cart.py:9"]),
    ("python", &["line 2, in load", "KeyError: 'database_url'"]),
    ("npm-run", &["Cannot find module './bundler'", "- /src/shop/build.js"]),
    ("npm-install", &["Found: lib@2.0.0", "peer lib@\"^1.0.0\" from plugin@1.0.0"]),
    ("tsc", &["cart.ts(2,22): error TS2322", "cart.ts(3,18): error TS2339"]),
    ("tsc-pretty", &["cart.ts:2:22 - error TS2322", "cart.ts:3:18 - error TS2339"]),
    ("java", &["cannot load settings", "For input string: \"80a\"", "Shop.port(Shop.java:2)"]),
    ("javac", &["Shop.java:5: error: cannot find symbol", "method prot(String)"]),
];

const NOISES: [fn(usize) -> String; 4] = [chatter, harmless_words, warnings, routine_errors];

/// A different word for each number, so that noise does not differ in its digits alone.
fn word(n: usize) -> String {
    const PARTS: [&str; 8] = ["ko", "ri", "mu", "zan", "tel", "pi", "os", "lu"];
    (0..4).map(|place| PARTS[(n >> (3 * place)) % 8]).collect()
}

pub fn chatter(n: usize) -> String {
    format!("   Compiling {} v0.{}.{} (step {n} of the build)\n", word(n), n % 30, n % 7)
}

pub fn harmless_words(n: usize) -> String {
    let w = word(n);
    match n % 12 {
        0 => format!("   Compiling {w}-error v1.0.{n}\n"),
        1 => format!("test {w}::error::reports_failure ... ok\n"),
        2 => format!("tests/test_{w}.py::test_raises[ValueError: {w}] PASSED\n"),
        3 => format!("cc -Werror=format -c src/{w}/error.c -o {w}/error.o\n"),
        4 => format!("checked {w}: 0 errors, 0 failed\n"),
        5 => format!("  ✓ {w} throws TypeError: on bad input\n"),
        6 => format!("copying {w}/exceptions.py -> build/{w}/panic_handler.py\n"),
        7 => format!("checking for {w}.h... not found\n"),
        8 => format!("INFO registered the error page of {w}\n"),
        9 => format!("Tests run: {n}, Failures: 0, Errors: 0 in {w}.FailoverTest\n"),
        10 => format!("  adding: com/{w}/ParseException.class\n"),
        _ => format!("-- Performing Test HAVE_{} - Failed\n", w.to_uppercase()),
    }
}

pub fn warnings(n: usize) -> String {
    let w = word(n);
    match n % 3 {
        0 => format!(
            "warning: unused variable: `error`\n --> src/{w}.rs:{n}:9\n  |\n\
             {n} |     let error: {w}::Error = fail(\"error: {w}\");\n  |         ^^^^^\n\n"
        ),
        1 => format!("{w}.c:{n}:5: warning: ignoring the error of ‘{w}’ [-Wunused-result]\n"),
        _ => format!("npm warn deprecated {w}@1.0.{n}: cannot be fixed, and may fail\n"),
    }
}

fn routine_errors(n: usize) -> String {
    match n % 10 {
        0 => format!("12:00:{:02} ERROR metrics push {n} failed: connection refused\n", n % 60),
        5 => format!("error: cache miss for {:08x}, building instead\n", n * 2_654_435),
        _ => chatter(n),
    }
}

fn bury(run: &[u8], noise: fn(usize) -> String, depth: usize) -> Vec<u8> {
    let at = NOISE_LINES * depth / 100;
    let [before, after] = [0..at, at..NOISE_LINES].map(|n| n.map(noise).collect::<String>());
    [before.as_bytes(), run, after.as_bytes()].concat()
}

fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/text/corpus/{name}.log", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn fitted(raw: impl AsRef<[u8]>, failed: bool) -> String {
    let text = fresh_after(raw.as_ref(), START, MAX_BYTES, failed);
    assert!(text.output.len() <= MAX_BYTES && text.omitted.is_some());
    text.output
}

#[test]
fn the_cause_of_each_recorded_failure_is_in_the_default_size() {
    for (name, cause) in RUNS {
        let run = recording(name);
        for raw in NOISES.iter().flat_map(|&noise| DEPTHS.map(|depth| bury(&run, noise, depth))) {
            let output = fitted(raw, true);
            assert!(cause.iter().all(|part| output.contains(part)), "{name}:\n{output}");
        }
    }
}

#[test]
fn a_diagnosis_or_a_traceback_is_shown_even_if_the_job_has_not_failed() {
    for (name, cause) in RUNS {
        let output = fitted(bury(&recording(name), chatter, 50), false);
        assert!(cause.iter().all(|part| output.contains(part)), "{name}:\n{output}");
    }
}

#[test]
fn the_telling_line_of_a_recorded_failure_is_its_error_and_not_the_summing_up() {
    for (name, part) in [
        ("cargo-build", "mismatched types"),
        ("gcc-link", "undefined reference to `tax'"),
        ("npm-install", "ERESOLVE"),
        ("pytest", "assert 40 == 42"),
        ("java", "For input string"),
    ] {
        let line = telling_line(&&recording(name)[..]).unwrap();
        assert!(line.contains(part), "{name}: {line}");
    }
}

#[test]
fn warnings_are_not_taken_for_errors() {
    for failed in [false, true] {
        let output = fitted(bury(b"", warnings, 0), failed);
        assert!(!output.contains("look like errors"), "{output}");
    }
}

#[test]
fn printed_source_code_is_its_start_and_its_end() {
    let code = "try:\n    load()\nexcept ValueError:\n    raise KeyError(\"fatal: no key\")\n\
        def load():\n    \"\"\"Raises:\n        OSError: if it cannot be read.\n    \"\"\"\n\
        print(\"an error: failed\")\n# error: never\nLEVEL = ERROR\n\
        struct Failure {\n    error: String,\n}\n1) Read the file\n";
    let numbered: String = code.lines().map(|line| format!("shop.py:12:{line}\n")).collect();
    let diff: String = code.lines().map(|line| format!("+{line}\n")).collect();
    for listing in [code, &numbered, &diff] {
        let output = fitted(bury(listing.as_bytes(), |n| format!("x{n} = {n}\n"), 50), false);
        assert!(!output.contains("[cursor="), "{output}");
        assert!(output.contains("\nx200 = 200\n") && output.contains("\nx3800 = 3800\n"));
    }
}

#[test]
fn looser_signs_bring_their_block_but_only_after_a_failure() {
    for block in [
        "panier.c:7:13: erreur: « totl » non déclaré\n    7 |   return totl;\n      |          ^~~~\n",
        "korb.c:7:13: Fehler: »totl« nicht deklariert\n",
        "cart.c:7:13: 错误：‘totl’未声明\n",
        "./cart.go:7:13: undefined: totl\n",
        "  1) Cart totals\n       adds the tax:\n\n      wanted 42\n      at test/cart.js:9:3\n",
        "1) CartTest::testTotal\nTwo strings differ.\n\n/shop/CartTest.php:9\n",
        "  ● cart › adds\n\n    expect(received).toBe(expected)\n\n    Expected: 42\n    Received: 40\n",
        "the manual has no page for `tax`\nchecks exited with code 2\n",
    ] {
        let raw = bury(block.as_bytes(), chatter, 50);
        assert!(fitted(&raw, true).contains(block), "{block}:\n{}", fitted(&raw, true));
        assert!(!fitted(&raw, false).contains("[cursor="), "{block}");
    }
}

#[test]
fn a_crash_brings_its_whole_stack() {
    let frames: String =
        (0..20).map(|n| format!("\tcart.lua:{n}: in function '{}'\n", word(n))).collect();
    for block in [
        format!("lua: cart.lua:3: attempt to index a nil value\nstack traceback:\n{frames}"),
        format!("** (MatchError) no match of right hand side value: 40\n{frames}"),
    ] {
        for failed in [false, true] {
            let output = fitted(bury(block.as_bytes(), chatter, 50), failed);
            assert!(output.contains(&block), "{output}");
        }
    }
}

#[test]
fn of_many_failing_tests_the_first_are_whole_and_the_summary_is_there() {
    let names: [fn(usize) -> String; 2] = [word, |n| format!("case[{n}]")];
    for name in names {
        let report = |n| {
            format!(
                "________ test_{0} ________\n\n    def test_{0}():\n{1}\
                 >       assert total(prices) == 42\nE       assert 40 == 42\n\n\
                 test_cart.py:{n}: AssertionError\n",
                name(n),
                (0..12).map(|line| format!("        prices.append({line})\n")).collect::<String>()
            )
        };
        let listed = |n| format!("FAILED test_cart.py::test_{} - assert 40 == 42\n", name(n));
        let parts: Vec<_> = (0..37).map(report).chain((0..37).map(listed)).collect();
        let run = parts.concat() + "==== 37 failed in 0.3s ====\n";
        let output = fitted(bury(run.as_bytes(), chatter, 100), true);
        assert!(output.contains(&parts[..3].concat()), "{output}");
        assert!(output.ends_with(&(listed(36) + "==== 37 failed in 0.3s ====\n")), "{output}");
    }
}

#[test]
fn equal_errors_are_each_shown_for_their_details() {
    let error = |n| format!("error[E0308]: mismatched types\n --> src/{}.rs:5:5\n", word(n));
    let part = |n| error(n) + &(0..100).map(warnings).collect::<String>();
    let output = fitted((0..8).map(part).collect::<String>(), true);
    assert!((0..8).all(|n| output.contains(&error(n))), "{output}");
}

#[test]
fn progress_before_the_end_of_a_failed_job_makes_room_for_what_it_said_earlier() {
    let output = fitted(bury(b"the bundle is 4 KB over its limit\n", chatter, 93), true);
    assert!(output.contains("\nthe bundle is 4 KB over its limit\n"), "{output}");
}

#[test]
fn a_linters_error_amid_warnings_comes_with_the_name_of_its_file() {
    let warnings = |n| format!("  {n}:7  warning  '{}' is never used  no-unused-vars\n", word(n));
    let file = |name: &str, last: &str| {
        format!("\n{name}\n{}{last}", (1..60).map(warnings).collect::<String>())
    };
    let error = "  60:1  error  'totl' is not defined  no-undef\n";
    let output = fitted(
        [file("a.js", ""), file("cart.js", error), file("z.js", "").repeat(9)].concat(),
        true,
    );
    assert!(output.contains("\ncart.js\n") && output.contains(error), "{output}");
}
