//! Has PowerShell start from a state, and save the one that it ends with.

use std::ffi::OsString;

use super::script::STATE;
use super::{Prepared, Reporting, ShellKind, ShellState, parts};

/// Where `save.ps1` writes.
const FILE: &str = "JOBWARDEN_STATE_FILE";

/// Makes `script` start from `state`, and write its last state to the file of `reporting`. The script
/// stays as it is, since `using` and `param` must come first: whatever starts PowerShell runs the
/// text of `JOBWARDEN_STATE_1` and those after it beforehand.
pub fn prepare(
    script: String,
    state: Option<&ShellState>,
    _own_env: &[(OsString, OsString)],
    _whole_env: &[(OsString, OsString)],
    reporting: Option<Reporting<'_>>,
) -> Prepared {
    let (mut env, mut first) = (Vec::new(), Vec::new());
    if let Some(Reporting { pipe, saves_state: true, .. }) = reporting {
        env.push((FILE.into(), pipe.as_os_str().as_encoded_bytes().to_vec()));
        first.extend(include_bytes!("save.ps1"));
    }
    // PowerShell's variables are apart from the environment, so the call's own hide none of them.
    if let Some(state) = state {
        first.extend(state.declarations(ShellKind::PowerShell, &[]));
    }
    env.extend(
        parts(&first).zip(1..).map(|(part, number)| (format!("{STATE}_{number}"), part.to_vec())),
    );
    Prepared { script, env }
}
