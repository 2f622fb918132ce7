//! Gathers what the session knows of a start's client and of the jobs that it names, and has `core`
//! make the recipes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jobwarden_core::hint::Circumstances;
use jobwarden_core::protocol::{Jobs, ReadFile, Reply, Start};
use jobwarden_core::recipe::{ClientSettings, Compiled, Inheritance, Recipe, Sources, Starter};
use jobwarden_core::schedule::{BatchOrder, Dependency};
use jobwarden_core::{EnvPolicy, ErrorKind, JobId, JobRef, Result};
use jobwarden_process::{real_directory, user_variables};

use super::Local;
use crate::clients::Client;
use crate::disk;
use crate::job::{Exact, Run, fill_env_files, read_user_file, usual_shell_kind};
use crate::login::Login;
use crate::origin;
use crate::supervisor::{Batch, SessionMsg};

/// The recipes of one start.
struct Recipes {
    jobs: Vec<Recipe>,
    /// The client whose state they start from.
    client: Arc<Client>,
    login: Option<Login>,
    /// The job that is started again.
    earlier: Option<JobId>,
    /// The persisted directory, if it is gone.
    gone: Option<String>,
}

impl Local {
    /// What a start would run, for its caller's policy to see. Nothing is changed.
    pub(super) async fn propose(&self, start: Start) -> Result<Reply> {
        let Recipes { jobs, earlier, .. } = self.recipes(start, Compiled::default()).await?;
        Ok(Reply::Proposals { jobs: jobs.iter().map(Recipe::proposal).collect(), earlier })
    }

    pub(super) async fn read_file(&self, read: ReadFile) -> Result<Reply> {
        let ReadFile { path, mut start } = read;
        // No approval to leave the sandbox holds for this, and all jobs of a start have the same one.
        start.approved.clear();
        if let Jobs::New(specs) = &mut start.jobs {
            specs.truncate(1);
        }
        let Recipes { jobs, .. } = self.recipes(start, Compiled::default()).await?;
        let recipe = jobs.first().filter(|_| path.is_absolute()).ok_or_else(|| {
            ErrorKind::InvalidArgument.error("a file is read by its absolute path: give that")
        })?;
        let mut file = read_user_file(&self.engine, recipe, &path).await?;
        file.path = disk::read(move || in_real_directory(&path).unwrap_or(path)).await?;
        Ok(Reply::File(file))
    }

    /// Gives each recipe the variables of its `env_file`, unless a policy has approved them already.
    async fn with_env_files(&self, jobs: Vec<Recipe>) -> Result<Vec<Recipe>> {
        let Some(first) = jobs.iter().find(|job| job.env_file.is_some()) else { return Ok(jobs) };
        let mut files: Vec<_> = jobs.iter().map(|job| job.env_file.clone()).collect();
        let read = |path: PathBuf| async move { read_user_file(&self.engine, first, &path).await };
        fill_env_files(files.iter_mut().flatten().collect(), read).await?;
        Ok(jobs.into_iter().zip(files).map(|(job, file)| job.with_env_file(file)).collect())
    }

    /// The jobs of a start, ready to be entered, and the outcome of their client's login shell.
    pub(super) async fn prepare(
        &self,
        start: Start,
        compiled: Compiled,
    ) -> Result<(Batch, Option<Login>)> {
        let (caller, piped) = (start.client.name.clone(), start.piped);
        let Recipes { jobs, client, login, earlier, gone } = self.recipes(start, compiled).await?;
        jobs.iter().try_for_each(Recipe::check_sandbox)?;
        let jobs = self.with_env_files(jobs).await?;
        let (jobs, mut leases) = Box::pin(self.assign_ports(jobs)).await?;
        let recipes: Vec<Arc<Recipe>> = jobs.into_iter().map(Arc::new).collect();
        let batch = BatchOrder::new(&recipes.iter().map(|it| &it.spec).collect::<Vec<_>>())?;
        if earlier.is_none() {
            client.persisted.look_for_loss(&self.engine.disk);
        }
        let mut runs = Vec::new();
        for (at, recipe) in recipes.iter().enumerate() {
            let mut run = Run::new(recipe.clone(), client.clone(), caller.clone());
            run.port_lease = leases[at].take().into();
            run.state_note = match earlier {
                Some(_) => note_on_old_state(recipe, &client),
                None => gone.as_deref().and_then(|gone| note_on_gone_directory(recipe, gone)),
            };
            for job in &recipe.spec.after {
                match batch.sibling(at, job) {
                    Some(sibling) => run.after_siblings.push(sibling),
                    None => run.after.push(self.dependency(recipe, job).await?),
                }
            }
            let has_login = recipe.settings().login || cfg!(windows);
            let lost_state = client.note_start(&recipe.spec);
            let circumstances = Circumstances {
                missing_definition: recipe.missing_definition(),
                ..Circumstances::new(&recipe.spec, has_login, lost_state)
            };
            let exact = piped.then(|| Exact::new(recipe)).flatten();
            runs.push(Arc::new(Run { circumstances, previous: earlier, piped, exact, ..run }));
        }
        Ok((Batch { runs, order: batch.order }, login))
    }

