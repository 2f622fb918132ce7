//! The signals that the program itself gets.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::task::Poll;

use jobwarden::Signal;
pub use system::prepare_for_children;
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

use super::exit::{Failure, Outcome};

/// The signals that ask a program to end.
pub const ENDINGS: [Signal; 4] = [Signal::Int, Signal::Term, Signal::Hup, Signal::Quit];

/// Some signals, caught from now until the program exits.
pub struct Signals(Vec<(Signal, system::Listener)>);

impl Signals {
    /// Under `nohup`, HUP stays ignored. One that this system lacks never comes.
    pub fn catch(signals: impl IntoIterator<Item = Signal>) -> Outcome<Self> {
        let mut caught = Vec::new();
        for signal in signals {
            let listener =
                system::listen(signal).map_err(Failure::of("signals cannot be caught"))?;
            caught.extend(listener.map(|listener| (signal, listener)));
        }
        Ok(Self(caught))
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| {
            let arrived = |(signal, stream): &mut (Signal, system::Listener)| {
                stream.poll_recv(cx).is_ready().then_some(*signal)
            };
            self.0.iter_mut().find_map(arrived).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The next one of [`ENDINGS`].
    pub async fn next_ending(&mut self) -> Signal {
        loop {
            let signal = self.next().await;
            if ENDINGS.contains(&signal) {
                return signal;
            }
        }
    }
}
