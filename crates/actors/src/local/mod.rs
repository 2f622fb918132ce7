//! Answers requests in the process that owns the jobs.
//!
//! A request runs in its caller's task: it asks the actors for snapshots, and does its own waiting,
//! searching and cleaning. So a slow pattern delays no job, and a cancel is just a dropped future.

mod find;
mod observers;
mod prompt;
mod pull;
mod read;
mod search;
mod send;
mod served;
mod start;
mod status;
mod wait;

use std::sync::Arc;

use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result, SessionName};
use jobwarden_store::SessionStore;
use observers::Observers;
pub(crate) use served::{Caller, Served};
use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::job::{Look, Wake};
use crate::supervisor::{SessionKey, SupervisorMsg, SupervisorPort, Table};

/// A session in this process.
#[derive(Debug)]
pub(crate) struct Local {
    pub name: SessionName,
    pub engine: Arc<Engine>,
    pub index: Arc<SessionStore>,
    pub supervisor: SupervisorPort,
    pub key: SessionKey,
    pub observers: Observers,
}

impl Local {
    /// Dropping the future, or the answer without [`Served::keep`], consumes nothing.
    pub async fn serve(self: &Arc<Self>, request: Request, caller: &Caller) -> Result<Served> {
        let info = |info| Served::from(Reply::Info(Box::new(info)));
        match request {
            Request::Start(start) => Box::pin(self.start(*start, caller)).await,
            Request::Wait(jobs, wait) => Box::pin(self.wait(jobs, wait)).await,
            Request::Read(job, read) => Box::pin(self.read(job, read)).await,
            Request::Send(job, input, wait) => Box::pin(self.send(job, input, wait)).await,
            Request::Kill(job, kill, cancel) => Box::pin(self.kill(job, kill, cancel)).await,
            Request::Status(job, usage) => Box::pin(self.status(job, usage)).await.map(info),
            Request::List(list) => Ok(Reply::Listing(Box::pin(self.list(list)).await?).into()),
            Request::Pull(id, pull) => {
                Ok(Reply::Raw(Box::new(Box::pin(self.pull(id, pull)).await?)).into())
            }
            Request::Repaint(id) => Ok(Box::pin(self.repaint(id)).await?.into()),
            Request::Gone(id) => {
                Box::pin(async {
                    let mut target = self.find(&id.into()).await?;
                    Ok(info(
                        self.look(&mut target, Look { wake: Wake::DONE, ..Look::default() })
                            .await?
                            .info,
                    ))
                })
                .await
            }
            Request::Observe => self.observe().await,
            Request::Arrivals(observer) => {
                Ok(Reply::Jobs(self.observers.arrivals(observer).await).into())
            }
            Request::Release(lease) => {
                self.release(lease);
                Ok(Reply::Done.into())
            }
            Request::Close => {
                let (reply, closed) = oneshot::channel();
                let _ = self.supervisor.send_message(SupervisorMsg::Close(self.key, reply));
                let _ = closed.await;
                Ok(Reply::Done.into())
            }
        }
    }

    async fn observe(self: &Arc<Self>) -> Result<Served> {
        let observer =
            self.observers.add(self.ask(Table::observe).await.ok_or_else(|| self.closed())?);
        Ok(Served::from(Reply::Observing(observer))
            .leasing(self.clone(), Lease::Observer(observer)))
    }

    pub fn release(&self, lease: Lease) {
        match lease {
            Lease::Observer(observer) => self.observers.remove(observer),
            Lease::Reader(id) => self.tell(move |table| table.cancel(id)),
        }
    }

    /// A call on the session's table, in the supervisor. `None` if the session is closed.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Table) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(move |table| _ = reply.send(question(table)));
        answer.await.ok()
    }

    fn tell(&self, change: impl FnOnce(&mut Table) + Send + 'static) {
        let _ = self.supervisor.send_message(SupervisorMsg::Call(self.key, Box::new(change)));
    }

    fn closed(&self) -> Error {
        ErrorKind::NotRunning
            .error(format!("the session {} is closed: open it again to run jobs in it", self.name))
    }

    #[cfg(feature = "faults")]
    pub fn inject_panic(&self, id: jobwarden_core::JobId) {
        self.tell(move |table| {
            if let Some((_, crate::supervisor::Place::Live(actor))) = table.find(&id.into()) {
                let _ = actor.send_message(crate::job::JobMsg::Panic);
            }
        });
    }
}
