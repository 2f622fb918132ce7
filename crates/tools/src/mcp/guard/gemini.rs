//! The guard of Gemini CLI, which cannot judge a script for a server or lend its sandbox. So jobs
//! run only while nothing in its files limits its own shell tool.

use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use jobwarden_core::text::Pattern;
use serde_json::Value;

/// Gemini CLI's names for its shell tool.
const SHELL: [&str; 2] = ["run_shell_command", "ShellTool"];

const SYSTEM_FOLDER: &str = if cfg!(windows) {
    r"C:\ProgramData\gemini-cli"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else {
    "/etc/gemini-cli"
};

/// Fails with what limits the shell of a Gemini CLI with this directory and these variables, as its
/// files are now. It starts a server in its project, with its variables.
pub fn check() -> Result<(), String> {
    Places::of_this_process()?.check()
}

pub(super) async fn judge() -> Result<(), String> {
    let read = tokio::task::spawn_blocking(check).await;
    read.unwrap_or_else(|error| Err(error.to_string())).map_err(|cause| {
        format!(
            "nothing ran, as Gemini CLI cannot apply the limits of its own shell to a job: {cause}. \
             Use run_shell_command. The user can give those limits up with \
             `jobwarden setup gemini --unguarded`"
        )
    })
}

/// Where Gemini CLI reads its settings and policies.
struct Places {
    home: PathBuf,
    project: PathBuf,
    system: PathBuf,
    /// Files of settings that variables name.
    named_settings: Vec<PathBuf>,
}

impl Places {
    fn of_this_process() -> Result<Self, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if variable("GEMINI_SANDBOX").is_some_and(|value| value != "0" && value != "false") {
            return Err("GEMINI_SANDBOX turns its sandbox on".into());
        }
        let home = variable("GEMINI_CLI_HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let named = ["GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"];
        let mut named_settings: Vec<PathBuf> =
            named.into_iter().filter_map(variable).map(PathBuf::from).collect();
        // Unless a variable names them, the system's defaults are beside its settings.
        named_settings
            .extend(named_settings.first().map(|it| it.with_file_name("system-defaults.json")));
        Ok(Self {
            home: home.ok_or("the user's home is not known")?,
            project: std::env::current_dir()
                .map_err(|error| format!("the project's folder is not known ({error})"))?,
            system: SYSTEM_FOLDER.into(),
            named_settings,
        })
    }

    /// A limit in any file counts, even if another file overrides it.
    fn check(&self) -> Result<(), String> {
        let folders =
            [self.home.join(".gemini"), self.project.join(".gemini"), self.system.clone()];
        let mut settings = self.named_settings.clone();
        settings.push(self.system.join("system-defaults.json"));
        let mut policies = Vec::new();
        for folder in folders {
            settings.push(folder.join("settings.json"));
            policies.push(folder.join("policies"));
            for extension in entries(&folder.join("extensions"))? {
                settings.push(extension.join("gemini-extension.json"));
                policies.push(extension.join("policies"));
            }
        }
        for path in settings {
            let content = read(&path, parse_json)?;
            if let Some(setting) = limiting_setting(&content) {
                return Err(format!("{setting} in {} limits that shell", path.display()));
            }
            for named in
                ["policyPaths", "adminPolicyPaths"].iter().flat_map(|it| names(&content[it]))
            {
                policies.push(self.resolve(named)?);
            }
        }
        policies.iter().try_for_each(|place| check_policies(place))
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        if path.contains('$') {
            return Err(format!("the policies in {path} cannot be found, since it has a variable"));
        }
        Ok(match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.project.join(path),
        })
    }
}

/// The name of a setting that denies, asks about or sandboxes some command of the shell.
fn limiting_setting(settings: &Value) -> Option<&'static str> {
    let tools = &settings["tools"];
    let is_on = |value: &Value| !value.is_null() && *value != false && value["enabled"] != false;
    let has_shell = |list: &Value| names(list).any(covers_shell);
    // To allow `run_shell_command(git)` is to deny every other command.
    let narrows = |list: &Value| names(list).any(|name| covers_shell(name) && name.contains('('));
    let lacks_shell = |list: &Value| !list.is_null() && !names(list).any(|it| SHELL.contains(&it));
    let mut hooks = settings["hooks"]["BeforeTool"].as_array().into_iter().flatten();
    let is_for_shell = |hook: &Value| names(&hook["matcher"]).any(picks_shell);
    let limits = [
        ("security.toolSandboxing", is_on(&settings["security"]["toolSandboxing"])),
        ("tools.sandbox", is_on(&tools["sandbox"])),
        ("tools.exclude", has_shell(&tools["exclude"])),
        ("excludeTools", has_shell(&settings["excludeTools"])),
        ("tools.confirmationRequired", has_shell(&tools["confirmationRequired"])),
        ("tools.allowed", narrows(&tools["allowed"])),
        ("tools.core", lacks_shell(&tools["core"])),
        ("hooks.BeforeTool", hooks.any(is_for_shell)),
    ];
    limits.into_iter().find_map(|(name, is_limit)| is_limit.then_some(name))
}

