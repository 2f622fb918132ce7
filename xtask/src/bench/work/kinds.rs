//! Much output that is not plain lines of ASCII.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::flood::stored;
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Kind, Mcp, Subject};

const PATTERN: &str = r"(?i)listening on port \d+";

const CHINESE: &str = "正在编译下一个工作单元";
/// The same words in GBK.
const GBK: &[u8] =
    b"\xd5\xfd\xd4\xda\xb1\xe0\xd2\xeb\xcf\xc2\xd2\xbb\xb8\xf6\xb9\xa4\xd7\xf7\xb5\xa5\xd4\xaa";

/// Makes the piece of output that has this number.
type Piece = fn(usize) -> Vec<u8>;

/// Each kind's name, its pieces, and the `encoding` that its job is given.
const KINDS: [(&str, Piece, Option<&str>); 7] = [
    ("coloured lines", coloured_line, None),
    ("a redrawn display", frame, None),
    ("GBK, decoded", gbk_line, Some("gbk")),
    ("GBK, not decoded", gbk_line, None),
    ("binary", random_bytes, None),
    ("Chinese text", chinese_line, None),
    ("one long line", |number| format!("{number} ").into(), None),
];

fn coloured_line(number: usize) -> Vec<u8> {
    format!("\x1b[2m{number:09}\x1b[0m \x1b[1;32mcompiling\x1b[0m the next unit of the work\n")
        .into()
}

fn frame(number: usize) -> Vec<u8> {
    format!("\x1b[2A\x1b[Kfetching package {number}\n\x1b[Kcompiling unit {number}\n").into()
}

fn gbk_line(number: usize) -> Vec<u8> {
    [format!("{number:09} ").as_bytes(), GBK, GBK, b"\n"].concat()
}

fn chinese_line(number: usize) -> Vec<u8> {
    format!("{number:09} {CHINESE}{CHINESE}\n").into()
}

fn random_bytes(number: usize) -> Vec<u8> {
    let mut bytes = vec![0; 1000];
    fastrand::Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}

pub fn of_output(bench: &Bench) -> Result<Vec<Row>> {
    let size = bench.size(50_000_000, 200_000);
    let mut floor = Kind::Floor.open(bench)?;
    let mut ours = Mcp::open(&bench.program, &bench.home()?)?;
    let mut tmux = bench.open(&[Kind::Tmux])?.pop();
    let ways = [
        ("jobwarden mcp", json!({})),
        ("jobwarden mcp, with `until`", json!({"until": PATTERN})),
        ("jobwarden mcp, with `alert`", json!({"alert": PATTERN})),
        ("jobwarden mcp, on a terminal", json!({"pty": true})),
    ];
    let mut all = Vec::new();
    for (name, piece, encoding) in KINDS {
        let bytes: Vec<u8> = (0..).flat_map(piece).take(size).collect();
        let script = format!("cat '{}'", stored(bench, "kind", &bytes)?.display());
        let work = format!("{} MB of {name}", size as f64 / 1e6);
        let row = |subject: &str| Row::new(&work, subject, "ms", vec![]);
        let (mut copy, mut peer) = (row("floor"), row("tmux"));
        let mut rows = ways.each_ref().map(|(subject, _)| row(subject));
        for round in 0..bench.size(5, 1) {
            let (ms, log) = timed(|| floor.flood(&script))?;
            ensure!(floor.readable(&log)? == bytes, "the floor lost output");
            copy.samples.push(ms);
            for ((_, arguments), row) in ways.iter().zip(&mut rows) {
                // A terminal takes seconds, and so runs once.
                if round == 0 || arguments["pty"].is_null() {
                    row.samples.push(logged(&mut ours, &script, arguments, encoding, &bytes)?);
                }
            }
            if let Some((_, tmux)) = tmux.as_mut().filter(|_| round == 0) {
                let (ms, pane) = timed(|| tmux.flood(&script))?;
                tmux.kill(&pane)?;
                peer.samples.push(ms);
            }
        }
        let peer = tmux.is_some().then_some(peer);
        all.extend(compared([copy].into_iter().chain(rows).chain(peer).collect()));
    }
    Ok(all)
}

/// How many milliseconds a start takes whose script prints `bytes`.
fn logged(
    server: &mut Mcp,
    script: &str,
    arguments: &Value,
    encoding: Option<&str>,
    bytes: &[u8],
) -> Result<f64> {
    let mut arguments = arguments.clone();
    if let Some(encoding) = encoding {
        arguments["encoding"] = json!(encoding);
    }
    let is_exact = encoding.is_none() && arguments["pty"].is_null();
    let (ms, result) = timed(|| server.finish(script, arguments))?;
    let log = server.readable(result["job"].as_str().context("no job")?)?;
    // Decoding and a terminal's carriage returns make these kinds longer.
    ensure!(if is_exact { log == bytes } else { log.len() >= bytes.len() }, "the job lost output");
    Ok(ms)
}
