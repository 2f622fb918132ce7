//! Commands from Python and from Node, beside that language's own way to run them.

use std::path::Path;

use anyhow::Result;

use super::latency::stamped_lines;
use crate::bench::Bench;
use crate::bench::sample::{Row, compared};
use crate::bench::subjects::{Kind, PATH, managed, stdout_of};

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
        command.arg(std::env::current_exe()?);
        // Each row's work, subject and milliseconds, with the language's own way first in each work.
        let measured: Vec<(String, String, Vec<f64>)> =
            serde_json::from_slice(&stdout_of(&mut command)?)?;
        for same_work in measured.chunk_by(|one, other| one.0 == other.0) {
            let row = |(work, subject, samples): &(String, String, Vec<f64>)| {
                Row::new(&work.replace("{}", language), subject, "ms", samples.clone())
            };
            rows.extend(compared(same_work.iter().map(row).collect()));
        }
    }
    let (work, kinds) = ("A printed line to a caller in Rust", [Kind::Floor, Kind::Codex]);
    rows.extend(stamped_lines(bench, work, &kinds, bench.size(300, 10), 1)?);
    Ok(rows)
}
