//! Wakes tasks when a process ends or an event is set. The system's own threads do the waiting.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::future::poll_fn;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::ptr::{null, null_mut, without_provenance};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::*;

use super::owned;
use crate::pool::locked;

/// The wakers of each wait that has not fired. A callback gets a key and no pointer, so it may
/// safely come after its [`Waitable`] is gone.
static WAKERS: Mutex<BTreeMap<usize, Vec<Waker>>> = Mutex::new(BTreeMap::new());
static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);

/// A process, or an event that stays set until it is reset.
#[derive(Debug)]
pub(super) struct Waitable {
    handle: Arc<OwnedHandle>,
    /// The key in [`WAKERS`], and the system's registration.
    wait: Option<(usize, usize)>,
}

impl Waitable {
    pub fn new(handle: Arc<OwnedHandle>) -> Self {
        Self { handle, wait: None }
    }

    pub fn event() -> io::Result<Self> {
        // SAFETY: both pointers may be null, and the handle is new.
        Ok(Self::new(Arc::new(unsafe { owned(CreateEventW(null(), 1, 0, null())) }?)))
    }

    pub fn raw(&self) -> RawHandle {
        self.handle.as_raw_handle()
    }

    /// This blocks.
    pub fn is_set_within(&self, patience: Duration) -> bool {
        is_set_within(&self.handle, patience)
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_set_within(Duration::ZERO) {
            self.wake_all();
            return Poll::Ready(());
        }
        if let Some((key, _)) = self.wait
            && let Some(wakers) = locked(&WAKERS).get_mut(&key)
        {
            if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
                wakers.push(cx.waker().clone());
            }
            return Poll::Pending;
        }
        self.wake_all();
        let (key, mut wait) = (NEXT_KEY.fetch_add(1, Ordering::Relaxed), null_mut());
        locked(&WAKERS).insert(key, vec![cx.waker().clone()]);
        let (context, flags) =
            (without_provenance(key), WT_EXECUTEONLYONCE | WT_EXECUTEINWAITTHREAD);
        // SAFETY: the handle stays open until `wake_all` has withdrawn the wait.
        let outcome = unsafe {
            RegisterWaitForSingleObject(
                &mut wait,
                self.raw(),
                Some(on_set),
                context,
                INFINITE,
                flags,
            )
        };
        if outcome == 0 {
            // Out of memory. The task comes back and tries again.
            wake(key);
        } else {
            self.wait = Some((key, wait.expose_provenance()));
        }
        Poll::Pending
    }

    pub async fn wait(mut self) {
        poll_fn(|cx| self.poll(cx)).await;
    }

    /// Withdraws the wait, and has its tasks look again.
    pub fn wake_all(&mut self) {
        if let Some((key, wait)) = self.wait.take() {
            // SAFETY: the registration is withdrawn once. This does not wait for its callback.
            unsafe { UnregisterWaitEx(std::ptr::with_exposed_provenance_mut(wait), null_mut()) };
            wake(key);
        }
    }
}

impl Drop for Waitable {
    fn drop(&mut self) {
        self.wake_all();
    }
}

unsafe extern "system" fn on_set(key: *mut c_void, _timed_out: bool) {
    wake(key.addr());
}

fn wake(key: usize) {
    let wakers = locked(&WAKERS).remove(&key);
    wakers.into_iter().flatten().for_each(Waker::wake);
}

/// Blocks until a process has ended or an event is set, for `patience` at most.
pub(super) fn is_set_within(handle: &OwnedHandle, patience: Duration) -> bool {
    let millis = patience.as_millis().min(u128::from(INFINITE - 1)) as u32;
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(handle.as_raw_handle(), millis) != WAIT_TIMEOUT }
}
