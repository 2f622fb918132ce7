//! Recorded failing runs, buried in generated noise.

use jobwarden_core::text::{clean, fresh};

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

fn warnings(n: usize) -> String {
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

fn start_and_end(raw: &[u8]) -> String {
    let text = clean(raw);
    let start = text.floor_char_boundary(MAX_BYTES / 2);
    let end = text.ceil_char_boundary(text.len() - MAX_BYTES / 2);
    [&text[..start], &text[end..]].concat()
}

#[test]
fn the_cause_of_each_recorded_failure_is_in_the_default_size() {
    let mut table = "| Run | Fitted | Start and end only |\n|---|---|---|\n".to_owned();
    let mut missed = Vec::new();
    let cases = NOISES.len() * DEPTHS.len();
    for (name, cause) in RUNS {
        let path = format!("{}/tests/text/corpus/{name}.log", env!("CARGO_MANIFEST_DIR"));
        let run = std::fs::read(path).unwrap();
        let shows_cause = |text: &str| cause.iter().all(|part| text.contains(part));
        let (mut fitted, mut cut) = (0, 0);
        for raw in NOISES.iter().flat_map(|&noise| DEPTHS.map(|depth| bury(&run, noise, depth))) {
            let text = fresh(&raw[..], START, MAX_BYTES);
            assert!(text.output.len() <= MAX_BYTES && text.omitted.is_some());
            cut += usize::from(shows_cause(&start_and_end(&raw)));
            if shows_cause(&text.output) {
                fitted += 1;
            } else {
                missed.push(format!("{name}:\n{}", text.output));
            }
        }
        table += &format!("| `{name}` | {fitted} of {cases} | {cut} of {cases} |\n");
    }
    println!("{table}");
    assert!(missed.is_empty(), "{} causes are missing, first of {}", missed.len(), missed[0]);
}

#[test]
fn warnings_are_not_taken_for_errors() {
    let output = fresh(&bury(b"", warnings, 0)[..], START, MAX_BYTES).output;
    assert!(!output.contains("look like errors"), "{output}");
}
