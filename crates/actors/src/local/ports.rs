//! Gives the jobs of a start their TCP ports, and tells each the ports of the jobs that it works with.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jobwarden_core::recipe::{Ports, Recipe};
use jobwarden_core::{JobRef, JobSpec, Result};
use jobwarden_store::PortLease;

use super::Local;
use crate::disk;
use crate::engine::Engine;
use crate::supervisor::{PortHolder, SessionMsg};

/// The first of these that the system does not use for outgoing connections is taken. Browsers
/// block no port above 10,080.
const RANGES: [Range<u16>; 2] = [20_000..30_000, 10_100..16_000];

/// What is needed to lease one job's port.
struct Wanted {
    directory: PathBuf,
    name: String,
    /// The live runs that it takes the place of.
    predecessors: Vec<PortHolder>,
}

impl Local {
    /// The recipes with their ports, and the lease of each job's own. All are leased before any job
    /// is entered, so that the jobs of a stack can be told of each other.
    pub(super) async fn assign_ports(
        &self,
        recipes: Vec<Recipe>,
    ) -> Result<(Vec<Recipe>, Vec<Option<Arc<PortLease>>>)> {
        let mut live = Vec::new();
        if recipes.iter().any(|it| it.spec.port || it.spec.stack.is_some()) {
            live = self.port.ask(|reply| SessionMsg::PortHolders { reply }).await.unwrap_or(live);
        }
        let mut leases = vec![None; recipes.len()];
        if recipes.iter().any(|it| it.spec.port) {
            let wanted: Vec<_> = recipes.iter().map(|it| Wanted::by(it, &live)).collect();
            let engine = self.engine.clone();
            leases = disk::read(move || lease_all(&engine, wanted)).await??;
        }
        let own = |at: usize| leases[at].as_ref().map(|lease| lease.port);
        let mut all = Vec::new();
        for (at, Recipe { spec, ports: last, .. }) in recipes.iter().enumerate() {
            // A restart keeps the port of a job of its stack that is down just now.
            let mut ports = if spec.stack.is_some() { last.clone() } else { Ports::default() };
            ports.own = own(at);
            let in_batch = |name: &str| {
                recipes.iter().position(|other| other.spec.name.as_deref() == Some(name))
            };
            if spec.stack.is_some() {
                // A job that is started alone joins the rest of its stack, and a batch is all of it.
                let running = live.iter().map(|it| (&it.recipe.spec, Some(it.lease.port)));
                let running =
                    running.filter(|(other, _)| recipes.len() == 1 && !replaces(spec, other));
                let starting = recipes.iter().enumerate().map(|(at, it)| (&it.spec, own(at)));
                for (other, port) in running.chain(starting) {
                    if let (Some(name), Some(port), true) =
                        (&other.name, port, other.stack == spec.stack)
                    {
                        ports.add(name, port)?;
                    }
                }
            }
            for job in &spec.after {
                let sibling = if let JobRef::Name(name) = job { in_batch(name) } else { None };
                let found = match sibling {
                    Some(sibling) => recipes[sibling].spec.name.clone().zip(own(sibling)),
                    None => self.name_and_port(spec, job).await,
                };
                found.map_or(Ok(()), |(name, port)| ports.add(&name, port))?;
            }
            all.push(ports);
        }
        let recipes = recipes.into_iter().zip(all).map(|(recipe, ports)| recipe.with_ports(ports));
        Ok((recipes.collect(), leases))
    }

    async fn name_and_port(&self, of: &JobSpec, job: &JobRef) -> Option<(String, u16)> {
        let target = self.find_from(of.stack.as_deref(), job).await.ok()?;
        match &target.run {
            Some(run) => run.recipe.spec.name.clone().zip(run.recipe.ports.own),
            None => target.ended().and_then(|job| job.name.clone().zip(job.port)),
        }
    }
}

fn replaces(new: &JobSpec, old: &JobSpec) -> bool {
    new.replace && new.name == old.name && new.stack == old.stack
}

impl Wanted {
    fn by(Recipe { spec, directory, .. }: &Recipe, live: &[PortHolder]) -> Option<Self> {
        let precedes = |old: &&PortHolder| {
            replaces(spec, &old.recipe.spec) && old.recipe.directory == *directory
        };
        spec.port.then(|| Self {
            directory: directory.clone(),
            name: spec.name.clone().unwrap_or_default(),
            predecessors: live.iter().filter(precedes).cloned().collect(),
        })
    }
}

/// This blocks.
fn lease_all(engine: &Engine, wanted: Vec<Option<Wanted>>) -> Result<Vec<Option<Arc<PortLease>>>> {
    let (is_taken, ephemeral) = (engine.platform.taken_ports(), engine.platform.ephemeral_ports());
    let is_apart =
        |range: &&Range<u16>| range.end <= *ephemeral.start() || range.start > *ephemeral.end();
    let range = RANGES.iter().find(is_apart).unwrap_or(&RANGES[0]).clone();
    let lease = |Wanted { directory, name, predecessors }| {
        // Whatever listens on the port of a run that has not started is a stranger.
        let is_usable = |old: &PortHolder| old.has_started || !is_taken(old.lease.port);
        match predecessors.into_iter().rfind(is_usable) {
            Some(old) => Ok(old.lease),
            None => {
                engine.store.lease_port(&directory, &name, range.clone(), &is_taken).map(Arc::new)
            }
        }
    };
    wanted.into_iter().map(|wanted| wanted.map(&lease).transpose()).collect()
}
