//! Real interactive programs, driven with one call for each step and no sleeps.

use serde_json::{Value, json};

use crate::agent::{Agent, assert_has, assert_shows};
use crate::needs::skip_for_lack_of;

/// A program on a terminal, with a home and a directory of its own.
struct Program(Agent);

impl Program {
    /// `None` if `name` is not installed.
    async fn find(name: &str) -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        // Wine has only stand-ins for these programs.
        let suffix = if cfg!(wine) { "" } else { std::env::consts::EXE_SUFFIX };
        let files = [name.to_owned(), format!("{name}{suffix}")];
        if std::env::split_paths(&path).any(|dir| files.iter().any(|it| dir.join(it).is_file())) {
            return Some(Self(Agent::new().await));
        }
        skip_for_lack_of(&format!("the program {name}"));
        None
    }

    async fn start(&self, command: &str) -> Value {
        let dir = self.0.path("");
        let locale = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
        let env = json!({
            "HOME": dir, "LC_ALL": locale, "PROMPT_COMMAND": "", "LESS": "",
            "LESSOPEN": "", "npm_config_update_notifier": false, "npm_config_offline": true,
        });
        let start = json!({"command": command, "pty": true, "cwd": dir, "env": env});
        at_prompt(self.0.patient("job_start", start).await)
    }

    async fn send(&self, mut arguments: Value) -> Value {
        arguments["job"] = "j1".into();
        self.0.patient("job_send", arguments).await
    }

    /// Enters a line, and expects the next prompt.
    async fn enter(&self, line: &str) -> Value {
        at_prompt(self.send(json!({"text": line, "keys": ["Enter"]})).await)
    }

    async fn leave(&self, text: &str, key: &str) -> Value {
        let result = self.send(json!({"text": text, "keys": [key]})).await;
        assert_has(&result, json!({"reason": "exit", "exit_code": 0}));
        result
    }

    fn write(&self, file: &str, text: &str) {
        std::fs::write(self.0.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path(file)).unwrap()
    }
}

