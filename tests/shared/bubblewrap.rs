//! Real sandboxes, made with bubblewrap.

use std::path::Path;
use std::sync::Arc;

use jobwarden::CommandSandbox;

/// The command for a worker that can write anywhere but in `home`, with more of bubblewrap's flags.
pub fn worker_command(home: &Path, flags: &[&str]) -> Vec<String> {
    let home = home.to_str().unwrap();
    let words = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", home, home];
    let worker = ["--", env!("CARGO_BIN_EXE_jobwarden"), "worker"];
    [&words[..], flags, &worker].concat().into_iter().map(String::from).collect()
}

/// The sandbox of that command. Its flags are its key.
pub fn sandbox(home: &Path, flags: &[&str]) -> Arc<CommandSandbox> {
    Arc::new(CommandSandbox::new(flags.join(" "), worker_command(home, flags), std::env::vars_os()))
}
