//! Work that blocks, on the runtime's pool threads.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jobwarden_core::{ErrorKind, Result};
use tokio::sync::oneshot;

/// How long a lane's thread waits for more work before it goes back to the pool. This outlasts a
/// short job. A runtime that is dropped waits for it.
const LINGER: Duration = Duration::from_millis(10);

/// Runs work on a pool thread, or on this one if the machine has no thread to give.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (reply, answer) = oneshot::channel();
    in_pool(move || _ = reply.send(work()));
    outcome(answer).await
}

/// Like [`blocking`], for work that nobody waits for.
pub fn in_pool(work: impl FnOnce() + Send + 'static) {
    let run = at_most_once(work);
    // tokio panics when its pool is empty and no thread can be started, yet keeps the task queued.
    if catch_unwind(AssertUnwindSafe(|| tokio::task::spawn_blocking(run.clone()))).is_err() {
        run();
    }
}

/// Like [`in_pool`], on a new thread, which needs no runtime and does not hold up the end of one.
pub fn on_own_thread(work: impl FnOnce() + Send + 'static) {
    let run = at_most_once(work);
    if std::thread::Builder::new().name("jobwarden-save".into()).spawn(run.clone()).is_err() {
        run();
    }
}

fn at_most_once(work: impl FnOnce() + Send + 'static) -> impl Fn() + Clone + Send + 'static {
    let work = Arc::new(Mutex::new(Some(work)));
    move || {
        let work = locked(&work).take();
        if let Some(work) = work {
            work();
        }
    }
}

async fn outcome<T>(answer: oneshot::Receiver<T>) -> Result<T> {
    answer.await.map_err(|_| {
        ErrorKind::NotRunning
            .error("jobwarden could not finish the call: its runtime is ending, or it panicked")
    })
}

/// A queue of blocking work, with a limit on the threads that do it.
///
/// tokio counts a thread as busy until some time after its answer has woken the caller, so a quick
/// series of calls starts dozens of threads, each with its own heap. A lane keeps to the same few.
#[derive(Clone)]
pub struct Lane(Arc<Shared>);

struct Shared {
    most: usize,
    queue: Mutex<Queue>,
    more: Condvar,
}

/// Work, and then its answer. It calls its argument in between, which marks the thread as free.
type Task = Box<dyn FnOnce(&mut dyn FnMut()) + Send>;

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    workers: usize,
    busy: usize,
    /// How many tasks have ever been taken from the queue.
    begun: u64,
}

impl Lane {
    /// An empty lane, which starts its threads as it needs them.
    pub fn new(most_threads: usize) -> Self {
        let (queue, more) = Default::default();
        Self(Arc::new(Shared { most: most_threads, queue, more }))
    }

    /// Like [`blocking`]. The work is done even if the future is dropped after its first poll.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.push(Box::new(move |done| {
            let result = catch_unwind(AssertUnwindSafe(work));
            done();
            let _ = result.map(|result| reply.send(result));
        }));
        outcome(answer).await
    }

    /// Resolves when `patience` has passed without any of the work that was queued at about the
    /// time of this call being begun. So a long queue that moves does not count as a stall.
    pub async fn stalled(&self, patience: Duration) {
        const STEPS: u32 = 20;
        let (mut last_task, mut seen, mut still) = (None, None, 0);
        while still < STEPS {
            tokio::time::sleep(patience / STEPS).await;
            let queue = locked(&self.0.queue);
            let last_task = *last_task.get_or_insert(queue.begun + queue.tasks.len() as u64);
            let begun = queue.begun.min(last_task);
            still =
                if seen.replace(begun).is_none_or(|seen| seen == begun) { still + 1 } else { 0 };
        }
    }

    fn push(&self, task: Task) {
        let mut queue = locked(&self.0.queue);
        queue.tasks.push_back(task);
        let is_short =
            queue.busy + queue.tasks.len() > queue.workers && queue.workers < self.0.most;
        queue.workers += usize::from(is_short);
        drop(queue);
        if is_short {
            let worker = Worker(Some(self.0.clone()));
            in_pool(move || worker.work());
        } else {
            self.0.more.notify_one();
        }
    }
}

impl std::fmt::Debug for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lane").field(&self.0.most).finish()
    }
}

/// A thread that has been asked of the pool. The lane counts it from then on, even before it runs.
struct Worker(Option<Arc<Shared>>);

impl Worker {
    fn work(mut self) {
        let Some(lane) = self.0.take() else { return };
        loop {
            let waited =
                lane.more.wait_timeout_while(locked(&lane.queue), LINGER, |q| q.tasks.is_empty());
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(task) = queue.tasks.pop_front() else {
                queue.workers -= 1;
                return;
            };
            queue.busy += 1;
            queue.begun += 1;
            drop(queue);
            task(&mut || locked(&lane.queue).busy -= 1);
        }
    }
}

/// A runtime that is ending drops its work unrun. Then tasks that nobody will do must go too.
impl Drop for Worker {
    fn drop(&mut self) {
        let Some(lane) = self.0.take() else { return };
        let mut queue = locked(&lane.queue);
        queue.workers -= 1;
        let orphans = (queue.workers == 0).then(|| std::mem::take(&mut queue.tasks));
        drop((queue, orphans));
    }
}

/// Locks a mutex whose data no panic can leave half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_lane_uses_as_many_threads_as_it_may_and_no_more() {
        let lane = Lane::new(3);
        let shared = Arc::new((Barrier::new(3), AtomicUsize::new(0)));
        let tasks = (0..30).map(|_| {
            let shared = shared.clone();
            lane.clone().run(move || {
                let at_once = shared.1.fetch_add(1, SeqCst) + 1;
                shared.0.wait();
                shared.1.fetch_sub(1, SeqCst);
                at_once
            })
        });
        assert_eq!(join_all(tasks).await.into_iter().map(Result::unwrap).max(), Some(3));
    }

    #[tokio::test]
    async fn a_panic_fails_its_own_task_only() {
        let lane = Lane::new(1);
        assert!(lane.clone().run(|| panic!("on purpose")).await.is_err());
        assert_eq!(lane.run(|| 7).await.unwrap(), 7);
    }

    #[test]
    fn work_for_a_runtime_that_has_ended_fails_and_does_not_hang() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let handle = runtime.handle().clone();
        drop(runtime);
        assert!(handle.block_on(Lane::new(1).run(|| ())).is_err());
    }
}
