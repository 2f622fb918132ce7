//! A short command from Python and from Node, beside that language's own way to run it.

use std::path::Path;

use anyhow::Result;

use crate::bench::Bench;
use crate::bench::sample::{Row, compared};
use crate::bench::subjects::{PATH, managed, stdout_of};

/// A language, its interpreter, the script that measures it, and a file that the script needs.
const LANGUAGES: [[&str; 4]; 2] = [
    ["Python", "python3", "python/bench.py", "python/jobwarden/__init__.py"],
    ["Node", "node", "node/bench.js", "node/dist/index.js"],
];

pub fn round_trip(bench: &Bench) -> Result<Vec<Row>> {
    let (root, mut rows) = (crate::program::root(), Vec::new());
    for [language, interpreter, script, client] in LANGUAGES {
        let mut places = PATH.split(':').map(|dir| Path::new(dir).join(interpreter));
        let Some(interpreter) = places.find(|it| it.exists() && root.join(client).exists()) else {
            eprintln!("{language} is not installed in {PATH}, and is left out");
            continue;
        };
        let mut command = managed(&interpreter, &bench.home()?);
        command.arg(root.join(script)).arg(&bench.program).arg(bench.size(25, 1).to_string());
        // Each subject's name and milliseconds, with the language's own way first.
        let measured: Vec<(String, Vec<f64>)> = serde_json::from_slice(&stdout_of(&mut command)?)?;
        let work = format!("Run `true` from {language}");
        let row = |(subject, samples)| Row::new(&work, subject, "ms", samples);
        rows.extend(compared(measured.into_iter().map(row).collect()));
    }
    Ok(rows)
}
