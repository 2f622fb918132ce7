//! A timer whose time may change from one poll to the next.

use std::pin::Pin;
use std::task::Context;

use futures_util::FutureExt;
use tokio::time::{Instant, Sleep, sleep_until};

#[derive(Default)]
pub(super) struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// Whether the time `at` has come. If not, `cx` is woken when it has.
    pub fn poll(&mut self, at: Option<Instant>, cx: &mut Context<'_>) -> bool {
        if at != self.0.as_ref().map(|timer| timer.deadline()) {
            self.0 = at.map(|at| Box::pin(sleep_until(at)));
        }
        self.0.as_mut().is_some_and(|timer| timer.poll_unpin(cx).is_ready())
    }
}
