//! Work that blocks, on the runtime's pool threads.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

pub use jobwarden_core::lock::locked;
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
pub struct Lane {
    shared: Arc<Shared>,
    /// Which of the queues is this lane's.
    index: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    more: Condvar,
}

/// The queues of the lanes that share their threads, and how many threads they have.
#[derive(Default)]
struct State {
    queues: Vec<Queue>,
    workers: usize,
}

impl State {
    fn wanted_workers(&self) -> usize {
        self.queues.iter().map(|queue| queue.most.min(queue.busy + queue.tasks.len())).sum()
    }

    /// Begins a task of a lane that is under its limit, and says which lane that is.
    fn take(&mut self) -> Option<(usize, Task)> {
        let index = self.queues.iter().position(Queue::can_begin)?;
        let queue = &mut self.queues[index];
        queue.busy += 1;
        queue.begun += 1;
        Some((index, queue.tasks.pop_front()?))
    }
}

/// Work, and then its answer. It calls its argument in between, which marks the thread as free.
type Task = Box<dyn FnOnce(&mut dyn FnMut()) + Send>;

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    most: usize,
    busy: usize,
    /// How many tasks have ever been taken from the queue.
    begun: u64,
}

impl Queue {
    fn can_begin(&self) -> bool {
        self.busy < self.most && !self.tasks.is_empty()
    }
}

impl Lane {
    /// An empty lane, which starts its threads as it needs them.
    pub fn new(most_threads: usize) -> Self {
        Self::within(Arc::default(), most_threads)
    }

    /// Another lane, with a limit of its own, which shares idle threads with this one. Work that
    /// passes from one to the other then stays on one thread and its core.
    pub fn beside(&self, most_threads: usize) -> Self {
        Self::within(self.shared.clone(), most_threads)
    }

    fn within(shared: Arc<Shared>, most: usize) -> Self {
        let mut state = locked(&shared.state);
        let index = state.queues.len();
        state.queues.push(Queue { most, ..Queue::default() });
        drop(state);
        Self { shared, index }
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
            let queue = &locked(&self.shared.state).queues[self.index];
            let last_task = *last_task.get_or_insert(queue.begun + queue.tasks.len() as u64);
            let begun = queue.begun.min(last_task);
            still =
                if seen.replace(begun).is_none_or(|seen| seen == begun) { still + 1 } else { 0 };
        }
    }

    fn push(&self, task: Task) {
        let mut state = locked(&self.shared.state);
        state.queues[self.index].tasks.push_back(task);
        let is_short = state.wanted_workers() > state.workers;
        state.workers += usize::from(is_short);
        drop(state);
        if is_short {
            let worker = Worker(Some(self.shared.clone()));
            in_pool(move || worker.work());
        } else {
            self.shared.more.notify_one();
        }
    }
}

impl std::fmt::Debug for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lane").finish_non_exhaustive()
    }
}

/// A thread that has been asked of the pool. The lane counts it from then on, even before it runs.
struct Worker(Option<Arc<Shared>>);

impl Worker {
    fn work(mut self) {
        let Some(shared) = self.0.take() else { return };
        let is_idle = |state: &mut State| !state.queues.iter().any(Queue::can_begin);
        loop {
            let waited = shared.more.wait_timeout_while(locked(&shared.state), LINGER, is_idle);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some((index, task)) = state.take() else {
                state.workers -= 1;
                return;
            };
            drop(state);
            task(&mut || locked(&shared.state).queues[index].busy -= 1);
        }
    }
}

/// A runtime that is ending drops its work unrun. Then tasks that nobody will do must go too.
impl Drop for Worker {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        let mut state = locked(&shared.state);
        state.workers -= 1;
        let has_free_worker = state.workers > state.queues.iter().map(|queue| queue.busy).sum();
        let unserved = state.queues.iter_mut().filter(|queue| queue.busy == 0 && !has_free_worker);
        let orphans: Vec<_> = unserved.flat_map(|queue| queue.tasks.drain(..)).collect();
        drop((state, orphans));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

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
    async fn a_lane_that_is_stuck_keeps_its_limit_and_does_not_hold_up_the_one_beside_it() {
        let stuck = Lane::new(1);
        let (free, (open, gate)) = (stuck.beside(1), std::sync::mpsc::channel());
        let is_first_done = Arc::new(AtomicBool::new(false));
        let same = is_first_done.clone();
        let first = stuck.clone().run(move || same.store(gate.recv().unwrap(), SeqCst));
        let second = stuck.run(move || is_first_done.load(SeqCst));
        let others = async {
            for _ in 0..20 {
                free.clone().run(|| ()).await.unwrap();
            }
            open.send(true).unwrap();
        };
        assert!(tokio::join!(biased; first, second, others).1.unwrap());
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
