//! `setup`, and `doctor`'s check of what it wrote, on files as people save them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::home::{Home, PROGRAM, Ran};

const CLAUDE: &str = ".claude.json";
const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const CURSOR: &str = ".cursor/mcp.json";
const OPENCODE: &str = ".config/opencode/opencode.jsonc";
const MOD: &str = ".claude/skills/jobwarden";
const PLUGINS: &str = ".config/opencode/plugins";
const CLIENTS: [(&str, &str); 5] = [
    ("claude", CLAUDE),
    ("codex", CODEX),
    ("gemini", GEMINI),
    ("cursor", CURSOR),
    ("opencode", OPENCODE),
];

/// A user's home directory, with a project in it and only `bin` in `PATH`.
struct User(Home);

impl User {
    fn new() -> Self {
        let user = Self(Home::new());
        fs::create_dir(user.path("project")).unwrap();
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Had this process written the program, another test's child could hold it open and busy.
    fn install(&self, program: &str, script: &str) {
        self.write("script", format!("#!/bin/sh\n{script}\n"));
        fs::create_dir_all(self.path("bin")).unwrap();
        Ran::of(&mut self.0.other("install", &["script", &format!("bin/{program}")]));
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn entry(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(&self.read(name)).unwrap()["mcpServers"]["jobwarden"].take()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.0.command(args);
        command.env("HOME", self.path("")).env("PATH", self.path("bin"));
        command.env_remove("JOBWARDEN_HOME").current_dir(self.path("project"));
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(&[&["setup"], args].concat()))
    }

    #[track_caller]
    fn setup(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.stdout
    }

    /// `doctor`'s statuses and details for a client.
    fn doctor(&self, client: &str, args: &[&str]) -> String {
        let mut command = self.command(&[&["doctor", "--json"], args].concat());
        let ran =
            Ran::of(command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display())));
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let checks = report["checks"].as_array().unwrap().iter().filter(|c| c["check"] == client);
        let text = |field: &Value| field.as_str().unwrap().to_owned();
        checks.map(|check| text(&check["status"]) + ": " + &text(&check["detail"]) + "\n").collect()
    }
}

#[test]
fn an_unguarded_entry_is_registered_once_warned_about_and_removed_again() {
    let user = User::new();
    assert!(user.doctor("clients", &[]).contains("none is registered"));
    for (client, file) in CLIENTS {
        let shown = user.setup(&[client, "--unguarded", "--print"]);
        assert!(!user.path(file).exists());
        let said = user.setup(&[client, "--unguarded"]);
        for words in ["deny rules and runs outside its sandbox", "--confine DIR", "--wrap PREFIX"] {
            assert!(said.contains(words) && shown.contains(words), "{said}");
        }
        let written = user.read(file);
        assert!(shown.contains(&written) && written.contains("--login"), "{shown}\n{written}");
        assert!(written.contains("--unguarded") && !written.contains("approve"), "{written}");
        let found = user.doctor(client, &[]);
        assert!(found.starts_with("ok: registered") && found.contains("not guarded"), "{found}");

        assert!(user.setup(&[client, "--unguarded"]).contains("already registered"));
        assert!(user.setup(&[client, "--remove", "--print"]).contains("would remove"));
        assert_eq!(user.read(file), written);
        user.setup(&[client, "--remove"]);
        assert!(!user.read(file).contains("jobwarden"));
        assert!(user.setup(&[client, "--remove"]).contains("is not registered"));
    }
}