    async fn recipes(&self, start: Start, mut compiled: Compiled) -> Result<Recipes> {
        start.validate()?;
        compiled.secrets = self.secrets.clone();
        let Start {
            jobs, added_env, approved, wait, client: mut settings, origin, mut host, ..
        } = start;
        self.settle_sandbox(&mut settings, host.as_mut());
        let mut client = self.clients.get(&settings.name);
        let mut origin = origin.unwrap_or_else(origin::of_this_process);
        // MCP clients pass a server only a few variables, and Windows programs need more than those.
        let wanted = if settings.login { EnvPolicy::Inherit } else { EnvPolicy::Clean };
        origin.fill_in(user_variables(), wanted);
        let origin = client.share(origin);
        let (caller, condition) = (Starter { settings, origin }, wait.condition());
        let (specs, earlier, login) = match jobs {
            Jobs::New(mut specs) => {
                for spec in specs.iter_mut().filter(|spec| spec.ready.is_empty()) {
                    spec.ready = condition.clone();
                }
                (specs, None, self.login(&caller).await)
            }
            Jobs::Again(job) => {
                let (id, run) = self.earlier_run(&job).await?;
                let mut spec = run.recipe.spec_for_restart();
                spec.env.retain(|(old, _)| added_env.iter().all(|(new, _)| new != old));
                spec.env.retain(|(old, _)| !caller.settings.env_remove.contains(old));
                spec.env.extend(added_env);
                if !condition.is_empty() {
                    spec.ready = condition;
                }
                client = run.client.clone();
                (vec![spec], Some((id, run.recipe.clone())), None)
            }
        };
        let (state, gone) = match earlier {
            Some(_) => (None, None),
            None => {
                let mut starters = host.iter().chain([&caller]);
                client.persisted.for_start(starters.any(|it| it.settings.sandbox.is_some())).await
            }
        };
        let inheritance = match &earlier {
            Some((_, recipe)) => recipe.inheritance.clone(),
            None => Arc::new(Inheritance {
                starter: caller.clone(),
                login: login.as_ref().and_then(|login| login.profile.clone()),
                state,
            }),
        };
        let sources = Sources {
            inheritance: &inheritance,
            host: host.as_ref(),
            earlier: earlier.as_ref().map(|(_, recipe)| &**recipe),
            caller: &caller,
        };
        let (mut approved, mut jobs) = (approved.into_iter(), Vec::new());
        for spec in specs {
            let recipe = Recipe::new(spec, approved.next(), &sources, &mut compiled)?;
            recipe.check_shell(usual_shell_kind())?;
            jobs.push(recipe);
        }
        Ok(Recipes { gone, jobs, client, login, earlier: earlier.map(|(id, _)| id) })
    }

    /// Notes the caller's sandbox, or gives the last one to the `host` of a caller in another process.
    fn settle_sandbox(&self, caller: &mut ClientSettings, host: Option<&mut Starter>) {
        let workers = &self.engine.workers;
        if let Some(sandbox) = &caller.sandbox {
            workers.note(&self.name, sandbox);
        }
        if let Some(host) = host
            && let Some(sandbox) = workers.last_sandbox(&self.name)
        {
            host.settings.sandbox = Some(sandbox);
            // That caller may be a sandboxed job, and these two would run its code outside.
            (caller.login, caller.on_end) = (false, None);
        }
    }

    /// What the client's login shell adds, if it wants one. The first call starts that.
    pub async fn login(&self, Starter { settings, origin }: &Starter) -> Option<Login> {
        // On Windows the variables of a login come from the system, and not from a profile.
        if !settings.login || cfg!(windows) {
            return None;
        }
        let (client, port) = (self.clients.get(&settings.name), self.port.clone());
        let adopt = Box::new(move |leftovers| port.send(SessionMsg::Adopt(leftovers)));
        // The profile runs outside the sandbox, and a job inside may have written to it since.
        let may_retry = settings.sandbox.is_none();
        Some(client.logins.get(&self.engine, origin, may_retry, adopt).await)
    }

    async fn dependency(&self, of: &Recipe, job: &JobRef) -> Result<Dependency> {
        let found = self.find_from(of.spec.stack.as_deref(), job).await;
        let target = found.map_err(|error| error.about("after"))?;
        let has_probe =
            target.run.as_ref().is_some_and(|it| it.recipe.spec.ready.until_ok.is_some());
        Ok(Dependency {
            job: target.id,
            by_name: matches!(job, JobRef::Name(_)),
            has_succeeded: target
                .ended()
                .is_some_and(|it| it.success() && (it.ready || !has_probe)),
        })
    }

    async fn earlier_run(&self, job: &JobRef) -> Result<(JobId, Arc<Run>)> {
        let target = self.find(job).await?;
        let id = target.id;
        target.run.map(|run| (id, run)).ok_or_else(|| {
            ErrorKind::NotFound.error(format!(
                "how {id} was started is no longer in memory, and its record lacks its environment: \
                 give the command again"
            ))
        })
    }
}

/// One spelling for a file, by whatever way its directory was reached.
fn in_real_directory(path: &Path) -> Option<PathBuf> {
    Some(real_directory(path.parent()?)?.join(path.file_name()?))
}

/// A job that is started again keeps the state that it had, which its caller may have changed since.
fn note_on_old_state(recipe: &Recipe, client: &Client) -> Option<String> {
    let is_old = !(recipe.spec.fresh || recipe.spec.persist)
        && recipe.inheritance.state != client.persisted.state();
    is_old.then(|| {
        "it has the directory and variables of its first start, not what was persisted since: \
         give the command too, to start from that"
            .into()
    })
}

fn note_on_gone_directory(recipe: &Recipe, gone: &str) -> Option<String> {
    let has_own = recipe.spec.cwd.as_ref().is_some_and(|cwd| Path::new(cwd).is_absolute());
    (!recipe.spec.fresh && !has_own).then(|| {
        format!(
            "the persisted directory {gone} is gone, so this job started in {}: persist another",
            recipe.directory.display()
        )
    })
}
