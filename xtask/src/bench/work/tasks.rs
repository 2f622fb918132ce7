//! What five usual tasks cost a model, in calls and in bytes: a short command, a server until it is
//! ready, a failing test, the first of three to end, and three prompts.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::bench::sample::{Row, compared};
use crate::bench::subjects::{Kind, Mcp, managed};

const SCRIPTS: [(&str, &str); 3] = [
    ("server", "echo compiling; sleep 0.2; echo ready on port 3000; exec sleep 600"),
    (
        "tests",
        "printf 'test_cart ... FAIL\\nAssertionError: 41 != 42\\n1 failed, 11 passed\\n'; exit 1",
    ),
    ("setup", "for q in Name Email Licence; do printf '%s? ' $q; read a; done; echo created"),
];

/// The calls so far, and the bytes of their arguments and of their results.
#[derive(Default)]
struct Cost {
    calls: usize,
    arguments: usize,
    results: usize,
}

impl Cost {
    fn add(&mut self, arguments: &Value, result: &str, expected: &str) -> Result<()> {
        ensure!(result.contains(expected), "{arguments} gave {result:?}, without {expected:?}");
        self.calls += 1;
        self.arguments += arguments.to_string().len();
        self.results += result.len();
        Ok(())
    }

    fn row(&self, kind: Kind) -> Row {
        let Self { calls, arguments, results } = self;
        Row::new("Five tasks of an agent", kind, "bytes", vec![(arguments + results) as f64])
            .noting(format!("{calls} calls; {arguments} bytes of arguments, {results} of results"))
    }
}

pub fn five(bench: &Bench) -> Result<Vec<Row>> {
    let home = bench.home()?;
    for (name, script) in SCRIPTS {
        std::fs::write(home.join(name), script)?;
    }
    let mut rows = vec![with_jobwarden(Mcp::open(&bench.program, &home)?)?.row(Kind::Mcp)];
    if let Some(tmux) = Kind::Tmux.program(bench) {
        rows.push(with_tmux(&tmux, &home)?.row(Kind::Tmux));
    }
    Ok(compared(rows))
}

fn with_jobwarden(mut server: Mcp) -> Result<Cost> {
    let answer = |text: &str| json!({"job": "j7", "text": text, "keys": ["Enter"]});
    let calls = [
        ("job_start", json!({"command": "echo hello"}), "hello"),
        ("job_start", json!({"command": "sh server", "until": "ready"}), "port 3000"),
        ("job_start", json!({"command": "sh tests"}), "41 != 42"),
        ("job_start", json!({"commands": ["sleep 60", "sleep 1", "sleep 90"], "wait_ms": 0}), "j6"),
        ("job_wait", json!({}), "job=j5 exit_code=0"),
        ("job_start", json!({"command": "sh setup", "pty": true}), "Name?"),
        ("job_send", answer("Ada"), "Email?"),
        ("job_send", answer("a@b.c"), "Licence?"),
        ("job_send", answer("MIT"), "created"),
    ];
    let mut cost = Cost::default();
    for (tool, arguments, expected) in calls {
        cost.add(&arguments, &server.text(tool, arguments.clone())?, expected)?;
    }
    Ok(cost)
}

/// As a model with a shell tool does it: tmux only for what must stay alive, and blank rows left out.
fn with_tmux(tmux: &Path, home: &Path) -> Result<Cost> {
    let show = |session: &str| format!("tmux capture-pane -pt {session} | grep .");
    let answer = |text: &str| format!("tmux send-keys -t w {text} Enter; sleep 1; {}", show("w"));
    let ready = "until tmux capture-pane -pt s | grep -q ready; do sleep 0.1; done";
    let race =
        "for n in 60 1 90; do tmux new -d \"sleep $n; echo $n \\$? >>first; tmux wait -S e\"; done";
    let calls = [
        ("echo hello".to_owned(), "hello"),
        (format!("tmux new -ds s 'sh server'; {ready}; {}", show("s")), "port 3000"),
        ("sh tests; echo exit $?".to_owned(), "41 != 42"),
        (format!("{race}; tmux wait e; cat first"), "1 0"),
        (
            format!("tmux new -ds w 'sh setup; echo exit $?; read a'; sleep 1; {}", show("w")),
            "Name?",
        ),
        (answer("Ada"), "Email?"),
        (answer("a@b.c"), "Licence?"),
        (answer("MIT"), "created"),
    ];
    let shell = |script: &str| {
        let mut shell = managed(Path::new("/bin/sh"), home);
        let path = format!("{}:/usr/bin:/bin", tmux.parent().unwrap_or(home).display());
        let output =
            shell.env("PATH", path).env("TMUX_TMPDIR", home).args(["-c", script]).output()?;
        anyhow::Ok(String::from_utf8(output.stdout)?)
    };
    let mut cost = Cost::default();
    let outcome = calls.iter().try_for_each(|(script, expected)| {
        cost.add(&json!({"command": script}), &shell(script)?, expected)
    });
    shell("tmux kill-server")?;
    outcome.map(|()| cost)
}
