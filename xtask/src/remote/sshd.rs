//! OpenSSH's server on loopback, and the client's names for it.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{call, daemon, until};

/// Logins on port 2201 get `path`, and those on 2202 one without jobwarden.
pub fn start(state: &Path, path: &str) -> Result<()> {
    for (key, passphrase) in
        [("host", ""), ("box", ""), ("stranger", ""), ("locked", "open sesame")]
    {
        let mut keygen = Command::new("ssh-keygen");
        call(keygen.args(["-q", "-t", "ed25519", "-N", passphrase, "-f"]).arg(state.join(key)))?;
    }
    let public = |key: &str| fs::read_to_string(state.join(key).with_extension("pub"));
    fs::write(state.join("authorized_keys"), public("box")? + &public("locked")?)?;
    fs::write(state.join("known_hosts"), format!("jobwarden {}", public("host")?))?;
    fs::write(state.join("banner"), "Authorized use only\n")?;
    // A login script that prints puts its text in front of the protocol.
    fs::write(state.join(".bashrc"), "echo Welcome to the box\n")?;
    fs::create_dir("/run/sshd")?;

    let dir = state.display();
    let server = format!(
        "ListenAddress 127.0.0.1:2201
ListenAddress 127.0.0.1:2202
HostKey {dir}/host
AuthorizedKeysFile {dir}/authorized_keys
AuthenticationMethods publickey
PermitUserRC no
Banner {dir}/banner
PidFile none
Match LocalPort 2201
  SetEnv HOME={dir} \"PATH={path}\"
Match LocalPort 2202
  SetEnv HOME={dir} PATH=/nowhere
"
    );
    let hosts = [
        ("box", 2201, "box"),
        ("stranger", 2201, "stranger"),
        ("locked", 2201, "locked"),
        ("bare", 2202, "box"),
        ("down", 2203, "box"),
        ("tmux", 2201, "box"),
        ("behind", 2201, "box"),
    ];
    let hosts = hosts.map(|(name, port, key)| {
        format!("Host jobwarden-{name}\n  Port {port}\n  IdentityFile {dir}/{key}\n")
    });
    let client = format!(
        "{}Host jobwarden-tmux
  RemoteCommand echo this is not jobwarden
  RequestTTY force
Host jobwarden-behind
  ProxyJump jobwarden-box
  ControlMaster auto
  ControlPath {dir}/master
  ControlPersist yes
Host *
  HostName 127.0.0.1
  HostKeyAlias jobwarden
  UserKnownHostsFile {dir}/known_hosts
  IdentitiesOnly yes
  IdentityAgent none
",
        hosts.concat()
    );
    fs::write(state.join("sshd_config"), server)?;
    fs::write(state.join("ssh_config"), client)?;
    call(
        Command::new("mount")
            .arg("--bind")
            .arg(state.join("ssh_config"))
            .arg("/etc/ssh/ssh_config"),
    )?;

    let mut sshd = Command::new("/usr/sbin/sshd");
    daemon(sshd.args(["-D", "-e", "-f"]).arg(state.join("sshd_config")), state.join("sshd.log"))?;
    until("sshd", || TcpStream::connect("127.0.0.1:2201").is_ok())
}
