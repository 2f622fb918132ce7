//! Checks a start, and adds what the session knows of its client and of the jobs that it names.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use jobwarden_core::hint::Circumstances;
use jobwarden_core::protocol::{ClientSettings, Origin, Start};
use jobwarden_core::redact::Secrets;
use jobwarden_core::schedule::Dependency;
use jobwarden_core::shell::ShellKind;
use jobwarden_core::text::Pattern;
use jobwarden_core::{Error, ErrorKind, JobId, JobRef, JobSpec, Result, Secret};

use super::Local;
use crate::alert::AlertSearch;
use crate::clients::PendingLogin;
use crate::job::Launch;

impl Local {
    /// A later start of a batch has the surroundings of the `first`.
    pub(super) async fn prepare(
        self: &Arc<Self>,
        start: Start,
        first: Option<&Launch>,
    ) -> Result<Launch> {
        let Start { mut spec, origin, wait, piped, client: mut settings, mut probe, asked, again } =
            start;
        let caller_name = settings.name.clone();
        let earlier = OptionFuture::from(again.map(|id| self.launch_of(id))).await.transpose()?;
        if let Some(earlier) = &earlier {
            // It runs as it did, whoever starts it again, unless that client is confined itself.
            let own = std::mem::replace(&mut settings, earlier.settings.clone());
            settings.wrap = if own.wrap.is_empty() { settings.wrap } else { own.wrap };
            settings.confine = if own.confine.is_empty() { settings.confine } else { own.confine };
            settings.redact |= own.redact;
            add_secrets(&mut settings, &own.secrets);
        }
        // The host's protections also hold for a client in another process that brings none.
        let host = &self.engine.config;
        spec.env_policy = spec.env_policy.max(host.env_policy);
        if settings.wrap.is_empty() {
            settings.wrap.clone_from(&host.wrap);
        }
        if settings.confine.is_empty() {
            settings.confine.extend(host.confine.iter().map(Into::into));
        }
        settings.redact |= host.redact;
        add_secrets(&mut settings, &host.secrets);
        spec.validate()?;
        if let Some(probe) = &mut probe {
            probe.env_policy = probe.env_policy.max(spec.env_policy);
            probe.validate().map_err(|error| about("until_ok", error))?;
        }
        let alert = spec
            .alert
            .as_deref()
            .map(Pattern::new)
            .transpose()
            .map_err(|error| about("alert", error))?;

        let client = self.clients.get(&settings.name);
        let (origin, state, login) = match earlier.as_deref().or(first) {
            Some(earlier) => (earlier.origin.clone(), earlier.state.clone(), earlier.login.clone()),
            None => {
                let state = client.state().filter(|_| !spec.fresh);
                let login = OptionFuture::from(self.login(&settings, origin.as_ref())).await;
                (origin.map(|origin| client.share(origin)), state, login)
            }
        };
        let mut launch = Launch {
            secrets: Secrets::default(),
            circumstances: Circumstances::new(
                &spec,
                settings.login || cfg!(windows),
                client.note_start(&spec),
            ),
            after: self.dependencies(&spec).await?,
            alert: alert.map(|pattern| Arc::new(AlertSearch::new(pattern))),
            readiness: wait.conditions(),
            previous: again,
            restarts: 0,
            waiters: Arc::default(),
            bookmark: None,
            spec,
            asked,
            probe,
            origin,
            settings,
            caller_name,
            client,
            state,
            login,
            piped,
        };
        let alike = first.filter(|first| first.spec.env == launch.spec.env);
        launch.secrets = alike.map_or_else(|| launch.find_secrets(), |first| first.secrets.clone());
        launch.check_directory()?;
        if launch.spec.persist && launch.shell_kind() == ShellKind::Other {
            return Err(ErrorKind::Unsupported.error(format!(
                "persist works in {}, and commands are set to run in {:?}: give cwd and env instead",
                if cfg!(windows) { "bash and PowerShell" } else { "bash and sh" },
                launch.settings.shell.unwrap_or_default()
            )));
        }
        Ok(launch)
    }

    /// The outcome of the client's login shell, if it wants one. The first call starts that.
    pub fn login(
        &self,
        settings: &ClientSettings,
        origin: Option<&Origin>,
    ) -> Option<PendingLogin> {
        let env = || origin.map_or_else(|| std::env::vars_os().collect(), |it| it.env.clone());
        // On Windows every program gets the variables of its user, and no profile adds to them.
        (settings.login && cfg!(unix))
            .then(|| self.clients.get(&settings.name).login(&self.engine, &self.port, env))
    }

    async fn dependencies(self: &Arc<Self>, spec: &JobSpec) -> Result<Vec<Dependency>> {
        let mut dependencies = Vec::new();
        for job in &spec.after {
            let target = self.find(job).await.map_err(|error| about("after", error))?;
            dependencies.push(Dependency {
                job: target.id,
                by_name: matches!(job, JobRef::Name(_)),
                has_succeeded: target.ended().is_some_and(|it| it.success()),
            });
        }
        Ok(dependencies)
    }

    /// The start that would run a job again, for the caller's policy to see.
    pub(super) async fn recipe(self: &Arc<Self>, job: &JobRef) -> Result<Start> {
        let id = self.find(job).await?.id;
        let launch = self.launch_of(id).await?;
        let mut spec = launch.asked.as_deref().unwrap_or(&launch.spec).clone();
        spec.replace = spec.name.is_some();
        // An id stands for one run, which has had its say.
        spec.after.retain(|job| matches!(job, JobRef::Name(_)));
        spec.queue.take_if(|queue| queue.is_of_batch());
        Ok(Start { again: Some(id), ..Start::new(spec, None, launch.readiness.clone()) })
    }

    async fn launch_of(self: &Arc<Self>, id: JobId) -> Result<Arc<Launch>> {
        self.find(&id.into()).await?.launch.ok_or_else(|| {
            ErrorKind::NotFound.error(format!(
                "how {id} was started is no longer in memory, and its record lacks its environment: \
                 give the command again"
            ))
        })
    }
}

fn add_secrets(settings: &mut ClientSettings, secrets: &[Secret]) {
    for secret in secrets {
        if !settings.secrets.contains(secret) {
            settings.secrets.push(secret.clone());
        }
    }
}

fn about(argument: &str, error: Error) -> Error {
    error.kind.error(format!("{argument}: {}", error.message))
}
