//! The signals that the program itself gets.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::sync::atomic::{AtomicBool, Ordering};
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

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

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
        let signal = std::future::poll_fn(|cx| {
            let arrived = |(signal, stream): &mut (Signal, system::Listener)| {
                stream.poll_recv(cx).is_ready().then_some(*signal)
            };
            self.0.iter_mut().find_map(arrived).map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        WAS_INTERRUPTED.fetch_or(signal == Signal::Int, Ordering::Relaxed);
        signal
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

/// Dies of SIGINT, if Ctrl+C at a terminal is why the program is about to exit with `code`. A shell
/// reports 130 either way, but it goes on with its script after a command that merely exits.
#[cfg(unix)]
pub fn die_if_interrupted(code: i32) {
    use std::io::{IsTerminal, stderr, stdin};

    if code == super::exit::of_signal(Signal::Int)
        && WAS_INTERRUPTED.load(Ordering::Relaxed)
        && (stdin().is_terminal() || stderr().is_terminal())
    {
        let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT);
    }
}
