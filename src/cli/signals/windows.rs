//! A console's events, as the signals that mean the same.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use jobwarden::Signal;
use tokio::signal::windows::{self, CtrlBreak, CtrlC, CtrlClose};
use tokio::time::{Interval, MissedTickBehavior};

use crate::cli::terminal;

/// A resize is announced only among the keys, which another thread reads as text.
const SIZE_PAUSE: Duration = Duration::from_millis(200);

pub enum Listener {
    Interrupt(CtrlC),
    Break(CtrlBreak),
    Close(CtrlClose),
    Resize(Interval, Option<jobwarden::Size>),
}

pub fn listen(signal: Signal) -> io::Result<Option<Listener>> {
    Ok(match signal {
        Signal::Int => Some(Listener::Interrupt(windows::ctrl_c()?)),
        Signal::Quit => Some(Listener::Break(windows::ctrl_break()?)),
        Signal::Term => Some(Listener::Close(windows::ctrl_close()?)),
        Signal::Winch => terminal::size().map(|size| {
            let mut looks = tokio::time::interval(SIZE_PAUSE);
            looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Listener::Resize(looks, Some(size))
        }),
        _ => None,
    })
}

impl Listener {
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        match self {
            Self::Interrupt(events) => events.poll_recv(cx),
            Self::Break(events) => events.poll_recv(cx),
            Self::Close(events) => events.poll_recv(cx),
            Self::Resize(looks, last) => loop {
                ready!(looks.poll_tick(cx));
                if std::mem::replace(last, terminal::size()) != *last {
                    return Poll::Ready(Some(()));
                }
            },
        }
    }
}

/// A parent that ignores Ctrl+C hands that down, and no job could then be ended gently.
pub fn prepare_for_children() -> io::Result<()> {
    jobwarden::heed_ctrl_c();
    Ok(())
}
