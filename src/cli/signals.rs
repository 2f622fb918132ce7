//! The signals that the program itself gets.

use std::task::Poll;

use jobwarden::Signal;
use tokio::signal::unix::{self, SignalKind};

use super::exit::{Failure, Outcome};

/// The signals that ask a program to end.
pub const ENDINGS: [Signal; 4] = [Signal::Int, Signal::Term, Signal::Hup, Signal::Quit];

/// Some signals, caught from now until the program exits.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// Under `nohup`, HUP stays ignored.
    pub fn catch(signals: impl IntoIterator<Item = Signal>) -> Outcome<Self> {
        let wanted = |signal: &Signal| *signal != Signal::Hup || is_ignored(*signal) != Some(true);
        let listen = |signal: Signal| {
            let stream = unix::signal(SignalKind::from_raw(signal.number().into()));
            Ok((signal, stream.map_err(Failure::of("signals cannot be caught"))?))
        };
        signals.into_iter().filter(wanted).map(listen).collect::<Outcome<_>>().map(Self)
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| {
            let arrived = |(signal, stream): &mut (Signal, unix::Signal)| {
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

/// A parent that ignores SIGCHLD hands that down, and the kernel then throws away the exit status
/// of every child. Any handler undoes it.
pub fn keep_exit_statuses() -> Outcome<()> {
    if is_ignored(Signal::Chld) != Some(false) {
        Signals::catch([Signal::Chld])?;
    }
    Ok(())
}

/// `None` where there is no `/proc` to ask.
fn is_ignored(signal: Signal) -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? >> (signal.number() - 1) & 1 == 1)
}