#[track_caller]
fn at_prompt(result: Value) -> Value {
    assert_has(&result, json!({"reason": "input", "waiting_for_input": true}));
    result
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_python_repl_answers_each_line() {
    let Some(python) = Program::find("python3").await else { return };
    assert_shows(&python.start("python3 -q").await, "output", ">>>");
    assert_shows(&python.enter("print(sum(range(10**7)))").await, "output", "49999995000000\n");
    assert_shows(&python.enter("1 / 0").await, "output", "ZeroDivisionError");
    python.leave("", "Ctrl+D").await;
}

#[tokio::test]
async fn the_node_repl_answers_each_line() {
    let Some(node) = Program::find("node").await else { return };
    assert_shows(&node.start("node").await, "output", ">");
    node.enter("const six = 6").await;
    assert_shows(&node.enter("six * 7").await, "output", "42\n");
    node.leave(".exit", "Enter").await;
}

#[tokio::test]
async fn ctrl_c_in_an_interactive_bash_ends_the_command_and_not_the_shell() {
    let Some(bash) = Program::find("bash").await else { return };
    assert_shows(&bash.start("PS1='go> ' bash --norc --noprofile -i").await, "output", "go> ");
    let line = "(echo asleep; exec sleep 300)";
    let asleep = bash.send(json!({"text": line, "keys": ["Enter"], "until": "asleep"})).await;
    assert_has(&asleep, json!({"reason": "pattern", "match": "asleep", "waiting_for_input": null}));
    at_prompt(bash.send(json!({"keys": ["Ctrl+C"]})).await);
    assert_shows(&bash.enter("echo code $?").await, "output", "code 130\n");
    bash.leave("exit", "Enter").await;
}

#[tokio::test]
async fn sqlite_runs_a_statement_of_two_lines() {
    let Some(sqlite) = Program::find("sqlite3").await else { return };
    assert_shows(&sqlite.start("sqlite3").await, "output", "sqlite>");
    sqlite.enter("create table t(n); insert into t values (1200), (34);").await;
    assert_shows(&sqlite.enter("select sum(n)").await, "output", "...>");
    assert_shows(&sqlite.enter("from t;").await, "output", "1234");
    sqlite.leave(".quit", "Enter").await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn pdb_stops_at_a_breakpoint() {
    let Some(pdb) = Program::find("python3").await else { return };
    pdb.write("sums.py", "def add(a, b):\n    return a + b\n\nprint(add(1200, 34))\n");
    assert_shows(&pdb.start("python3 -m pdb sums.py").await, "output", "(Pdb)");
    assert_shows(&pdb.enter("break 2").await, "output", "Breakpoint 1");
    assert_shows(&pdb.enter("continue").await, "output", "-> return a + b");
    assert_shows(&pdb.enter("p a * b").await, "output", "40800\n");
    pdb.leave("quit", "Enter").await;
}

#[tokio::test]
async fn less_pages_and_highlights_a_search() {
    let Some(less) = Program::find("less").await else { return };
    less.write("long.txt", &(1..=500).map(|n| format!("line {n}\n")).collect::<String>());
    assert_shows(&less.start("less long.txt").await, "screen", "line 39\nlong.txt");
    let paged = at_prompt(less.send(json!({"keys": ["PageDown"]})).await);
    assert_shows(&paged, "screen", "line 78\n");
    let found = less.enter("/line 300").await;
    assert_has(&found, json!({"highlighted": [{"row": 1, "text": "line 300"}], "output": ""}));
    less.leave("", "q").await;
}

#[tokio::test]
async fn vim_saves_an_edit() {
    let Some(vim) = Program::find("vim").await else { return };
    vim.write("notes.txt", "first\n");
    assert_shows(&vim.start("vim --clean -n notes.txt").await, "screen", "first\n~");
    at_prompt(vim.send(json!({"keys": ["o"]})).await);
    let typed = at_prompt(vim.send(json!({"text": "  second\nthird 日本"})).await);
    assert_shows(&typed, "screen", "first\n  second\nthird 日本\n");
    assert_has(&typed, json!({"screen_cursor": {"row": 3, "col": 11}}));
    at_prompt(vim.send(json!({"keys": ["Escape"]})).await);
    vim.leave(":wq", "Enter").await;
    assert_eq!(vim.read("notes.txt"), "first\n  second\nthird 日本\n");
}

#[tokio::test]
async fn what_vim_drew_is_not_output_when_it_is_left() {
    let Some(vim) = Program::find("vim").await else { return };
    assert_shows(&vim.start("vim --clean -n notes.txt; echo left").await, "screen", "~");
    let keys = ["i", "x", "Escape", ":", "w", "q", "Enter"];
    let left = vim.send(json!({"keys": keys, "until": "^left$"})).await;
    assert_eq!(crate::agent::text(&left["output"]).trim(), "left");
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn npm_init_gets_an_answer_to_each_question() {
    let Some(npm) = Program::find("npm").await else { return };
    let mut asked = npm.start("mkdir shop && cd shop && npm init").await;
    assert_shows(&asked, "output", "package name:");
    assert_shows(&npm.enter("corner-shop").await, "output", "version:");
    assert_shows(&npm.enter("2.5.0").await, "output", "description:");
    // How many more there are depends on npm's version.
    for _ in 0..12 {
        asked = npm.enter("").await;
        if asked["output"].as_str().unwrap().contains("Is this OK?") {
            break;
        }
    }
    assert_shows(&asked, "output", "Is this OK?");
    npm.leave("yes", "Enter").await;
    let package = serde_json::from_str(&npm.read("shop/package.json")).unwrap();
    assert_has(&package, json!({"name": "corner-shop", "version": "2.5.0"}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn ssh_keygen_takes_a_passphrase_that_reaches_no_log() {
    const PASSPHRASE: &str = "only for this test";
    let Some(keygen) = Program::find("ssh-keygen").await else { return };
    let asked = keygen.start("SSH_ASKPASS_REQUIRE=never ssh-keygen -t ed25519 -f key").await;
    assert_shows(&asked, "output", "Enter passphrase");
    assert_shows(&keygen.enter(PASSPHRASE).await, "output", "again");
    assert_shows(&keygen.leave(PASSPHRASE, "Enter").await, "output", "fingerprint");
    let log = std::fs::read_to_string(asked["log_path"].as_str().unwrap()).unwrap();
    assert!(log.contains("fingerprint") && !log.contains(PASSPHRASE), "{log}");

    let open = json!({"argv": ["ssh-keygen", "-y", "-P", PASSPHRASE, "-f", keygen.0.path("key")]});
    assert_shows(&keygen.0.patient("job_start", open).await, "output", "ssh-ed25519 ");
    let wrong = json!({"argv": ["ssh-keygen", "-y", "-P", "", "-f", keygen.0.path("key")]});
    assert_ne!(keygen.0.patient("job_start", wrong).await["exit_code"], 0);
}