/// `place` is a file of policies, or a folder of them.
fn check_policies(place: &Path) -> Result<(), String> {
    let files = entries(place)?.into_iter().chain([place.to_owned()]);
    for path in
        files.filter(|path| path.extension().is_some_and(|it| it == "toml") && !path.is_dir())
    {
        let policy = read(&path, parse_toml)?;
        let lists = ["rule", "safety_checker"].map(|name| policy[name].as_array());
        let limits_shell = |rule: &Value| {
            let tools = &rule["toolName"];
            let is_for_shell = tools.is_null() || names(tools).any(covers_shell);
            is_for_shell && rule["mcpName"].is_null() && rule["decision"] != "allow"
        };
        if lists.into_iter().flatten().flatten().any(limits_shell) {
            return Err(format!("a rule in {} denies or asks about that shell", path.display()));
        }
    }
    Ok(())
}

/// Whether a name such as `run_shell_command(rm)` stands for some commands of the shell.
fn covers_shell(name: &str) -> bool {
    let tool = name.split('(').next().unwrap_or(name).trim();
    tool == "*" || SHELL.contains(&tool)
}

/// Whether a hook's matcher, a regular expression, names the shell or singles it out. A hook for all
/// tools sees jobwarden's too. One that only JavaScript can read counts, to be safe.
fn picks_shell(matcher: &str) -> bool {
    match matcher.trim() {
        "" | "*" => false,
        matcher if matcher.contains("shell") => true,
        matcher => Pattern::new(matcher)
            .map_or(true, |it| it.is_match(SHELL[0]) && !it.is_match("mcp_jobwarden_job_start")),
    }
}

/// The strings of a value that is one string or a list of them.
fn names(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    match fs::read_dir(folder).and_then(|list| list.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        listed => listed.map_err(|error| format!("{} cannot be read ({error})", folder.display())),
    }
}

/// A file that is not there is null.
fn read(path: &Path, parse: fn(&str) -> Result<Value, String>) -> Result<Value, String> {
    let content = match fs::read_to_string(path) {
        Ok(text) => parse(text.trim_start_matches('\u{feff}')),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Value::Null),
        Err(error) => Err(error.to_string()),
    };
    content.map_err(|cause| format!("{} cannot be read ({cause})", path.display()))
}

fn parse_json(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())
}

fn parse_toml(text: &str) -> Result<Value, String> {
    toml_edit::de::from_str(text).map_err(|error| error.message().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: &str = "home/.gemini/settings.json";
    const DENY: &str = "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'";

    fn check(files: &[(&str, &str)]) -> Result<(), String> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let [home, project, system] = ["home", "project", "system"].map(|it| root.path().join(it));
        Places { home, project, system, named_settings: Vec::new() }.check()
    }

    #[test]
    fn what_only_allows_the_shell_or_limits_another_tool_is_no_obstacle() {
        let settings = r#"// mine
            {"security": {"toolSandboxing": false},
             "hooks": {"BeforeTool": [{"matcher": "*"}, {"matcher": ".*"}, {"matcher": "write_.*"}]},
             "tools": {"exclude": ["web_fetch"], "allowed": ["run_shell_command"], "core": ["ShellTool"]}}"#;
        let policy = "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'allow'\n\
                      [[rule]]\ntoolName = ['write_file']\ndecision = 'deny'\n\
                      [[rule]]\ntoolName = '*'\nmcpName = 'other'\ndecision = 'deny'";
        assert_eq!(check(&[]), Ok(()));
        assert_eq!(check(&[(USER, settings), ("home/.gemini/policies/a.toml", policy)]), Ok(()));
    }

    #[test]
    fn a_limit_on_the_shell_or_a_damaged_file_refuses_and_is_named() {
        for (file, text) in [
            ("home/.gemini/policies/a.toml", DENY),
            ("home/.gemini/extensions/e/policies/a.toml", DENY),
            ("project/.gemini/policies/a.toml", "[[rule]]\ntoolName = '*'\ndecision = 'ask_user'"),
            ("system/policies/a.toml", "[[safety_checker]]\ntoolName = ['a', 'ShellTool']"),
            ("system/policies/a.toml", "[[rule"),
            (USER, "{"),
            (USER, r#"{"security": {"toolSandboxing": true}}"#),
            (USER, r#"{"tools": {"sandbox": "docker"}}"#),
            (USER, r#"{"tools": {"allowed": ["run_shell_command(git)"]}}"#),
            (USER, r#"{"tools": {"confirmationRequired": ["run_shell_command"]}}"#),
            (USER, r#"{"hooks": {"BeforeTool": [{"matcher": "run_shell_.*"}]}}"#),
            (USER, r#"{"hooks": {"BeforeTool": [{"matcher": "write_file|run_.*"}]}}"#),
            (USER, r#"{"hooks": {"BeforeTool": [{"matcher": "^(?!mcp_)"}]}}"#),
            (USER, r#"{"hooks": {"BeforeTool": [{"matcher": "run_shell_command|mcp_.*"}]}}"#),
            (
                "project/.gemini/settings.json",
                r#"{"tools": {"exclude": ["run_shell_command(rm)"]}}"#,
            ),
            ("system/settings.json", r#"{"tools": {"core": ["run_shell_command(ls)"]}}"#),
        ] {
            let refusal = check(&[(file, text)]).expect_err(text);
            assert!(refusal.replace('\\', "/").contains(file), "{refusal}");
        }
        let moved = [(USER, r#"{"policyPaths": ["~/mine.toml"]}"#), ("home/mine.toml", DENY)];
        assert!(check(&moved).unwrap_err().contains("mine.toml"));
    }
}
