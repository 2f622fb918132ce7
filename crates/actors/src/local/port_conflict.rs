//! Names whoever listens on the port that a job wanted: a job of any session of the home, or else
//! a process.

use std::sync::Arc;

use jobwarden_core::address_in_use::{ports_in_command, ports_in_complaint};
use jobwarden_core::text::{self, inert};
use jobwarden_core::{JobInfo, Process, Result};
use jobwarden_process::{HostId, Listener};
use jobwarden_store::{Record, SessionStore};

use super::Local;
use super::find::Target;
use crate::disk;
use crate::engine::Engine;
use crate::job::{Run, Snapshot, usual_shell_kind};
use crate::on_log::on_log;
use crate::supervisor::fingerprint;

/// How much of the end of a job's output is searched. A Java stack trace is long.
const LAST_LINES: usize = 200;
const LAST_BYTES: usize = 16 << 10;

const WAY_OUT: &str = "pass port to get a free one in $PORT";

/// A port on which something other than the job listens.
pub(super) struct Conflict {
    pub note: String,
    /// The holder is a job, and so no daemon that listens on behalf of this one.
    pub is_with_job: bool,
}

impl Local {
    /// The conflict on the first of these ports that has one.
    pub(super) async fn port_conflict(
        &self,
        target: &Target,
        mut ports: Vec<u16>,
    ) -> Option<Conflict> {
        let engine = self.engine.clone();
        let look = move || {
            let is_taken = engine.platform.taken_ports();
            ports.retain(|port| is_taken(*port));
            (!ports.is_empty()).then(|| (ports, live_jobs(&engine)))
        };
        let (ports, mut jobs) = disk::read(look).await.ok()??;
        // A job that another job has started is the newer, and the one to name.
        jobs.sort_by_key(|job| std::cmp::Reverse(job.info.id));
        let traced: Vec<_> =
            jobs.iter().filter_map(|job| Some((&job.info, fingerprint(job)?))).collect();
        let is_other_run = |job: &JobInfo| {
            let is_alike = |run: &Arc<Run>| {
                run.name() == job.name.as_deref() && run.recipe.directory == job.cwd
            };
            job.session == self.name && target.run.as_ref().is_some_and(is_alike)
        };
        // A restart has its port only since the run that failed has ended.
        let is_later_run =
            |job: &JobInfo| job.id > target.id && job.restarts > 0 && is_other_run(job);
        for port in ports {
            let fingerprints = traced.iter().map(|(_, fingerprint)| *fingerprint).collect();
            let Listener { process, job } = self.engine.platform.listener(port, fingerprints).await;
            // The processes of a job in a sandbox, or on Windows, cannot be told from outside.
            let was_given = |job: &&JobInfo| job.port == Some(port) && job.ready;
            let holder = job.map(|at| traced[at].0);
            let holder = holder.or_else(|| jobs.iter().map(|job| &job.info).find(was_given));
            let note = match (holder, process) {
                (Some(job), _) if job.id == target.id || is_later_run(job) => continue,
                (Some(job), _) if job.id < target.id && job.name.is_some() && is_other_run(job) => {
                    format!(
                        "its earlier run {} still runs as it was, and holds port {port}",
                        job.id
                    )
                }
                (Some(job), _) => format!("port {port} is held by {}: {WAY_OUT}", describe(job)),
                (None, Some(Process { pid, mut command, .. })) => {
                    target.run.iter().for_each(|run| run.recipe.secrets.mask_cut(&mut command));
                    stranger(port, &format!("pid {pid} ({})", inert(&command)))
                }
                (None, None) => stranger(port, "one that is hidden, such as another user's"),
            };
            return Some(Conflict { note, is_with_job: holder.is_some() });
        }
        None
    }

    /// A note, if the end of the job's output says that its address is in use.
    pub(super) async fn address_in_use(
        &self,
        target: &Target,
        job @ Snapshot { view, info, .. }: &Snapshot,
    ) -> Result<Option<String>> {
        if job.has_own_network() {
            return Ok(None);
        }
        let last = on_log(view, 0, |view, _| text::tail(view, LAST_LINES, LAST_BYTES)).await?;
        let Some(mut ports) = ports_in_complaint(&last.output) else { return Ok(None) };
        if let Some(run) = &target.run {
            let env = run.recipe.invocation(usual_shell_kind(), None, &Default::default()).env;
            let told = env.iter().filter(|(name, _)| name == "PORT");
            ports.extend(told.filter_map(|(_, port)| port.to_str()?.parse::<u16>().ok()));
            ports.extend(run.recipe.spec.ready.until_port);
        }
        ports.extend(info.port);
        if let Some(conflict) = self.port_conflict(target, ports).await {
            return Ok(Some(conflict.note));
        }
        // A command also names the ports of the servers that it connects to.
        if let Some(guess) = self.port_conflict(target, ports_in_command(&info.command)).await {
            return Ok(Some(format!(
                "it may have wanted a port in its command, and {}",
                guess.note
            )));
        }
        if !info.status.has_ended() || info.port.is_some() {
            return Ok(None);
        }
        // The port is somewhere in its code, so the same server in another worktree is the suspect.
        let engine = self.engine.clone();
        let jobs = disk::read(move || live_jobs(&engine)).await.unwrap_or_default();
        let twin = jobs.iter().map(|job| &job.info);
        let twin = twin
            .filter(|job| job.id < info.id && job.command == info.command)
            .min_by_key(|job| job.id);
        Ok(twin.map(|job| {
            format!(
                "its address may be held by {}, which runs the same command: {WAY_OUT}",
                describe(job)
            )
        }))
    }
}

fn stranger(port: u16, who: &str) -> String {
    format!("something else listens on port {port}, not a process of this job: {who}")
}

fn describe(job: &JobInfo) -> String {
    let name = job.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    inert(&format!("{}{name} of the session {}, in {}", job.id, job.session, job.cwd.display()))
}

/// The jobs that have processes, of every host of the home that lives on this machine. This blocks.
fn live_jobs(engine: &Engine) -> Vec<Record> {
    let (store, mut jobs) = (&engine.store, Vec::new());
    let claims = store.claims().unwrap_or_default();
    for claim in claims.iter().filter(|claim| engine.lives_nearby(HostId(claim.host))) {
        let slots = SessionStore::look_into(store, &claim.session).map(|index| index.live());
        let records = slots.into_iter().flatten().map(|slot| Record::load(&store.files(slot.id)));
        jobs.extend(
            records.flatten().flatten().filter(|it| it.trace.is_some() && it.info.pid.is_some()),
        );
    }
    jobs
}