#[test]
fn an_adapter_replaces_an_old_entry_and_is_checked_and_removed_whole() {
    let old = json!({ "jobwarden": { "command": PROGRAM, "args": ["mcp"], "env": { "MINE": "hidden" } } });
    for (client, file, key, folder, server) in [
        ("claude", CLAUDE, "mcpServers", MOD, "hooks/server.js"),
        ("opencode", OPENCODE, "mcp", PLUGINS, "jobwarden/server.js"),
    ] {
        let user = User::new();
        let server = format!("{folder}/{server}");
        user.write(file, json!({ key: old }).to_string());
        assert!(user.doctor(client, &[]).contains("its starts are refused: run `jobwarden setup"));
        let shown = user.setup(&[client, "--print"]);
        assert!(shown.contains(&server) && shown.contains("would remove"), "{shown}");
        assert!(!user.path(folder).exists() && user.read(file).contains("jobwarden"));

        let said = user.setup(&[client]);
        assert!(said.contains("MINE") && !said.contains("hidden"), "{said}");
        assert!(!user.read(file).contains("jobwarden"));
        assert!(user.read(&server).contains(&format!(r#""mcp","--client","{client}""#)));
        assert!(user.setup(&[client]).contains("already registered"));
        assert!(user.doctor(client, &[]).contains("(guarded)"));

        user.write(&server.replace("server.js", "rpc.js"), "// of another release");
        assert!(user.doctor(client, &[]).contains("rpc.js is missing or differs"));
        assert!(user.setup(&[client]).contains("Registered"));
        assert!(user.setup(&[client, "--remove", "--print"]).contains(&server));
        assert!(user.doctor(client, &[]).starts_with("ok"));

        user.setup(&[client, "--unguarded"]);
        assert!(!user.path(folder).exists() && user.read(file).contains("--unguarded"));
        user.setup(&[client]);
        user.write(&format!("{folder}/mine.js"), "");
        user.setup(&[client, "--remove"]);
        assert_eq!(fs::read_dir(user.path(folder)).unwrap().count(), 1);
        assert!(user.setup(&[client, "--remove"]).contains("is not registered"));
    }
}

#[test]
fn only_a_guarded_codex_has_its_tools_approved_and_the_users_choice_stays() {
    let user = User::new();
    user.setup(&["codex"]);
    assert!(user.read(CODEX).contains(r#"default_tools_approval_mode = "approve""#));
    assert!(user.doctor("codex", &[]).contains("(guarded)"));
    user.setup(&["codex", "--unguarded"]);
    assert!(!user.read(CODEX).contains("approv"));
    user.write(CODEX, user.read(CODEX) + "default_tools_approval_mode = 'prompt'\n");
    assert!(!user.setup(&["codex"]).contains("approved in advance"));
    assert!(user.read(CODEX).contains("'prompt'"));

    for (client, file) in [("gemini", GEMINI), ("cursor", CURSOR)] {
        assert!(user.setup(&[client]).contains("approves no tool"));
        assert!(user.entry(file)["trust"].is_null());
    }
    assert!(user.setup(&["codex", "--host", "box"]).contains("no sandbox of Codex's reaches"));
}

#[test]
fn a_client_that_is_too_old_is_told_to_update() {
    let user = User::new();
    user.install("claude", "echo '2.1.286 (Claude Code)'");
    let ran = user.run(&["claude"]);
    assert!(ran.code != 0 && ran.stderr.contains("claude update"), "{ran:?}");
    assert!(!user.path(MOD).exists());
    user.install("claude", "echo '2.10.0 (Claude Code)'");
    user.setup(&["claude"]);
    assert!(user.doctor("claude", &[]).starts_with("ok"));
    user.install("claude", "echo '1.9.400 (Claude Code)'");
    assert!(user.doctor("claude", &[]).contains("1.9.400 is too old"));

    user.install("codex", "echo codex-cli 0.99.0-alpha.1");
    user.setup(&["codex"]);
    assert!(user.doctor("codex", &[]).contains("0.99.0 is older"));
}

#[test]
fn doctor_points_out_claudes_settings_that_turn_the_mod_off_or_get_past_it() {
    let user = User::new();
    let settings = json!({
        "disableAllHooks": true,
        "sandbox": { "excludedCommands": ["docker *", "jobwarden *"] },
        "permissions": { "allow": ["Bash(jobwarden:*)", "Bash(jobwarden ls:*)"] },
    });
    user.write(".claude/settings.json", settings.to_string());
    assert!(user.setup(&["claude"]).contains("disableAllHooks is true"));
    let found = user.doctor("claude", &[]);
    for words in ["disableAllHooks is true", "\"jobwarden *\" in sandbox", "Bash(jobwarden:*)"] {
        assert!(found.contains(words), "{found}");
    }
    assert_eq!(found.lines().count(), 3, "{found}");
    user.write("project/.claude/settings.json", r#"{"disableAllHooks": false}"#);
    assert!(user.doctor("claude", &[]).starts_with("ok"));
}

#[test]
fn a_file_comes_back_byte_for_byte_however_it_was_saved() {
    let samples = [
        (
            "claude",
            CLAUDE,
            "{\n  \"userID\": \"é\\u00e9\",\n  \"big\": 12345678901234567890123\n}\n",
        ),
        (
            "gemini",
            GEMINI,
            "// mine\n{\n  \"z\": 1.50, /* why */\n  \"mcpServers\": {\n    \"b\": {\"url\": \"http://localhost\"} // last\n  }\n}\n",
        ),
        (
            "cursor",
            CURSOR,
            "{\n  \"mcpServers\": {\n    // \"old\": {},\n    \"b\": {},\n  },\n}\n",
        ),
        (
            "claude",
            CLAUDE,
            "{\n  \"cut\": \"\\ud83d \\uDE00\\ud83d\\ude00 \\\\ud83d \u{f0000}\"\n}\n",
        ),
        ("opencode", ".config/opencode/opencode.json", "{\n  \"theme\": \"日本\",\n}\n"),
        (
            "codex",
            CODEX,
            "# mine\nmodel = 'x'  # why\n\n[mcp_servers.b]\n  command = \"b\"\n\n[projects.\"/a b\"]\n# trust_level = \"trusted\"\n",
        ),
        ("codex", CODEX, "mcp_servers.b.command = 'b'\n"),
    ];
    let savings: [fn(&str) -> String; 5] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace("  ", "\t"),
        |text| format!("\n{text}\n\n"),
    ];
    for (client, file, sample) in samples {
        for saved in savings.map(|save| save(sample)) {
            let user = User::new();
            user.write(file, &saved);
            user.setup(&[client, "--unguarded"]);
            let edited = user.read(file);
            assert!(edited.contains("--client"), "{edited}");
            if saved.contains('\r') {
                assert_eq!(edited.matches('\n').count(), edited.matches("\r\n").count());
            }
            assert!(user.setup(&[client, "--unguarded"]).contains("already registered"));
            user.setup(&[client, "--remove"]);
            assert_eq!(user.read(file), saved);
        }
    }
}

#[test]
fn empty_minified_and_inline_files_take_an_entry() {
    for (client, file, text) in [
        ("gemini", GEMINI, ""),
        ("gemini", GEMINI, "// kept"),
        ("gemini", GEMINI, r#"{"kept":1,"mcpServers":null}"#),
        ("gemini", GEMINI, r#"{"mcpServers":{"kept":{}},"mcpServers":{"b":{}}}"#),
        ("codex", CODEX, "# kept"),
        ("codex", CODEX, "mcp_servers = { kept = { command = 'b' } }"),
        ("codex", CODEX, "[mcp_servers]\njobwarden = { command = 'old' }\nkept.command = 'b'"),
        ("codex", CODEX, "kept = 1\nmcp_servers.jobwarden.command = 'old'"),
        ("codex", CODEX, "kept = 1\n[mcp_servers.jobwarden.env]\nA = 'b'"),
    ] {
        let user = User::new();
        user.write(file, text);
        user.setup(&[client]);
        assert!(user.setup(&[client]).contains("already registered"), "{text}");
        user.setup(&[client, "--remove"]);
        let left = user.read(file);
        assert!(!left.contains("jobwarden") && left.contains("kept") == text.contains("kept"));
    }
}

#[test]
fn a_file_that_the_client_could_not_read_is_untouched_and_the_place_is_named() {
    let cases: [(&str, &str, &[u8], &str); 10] = [
        ("claude", CLAUDE, b"{\n  // no\n}", "line 2 column 3"),
        ("gemini", GEMINI, b"{\n  \"a\": 1,\n}", "line 2"),
        ("cursor", CURSOR, b"{\n  \"a\": 1\n  \"b\": 2\n}", "line 2"),
        ("cursor", CURSOR, "{\n “a”: 1}".as_bytes(), "line 2 column 2"),
        ("cursor", CURSOR, b"\xff\xfe{\0}\0", "line 1 is not UTF-8"),
        ("cursor", CURSOR, b"{\"mcpServers\": []}", "mcpServers is not an object"),
        ("opencode", OPENCODE, b"[]", "top level is not an object"),
        ("codex", CODEX, b"a = 1\nb = \"open\n", "line 2 column 10"),
        ("codex", CODEX, b"a = 1\n# caf\xe9\n", "line 2 is not UTF-8"),
        ("codex", CODEX, b"[[mcp_servers]]\n", "mcp_servers is not a table"),
    ];
    for (client, file, bytes, place) in cases {
        let user = User::new();
        user.write(file, bytes);
        for args in [&[client][..], &[client, "--remove"]] {
            let ran = user.run(args);
            assert!(ran.code == 125 && ran.stderr.contains(file), "{ran:?}");
            assert!(ran.stderr.contains(place), "{place}: {ran:?}");
        }
        assert_eq!(fs::read(user.path(file)).unwrap(), bytes);
        assert!(!user.path(MOD).exists() && !user.path(PLUGINS).exists());
    }
}

#[test]
fn the_users_own_fields_stay_in_the_entry() {
    let user = User::new();
    user.write(
        CODEX,
        "[mcp_servers.jobwarden]\n# above\ncommand = 'jobwarden' # beside\nenv_vars = ['MINE']\n\
         enabled = false\n\n[mcp_servers.jobwarden.env]\nTOKEN = 'hidden'\n",
    );
    assert!(!user.setup(&["codex", "--print"]).contains("hidden"));
    assert!(user.setup(&["codex"]).contains("is disabled"));
    let text = user.read(CODEX);
    for kept in ["# above\ncommand", "\" # beside", "[\"MINE\", \"SSH_AUTH_SOCK\"", "'hidden'"] {
        assert!(text.contains(kept), "{kept}: {text}");
    }

    user.write(GEMINI, r#"{"mcpServers": {"jobwarden": {"trust": true, "env": {"A": "b"}}}}"#);
    user.setup(&["gemini"]);
    let entry = user.entry(GEMINI);
    assert_eq!(entry["env"], json!({ "A": "b", "SSH_AUTH_SOCK": "$SSH_AUTH_SOCK" }));
    assert_eq!(entry["trust"], true);

    user.write(CURSOR, r#"{"mcpServers": {"jobwarden": {"url": "http://localhost"}}}"#);
    assert!(user.run(&["cursor"]).stderr.contains("a server at a URL"));
}

#[test]
fn settings_are_passed_on_and_a_dropped_protection_is_pointed_out() {
    let user = User::new();
    let args = ["--keep", "2d", "setup", "cursor", "--confine", ".", "--confine", "/var/tmp"];
    let mut command = user.command(&args);
    command.args(["--wrap", "env 'A=b c'"]).env("XDG_STATE_HOME", user.path("state"));
    assert_eq!(Ran::of(command.env("JOBWARDEN_MAX_JOBS", "5")).code, 0);
    let args: Vec<String> = serde_json::from_value(user.entry(CURSOR)["args"].take()).unwrap();
    for pair in [
        ["--keep", "2d"],
        ["--max-jobs", "5"],
        ["--confine", "${workspaceFolder}/."],
        ["--confine", "/var/tmp"],
        ["--wrap", "env 'A=b c'"],
        ["--home", user.path("state/jobwarden").to_str().unwrap()],
        ["--cwd", "${workspaceFolder}"],
    ] {
        assert!(args.windows(2).any(|found| found == pair), "{pair:?}: {args:?}");
    }
    let said = user.setup(&["cursor", "--confine", "."]);
    assert!(said.contains("there (on)") && said.contains("choice (WAS ON"), "{said}");

    user.setup(&["codex", "--on-end", "mine"]);
    assert_eq!(user.read(CODEX).matches("--on-end").count(), 1);
    Ran::of(user.command(&["setup", "cursor"]).env("JOBWARDEN_LOGIN", "false"));
    assert!(!user.read(CURSOR).contains("--login") && !user.read(CURSOR).contains("redact"));
    Ran::of(user.command(&["setup", "cursor"]).env("JOBWARDEN_REDACT", "false"));
    assert!(user.read(CURSOR).contains("--no-redact"));
}

#[test]
fn links_and_modes_are_kept_and_a_read_only_file_is_refused() {
    let user = User::new();
    user.write("dotfiles/mcp.json", "{}");
    user.chmod("dotfiles/mcp.json", 0o640);
    for (target, link) in [("../dotfiles/mcp.json", CURSOR), (PROGRAM, "bin/jobwarden")] {
        fs::create_dir(user.path(link).parent().unwrap()).unwrap();
        symlink(target, user.path(link)).unwrap();
    }
    user.setup(&["cursor"]);
    assert_eq!(user.entry("dotfiles/mcp.json")["command"], json!(user.path("bin/jobwarden")));
    assert_eq!(fs::metadata(user.path(CURSOR)).unwrap().permissions().mode() & 0o777, 0o640);

    user.chmod(CURSOR, 0o444);
    assert!(user.run(&["cursor", "--remove"]).stderr.contains("read-only"));
    assert!(user.entry(CURSOR).is_object());
    assert_eq!(fs::read_dir(user.path("dotfiles")).unwrap().count(), 1);
}

#[test]
fn a_clients_variable_moves_its_file() {
    let user = User::new();
    for (client, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "moved/skills/jobwarden/hooks/server.js"),
        ("codex", "CODEX_HOME", "moved/config.toml"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "moved/opencode/plugins/jobwarden/server.js"),
    ] {
        Ran::of(user.command(&["setup", client]).env(variable, user.path("moved")));
        assert!(user.read(file).contains("--client"));
    }
}

#[test]
fn an_entry_that_claude_refuses_to_replace_is_put_back() {
    let user = User::new();
    user.setup(&["claude", "--unguarded"]);
    let before = user.entry(CLAUDE);
    let script = "[ $2 = remove ] && echo {} >~/.claude.json && exit\n\
                  echo blocked by policy >&2; exit 1";
    user.install("claude", script);
    let ran = user.run(&["claude", "--unguarded", "--keep", "1d"]);
    assert!(ran.code == 125 && ran.stderr.contains("blocked by policy"), "{ran:?}");
    assert_eq!(user.entry(CLAUDE), before);
}

#[test]
fn doctor_names_what_is_wrong_with_a_registration() {
    let user = User::new();
    for (command, args, fault) in [
        ("/gone/jobwarden", json!(["mcp"]), "/gone/jobwarden is not there"),
        ("/bin/sh", json!(["mcp"]), "not this one"),
        (PROGRAM, json!(["mcp", "--logon"]), "'--logon'"),
        (PROGRAM, json!(["ls"]), "is not `jobwarden mcp`"),
        (PROGRAM, json!(["mcp"]), "settings that suit Cursor are missing"),
        (PROGRAM, json!(["mcp", "--host=a", "--via=b"]), "give one"),
    ] {
        let servers =
            json!({ "mcpServers": { "jobwarden": { "command": command, "args": args } } });
        user.write(CURSOR, servers.to_string());
        let found = user.doctor("cursor", &[]);
        assert!(found.starts_with("warn") && found.contains(fault), "{found}");
    }
    user.setup(&["cursor"]);
    assert!(user.doctor("cursor", &["--home", "elsewhere"]).contains("`ls` does not look"));
    user.write(CURSOR, "{");
    assert!(user.doctor("cursor", &[]).contains("line 1"));
}

#[test]
fn an_entry_for_the_folder_that_hides_the_users_is_pointed_out() {
    let user = User::new();
    let servers = json!({ "mcpServers": { "jobwarden": { "command": "jobwarden" } } });
    let folder = user.path("project").display().to_string();
    user.write(CLAUDE, json!({ "projects": { folder: servers } }).to_string());
    user.write("project/.gemini/settings.json", servers.to_string());
    for client in ["claude", "gemini"] {
        assert!(user.setup(&[client]).contains("overrides yours"));
        assert!(user.doctor(client, &[]).contains("overrides yours"));
    }
    let at_home = Ran::of(user.command(&["setup", "gemini"]).current_dir(user.path("")));
    assert!(!at_home.stdout.contains("overrides yours"));
}

#[test]
fn a_codex_entry_that_is_unguarded_in_any_way_is_called_so_and_loses_its_approval() {
    for (from, to, flags) in [
        ("args =", "env = { JOBWARDEN_UNGUARDED = '1' }\nargs =", &[][..]),
        ("env_vars = [", "env_vars = ['JOBWARDEN_UNGUARDED', ", &[]),
        ("\"--login\"", "'--unguarded'", &["--unguarded"]),
    ] {
        let user = User::new();
        user.setup(&["codex"]);
        user.write(CODEX, user.read(CODEX).replace(from, to));
        let found = user.doctor("codex", &[]);
        assert!(found.starts_with("warn") && found.contains("without a question"), "{found}");
        let said = user.setup(&[&["codex"], flags].concat());
        assert!(said.contains("turns the guard off") && said.contains("no longer"), "{said}");
        assert_eq!(said.contains("JOBWARDEN_UNGUARDED"), flags.is_empty(), "{said}");
        assert!(!user.read(CODEX).contains("approve"));
        let found = user.doctor("codex", &[]);
        assert!(found.starts_with("ok") && found.contains("(not guarded)"), "{found}");
    }
}

#[test]
fn doctor_reads_an_entrys_variables_as_the_server_would() {
    let user = User::new();
    user.setup(&["gemini", "--keep", "1d"]);
    let mut entry = user.entry(GEMINI);
    for (name, value, words) in [
        ("JOBWARDEN_UNGUARDED", "Off", "(guarded)"),
        ("JOBWARDEN_UNGUARDED", "$MAYBE", "(not guarded)"),
        ("JOBWARDEN_CONFINE", "/usr:/var", "(guarded, --confine)"),
        ("JOBWARDEN_MAX_JOBS", "many", "invalid value 'many'"),
        ("JOBWARDEN_TOOLS", "none", "invalid value 'none'"),
        ("JOBWARDEN_KEEP", "overridden", "(guarded)"),
        ("JOBWARDEN_HOME", "/elsewhere", "does not look: look at JOBWARDEN_HOME"),
    ] {
        entry["env"] = json!({ name: value, "SSH_AUTH_SOCK": "" });
        user.write(GEMINI, json!({ "mcpServers": { "jobwarden": entry } }).to_string());
        let found = user.doctor("gemini", &[]);
        // Only Linux can confine a job.
        let is_judged = cfg!(target_os = "linux") || name != "JOBWARDEN_CONFINE";
        assert_eq!(found.contains(words), is_judged, "{name}: {found}");
    }
    user.setup(&["gemini", "--remove"]);
    user.setup(&["gemini"]);
    let inherited = Ran::of(user.command(&["doctor"]).env("JOBWARDEN_UNGUARDED", "1")).stdout;
    assert!(inherited.contains("JOBWARDEN_UNGUARDED is set here"), "{inherited}");
}

#[test]
fn each_protection_of_a_replaced_entry_is_pointed_out_whether_a_flag_or_a_variable_set_it() {
    for (args, env, flags, lost) in [
        (json!([]), json!({ "JOBWARDEN_CONFINE": "/private" }), &[][..], "--confine DIR"),
        (json!([]), json!({ "JOBWARDEN_WRAP": "private" }), &[], "--wrap PREFIX"),
        (json!([]), json!({ "JOBWARDEN_VIA": "private" }), &[], "--via PREFIX"),
        (json!([]), json!({ "JOBWARDEN_REDACT": "yes" }), &[], "--redact"),
        (json!(["--env-policy", "scrub"]), json!({}), &[], "--env-policy scrub"),
        (json!(["--env-policy=clean"]), json!({}), &["--env-policy=scrub"], "--env-policy clean"),
        (json!(["--env-policy=scrub"]), json!({}), &["--env-policy=clean"], ""),
        (json!(["--env-policy=inherit"]), json!({ "JOBWARDEN_ENV_POLICY": "scrub" }), &[], ""),
    ] {
        let user = User::new();
        let entry = json!({ "command": [PROGRAM, "mcp"], "args": args, "env": env });
        user.write(CLAUDE, json!({ "mcpServers": { "jobwarden": entry } }).to_string());
        let said = user.setup(&[&["claude"], flags].concat());
        let warnings: String = said.lines().filter(|line| line.contains("WAS ON")).collect();
        assert!(warnings.contains(lost) && warnings.is_empty() == lost.is_empty(), "{said}");
        assert!(!said.contains("private") && !said.contains("profile"), "{said}");
    }
    let user = User::new();
    let entry = json!({ "command": PROGRAM, "args": ["mcp", "--tools", "shells"] });
    user.write(CLAUDE, json!({ "mcpServers": { "jobwarden": entry } }).to_string());
    assert!(user.setup(&["claude"]).contains("JOBWARDEN_TOOLS=shells"));
    // An entry that stays keeps its variables.
    user.write(CODEX, "[mcp_servers.jobwarden]\nenv.JOBWARDEN_ENV_POLICY = 'scrub'");
    assert!(user.setup(&["codex"]).contains("from jobs (on)"));
}

#[test]
fn a_setup_that_fails_leaves_the_old_registration_as_it_was() {
    let confined =
        json!({ "jobwarden": { "command": PROGRAM, "args": ["mcp", "--confine", "."] } });
    for (client, file, key, folder, server) in [
        ("claude", CLAUDE, "mcpServers", MOD, "hooks/server.js"),
        ("opencode", OPENCODE, "mcp", PLUGINS, "jobwarden/server.js"),
    ] {
        let (user, old) = (User::new(), json!({ key: confined }).to_string());
        let server = format!("{folder}/{server}");
        let rpc = server.replace("server.js", "rpc.js");
        user.write(file, &old);
        user.chmod(file, 0o444);
        assert!(user.run(&[client]).stderr.contains("read-only"));
        assert!(!user.path(folder).exists());

        user.chmod(file, 0o644);
        user.write(&rpc, "// of another release");
        user.chmod(&rpc, 0o444);
        assert!(user.run(&[client]).stderr.contains("read-only"));
        assert!(user.read(file) == old && !user.path(&server).exists());

        user.chmod(&rpc, 0o644);
        user.setup(&[client, "--confine", "."]);
        user.write(&rpc, "// of another release");
        for (read_only, flags) in [(rpc.as_str(), &[][..]), (file, &["--unguarded"])] {
            user.chmod(read_only, 0o444);
            assert!(user.run(&[&[client], flags].concat()).stderr.contains("read-only"));
            assert!(user.read(&server).contains("--confine"));
        }
    }
    let user = User::new();
    user.write(CLAUDE, json!({ "mcpServers": confined }).to_string());
    user.install("claude", "exit 0");
    assert!(user.run(&["claude"]).stderr.contains("did not remove"));
    assert!(!user.path(MOD).exists());
}

#[test]
fn an_entry_that_the_user_disabled_is_not_silently_enabled() {
    let user = User::new();
    let old = r#"{"mcp": {"jobwarden": {"command": ["jobwarden", "mcp"], "enabled": false}}}"#;
    user.write(OPENCODE, old);
    let ran = user.run(&["opencode"]);
    assert!(ran.code == 125 && ran.stderr.contains("is disabled"), "{ran:?}");
    assert!(user.read(OPENCODE) == old && !user.path(PLUGINS).exists());

    let projects = json!({ "/work": { "disabledMcpServers": ["jobwarden"] }, "/play": {} });
    let old = json!({ "mcpServers": { "jobwarden": {} }, "projects": projects });
    user.write(CLAUDE, old.to_string());
    let said = user.setup(&["claude"]);
    assert!(said.contains("disabled in /work,") && !said.contains("/play"), "{said}");
}

#[test]
fn setup_and_doctor_say_when_no_job_could_start() {
    let user = User::new();
    user.install("present", "");
    for (flag, value, missing) in [
        ("--confine", "/gone", "/gone"),
        ("--confine", "~/gone", "gone"),
        ("--confine", "gone", "project/gone"),
        ("--wrap", "gone --quiet", "gone"),
        ("--shell", "/gone/sh", "/gone/sh"),
        ("--via", "gone exec", "gone"),
    ] {
        for client in ["claude", "cursor"] {
            let words = format!("{missing}, which {flag} needs, is not there");
            let (said, found) = (user.setup(&[client, flag, value]), user.doctor(client, &[]));
            assert!(said.contains(&words), "{said}");
            assert!(found.starts_with("warn") && found.contains(&words), "{found}");
        }
    }
    for flags in [["--wrap=present -x", "--shell=../bin/present"], ["--via=present", "--wrap=far"]]
    {
        user.setup(&[&["cursor"], &flags[..]].concat());
        assert!(user.doctor("cursor", &[]).starts_with("ok"), "{flags:?}");
    }

    user.write(GEMINI, r#"{"tools": {"sandbox": true}}"#);
    assert!(user.setup(&["gemini"]).contains("tools.sandbox in"));
    let found = user.doctor("gemini", &[]);
    assert!(found.starts_with("warn") && found.contains("tools.sandbox in"), "{found}");
    user.setup(&["gemini", "--unguarded"]);
    assert!(user.doctor("gemini", &[]).starts_with("ok"));
}
