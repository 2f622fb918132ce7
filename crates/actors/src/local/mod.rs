//! Answers requests in the process that owns the jobs.
//!
//! A request runs in its caller's task: it asks the actors for snapshots, and does its own waiting,
//! searching and cleaning. So a slow pattern delays no job, and a cancel is just a dropped future.

mod batch;
mod deliver;
mod earlier;
mod find;
mod held_match;
mod interruption;
mod leftovers;
mod observers;
mod other_server;
mod port_conflict;
mod ports;
mod prepare;
mod prompt;
mod pull;
mod read;
mod send;
mod served;
mod stack;
mod start;
mod status;
mod take;
mod wait;
mod wait_all;
mod wait_report;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(crate) use earlier::EarlierJob;
use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::recipe::SessionSecrets;
use jobwarden_core::{Error, ErrorKind, JobId, Result, SessionName};
use jobwarden_process::pool::locked;
use jobwarden_store::SessionStore;
use observers::Observers;
pub(crate) use other_server::OtherServer;
pub(crate) use served::Served;
use tokio::sync::oneshot::Sender;

use crate::clients::Clients;
use crate::engine::Engine;
use crate::job::{Exact, Wake};
use crate::readers::Readers;
use crate::supervisor::{ClientMsg, ClientName, SessionMsg, SessionPort, aside_of};
pub(crate) use crate::undo::Caller;
use crate::undo::Undo;

/// A session in this process, as one of its clients reaches it.
#[derive(Clone)]
pub(crate) struct Local {
    /// Whose requests it answers, and so whose news its results carry.
    pub client: ClientName,
    pub name: SessionName,
    pub engine: Arc<Engine>,
    pub index: Arc<SessionStore>,
    pub port: SessionPort,
    pub observers: Arc<Observers>,
    pub clients: Arc<Clients>,
    pub readers: Arc<Readers>,
    pub secrets: Arc<SessionSecrets>,
    /// The true output of each piped job whose reader is still there. It outlasts the job.
    pub exact: Arc<Mutex<HashMap<JobId, Arc<Exact>>>>,
    /// Held while a call compares a stack with its jobs and enters the new ones, so that two calls at
    /// once start each job once.
    pub stack_turn: Arc<tokio::sync::Mutex<()>>,
    /// The jobs of the last session in its directory, once its host has asked for them.
    pub earlier: Arc<tokio::sync::OnceCell<Vec<EarlierJob>>>,
    /// The process that does own the jobs, if this one only reads them from the disk.
    pub other_server: Option<OtherServer>,
}

impl Local {
    /// The same session for this client, which from now on gets all its news.
    pub fn for_client(&self, name: &str) -> Arc<Self> {
        let client = ClientName::from(name);
        self.port.send(SessionMsg::Client(client.clone(), ClientMsg::Arrive));
        Arc::new(Self { client, ..self.clone() })
    }

    /// As [`serve`](Self::serve), with the news of the client's second inbox. A job that has begun and
    /// ended within such a call is no news for the first.
    pub async fn serve_aside(&self, mut request: Request, caller: &Caller) -> Result<Served> {
        let is_start = request.start().is_some();
        let served = self.for_client(&aside_of(&self.client)).serve(request, caller).await;
        let reports = match served.as_ref().map(|served| &served.reply) {
            Ok(Reply::Report(report)) if is_start => std::slice::from_ref(&**report),
            Ok(Reply::Reports(reports)) if is_start => &reports.jobs,
            _ => &[],
        };
        for job in reports.iter().map(|it| &it.job).filter(|job| job.status.has_ended()) {
            self.port.send(SessionMsg::Client(self.client.clone(), ClientMsg::Dismiss(job.id)));
        }
        served
    }

