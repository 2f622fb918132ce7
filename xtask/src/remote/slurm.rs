//! A Slurm controller and two node daemons on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{daemon, until};

/// Gives the path of `slurm.conf`. There is no authentication, as the network is the chore's alone.
pub fn start(state: &Path) -> Result<PathBuf> {
    let (conf, dir) = (state.join("slurm.conf"), state.display());
    let host = fs::read_to_string("/proc/sys/kernel/hostname")?;
    let host = host.trim().split('.').next().unwrap_or_default();
    let settings = format!(
        "ClusterName=jobwarden
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation={dir}/controller
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdSpoolDir={dir}/%n
SlurmdPidFile={dir}/%n.pid
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=6821 CPUs=2
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=6822 CPUs=2
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"
    );
    fs::write(&conf, settings)?;
    let slurm = |program: &str| {
        let mut command = Command::new(program);
        command.env("SLURM_CONF", &conf);
        command
    };
    fs::create_dir(state.join("controller"))?;
    daemon(slurm("/usr/sbin/slurmctld").arg("-D"), state.join("slurmctld.log"))?;
    for node in ["n1", "n2"] {
        fs::create_dir(state.join(node))?;
        daemon(
            slurm("/usr/sbin/slurmd").args(["-D", "-N", node]),
            state.join(format!("{node}.log")),
        )?;
    }
    until("Slurm", || {
        let states = slurm("sinfo").args(["--noheader", "--Node", "--format=%T"]).output();
        states.is_ok_and(|states| states.stdout == b"idle\nidle\n")
    })?;
    Ok(conf)
}