    /// Dropping the future, or the answer without [`Served::keep`], consumes nothing.
    pub async fn serve(&self, request: Request, caller: &Caller) -> Result<Served> {
        if let Some(server) = &self.other_server {
            return Box::pin(self.serve_from_disk(server, request)).await;
        }
        let info = |info| Served::from(Reply::Info(Box::new(info)));
        match request {
            Request::Start(start) => Box::pin(self.start(*start, caller)).await,
            Request::Wait { jobs, wait } => Box::pin(self.wait(jobs, wait)).await,
            Request::Read { job, read } => Box::pin(self.read(job, read)).await,
            Request::Send { job, input, wait } => Box::pin(self.send(job, input, wait)).await,
            Request::Kill { job, kill, is_cancel } => {
                Box::pin(self.kill(job, kill, is_cancel)).await
            }
            Request::Status { job, usage } => Box::pin(self.status(job, usage)).await.map(info),
            Request::List(list) => Box::pin(self.list(list)).await,
            Request::StartAll(start) => Box::pin(self.start_all(*start, caller)).await,
            Request::WaitAll { jobs, wait } => Box::pin(self.wait_all(jobs, wait)).await,
            Request::KillAll { jobs, kill } => Box::pin(self.kill_all(jobs, kill)).await,
            Request::Propose(start) => Ok(Box::pin(self.propose(*start)).await?.into()),
            Request::FindEnvFile(file) => Ok(Box::pin(stack::find_env_file(file)).await?.into()),
            Request::ReadFile(read) => Ok(Box::pin(self.read_file(*read)).await?.into()),
            Request::Pull { job: id, pull } => {
                Ok(Reply::Raw(Box::new(Box::pin(self.pull(id, pull)).await?)).into())
            }
            Request::Take(id) => Box::pin(self.take(id)).await,
            Request::Repaint(id) => Ok(Box::pin(self.repaint(id)).await?.into()),
            Request::Gone(id) => {
                Box::pin(async {
                    let mut target = self.find(&id.into()).await?;
                    Ok(info(self.snapshot(&mut target, Wake::DONE.into()).await?.info))
                })
                .await
            }
            Request::AwaitNews => {
                let news = self.ask_as_client(|reply| ClientMsg::AwaitNews { reply }).await;
                Ok(Reply::Reports(Box::new(news.ok_or_else(|| self.closed())?)).into())
            }
            // What is inside has passed no policy.
            Request::Aside(_) => {
                Err(ErrorKind::InvalidArgument.error("a request can be marked as aside only once"))
            }
            Request::Observe => self.observe().await,
            Request::Arrivals(observer) => {
                Ok(Reply::Jobs(self.observers.arrivals(observer).await).into())
            }
            Request::Close => {
                self.port.close().await;
                Ok(Reply::Done.into())
            }
        }
    }

    async fn observe(&self) -> Result<Served> {
        let arrivals = self.port.ask(|reply| SessionMsg::Observe { reply }).await;
        let observer = self.observers.add(arrivals.ok_or_else(|| self.closed())?);
        let (session, lease) = (self.clone(), Lease::Observer(observer));
        let undo = Undo::new(move || session.release(lease));
        Ok(Served { reply: Reply::Observing(observer), undo, lease: Some(lease) })
    }

    pub fn release(&self, lease: Lease) {
        match lease {
            Lease::Observer(observer) => self.observers.remove(observer),
            Lease::Reader(id) => {
                locked(&self.exact).remove(&id);
                self.port.send(SessionMsg::Cancel(vec![id]));
            }
        }
    }

    /// Asks the supervisor about this client's news. `None` if the session is closed.
    async fn ask_as_client<T>(&self, message: impl FnOnce(Sender<T>) -> ClientMsg) -> Option<T> {
        self.port.ask(|reply| SessionMsg::Client(self.client.clone(), message(reply))).await
    }

    fn closed(&self) -> Error {
        let name = &self.name;
        ErrorKind::NotRunning
            .error(format!("the session {name} is closed: open it again to run jobs in it"))
            .because(jobwarden_core::Cause::SessionClosed)
    }

    #[cfg(feature = "faults")]
    pub fn inject_panic(&self, id: JobId) {
        self.port.send(SessionMsg::Panic(id));
    }
}
