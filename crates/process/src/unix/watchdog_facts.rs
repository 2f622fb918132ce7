//! What the watchdog knows of the jobs, and how that reaches it without waking it for each.
//!
//! A shell reads a byte at a time, which would cost a short job a tenth of its time. So changes go
//! into a pipe, the journal, that the shell reads only after the host's death. When that fills, the
//! host sends the net change over the socket and empties the pipe itself. A job that has come and
//! gone by then is never heard of.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::pool::locked;
use crate::unix;

/// Every pipe holds this much, and the shell reads it in a few milliseconds.
const JOURNAL_BYTES: usize = 4096;

/// Values by name. The shell's script says what the names mean.
#[derive(Debug, Default)]
pub(super) struct Facts {
    values: HashMap<String, String>,
    /// `None` while the shell is being replaced. Its successor is told all of `values`.
    shell: Option<Shell>,
}

#[derive(Debug)]
struct Shell {
    socket: Arc<Socket>,
    journal: Journal,
    /// The names that have changed since the socket last told of them, and whether they were set then.
    changed: HashMap<String, bool>,
    /// The lines for the next write to the journal.
    lines: String,
}

impl Facts {
    pub fn has_shell(&self) -> bool {
        self.shell.is_some()
    }

    pub fn connect(&mut self, socket: Arc<Socket>, journal: Journal) {
        let changed = self.values.keys().map(|name| (name.clone(), false)).collect();
        let shell = Shell { socket, journal, changed, lines: String::new() };
        self.shell.insert(shell).catch_up(&self.values);
    }

    pub fn disconnect(&mut self) {
        self.shell = None;
    }

    /// Like [`Self::unset`], this counts for the shell from the next [`Self::send`].
    pub fn set(&mut self, name: String, value: String) {
        if self.values.get(&name) != Some(&value) {
            if let Some(shell) = &mut self.shell {
                shell.note(&name, Some(&value), self.values.contains_key(&name));
            }
            self.values.insert(name, value);
        }
    }

    pub fn unset(&mut self, name: &str) {
        if let (Some(_), Some(shell)) = (self.values.remove(name), &mut self.shell) {
            shell.note(name, None, true);
        }
    }

    pub fn send(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        if !shell.journal.append(shell.lines.as_bytes()) {
            shell.catch_up(&self.values);
        }
        shell.lines.clear();
    }

    /// Lets the shell go without a sweep.
    pub fn say_done(self) {
        if let Some(Shell { socket, .. }) = self.shell {
            socket.queue_line("done");
            socket.send();
        }
    }
}

impl Shell {
    fn note(&mut self, name: &str, value: Option<&String>, was_set: bool) {
        self.changed.entry(name.to_owned()).or_insert(was_set);
        self.lines += &line(name, value);
        self.lines.push('\n');
    }

    /// The socket comes first, so that the host may die at any point in between.
    fn catch_up(&mut self, values: &HashMap<String, String>) {
        for (name, was_set) in self.changed.drain() {
            if was_set || values.contains_key(&name) {
                self.socket.queue_line(&line(&name, values.get(&name)));
            }
        }
        self.socket.send();
        self.journal.clear();
    }
}

fn line(name: &str, value: Option<&String>) -> String {
    value.map_or_else(|| format!("-{name}"), |value| format!("{name}={value}"))
}

/// Both ends of the pipe. The shell shares the one that reads.
#[derive(Debug)]
pub(super) struct Journal {
    read_end: OwnedFd,
    write_end: OwnedFd,
    len: usize,
}

impl Journal {
    pub fn new() -> io::Result<Self> {
        let (read_end, write_end) = unix::pipe()?;
        unix::set_nonblocking(&read_end)?;
        unix::set_nonblocking(&write_end)?;
        Ok(Self { read_end, write_end, len: 0 })
    }

    pub fn read_end(&self) -> BorrowedFd<'_> {
        self.read_end.as_fd()
    }

    /// False if the lines did not fit.
    fn append(&mut self, lines: &[u8]) -> bool {
        self.len += lines.len();
        self.len <= JOURNAL_BYTES && rustix::io::write(&self.write_end, lines) == Ok(lines.len())
    }

    fn clear(&mut self) {
        let _ = unix::read_into(&self.read_end, &mut Vec::with_capacity(JOURNAL_BYTES));
        self.len = 0;
    }
}

/// The host's end of the socket that the shell reads.
#[derive(Debug)]
pub(super) struct Socket {
    fd: AsyncFd<OwnedFd>,
    /// A socket holds only a few hundred writes, and a burst of jobs can outrun the shell.
    unsent: Mutex<Vec<u8>>,
    blocked: Notify,
}

impl Socket {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let fd = unix::watch(socket.into(), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { fd, unsent: Mutex::default(), blocked: Notify::new() })
    }

    fn queue_line(&self, line: &str) {
        locked(&self.unsent).extend_from_slice(format!("{line}\n").as_bytes());
    }

    fn send(&self) {
        if self.flush().is_err() {
            self.blocked.notify_one();
        }
    }

    fn flush(&self) -> io::Result<()> {
        let mut unsent = locked(&self.unsent);
        while !unsent.is_empty() {
            let count = unix::write_quietly(&self.fd, &unsent)?;
            unsent.drain(..count);
        }
        Ok(())
    }

    /// Sends what was held up, until the shell dies. It never writes, so anything readable is its end.
    pub async fn serve(&self) {
        let read = |socket: &OwnedFd| unix::read_into(socket, &mut Vec::with_capacity(1));
        let catch_up = async {
            loop {
                self.blocked.notified().await;
                let _ = self.fd.async_io(Interest::WRITABLE, |_| self.flush()).await;
            }
        };
        tokio::select! {
            _ = self.fd.async_io(Interest::READABLE, read) => {}
            () = catch_up => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replay(fd: impl AsFd, known: &mut HashMap<String, String>) -> usize {
        let mut bytes = Vec::with_capacity(1 << 20);
        while unix::read_into(&fd, &mut bytes).is_ok_and(|count| count > 0) {}
        for line in str::from_utf8(&bytes).unwrap().lines() {
            match line.split_once('=') {
                Some((name, value)) => known.insert(name.into(), value.into()),
                None => known.remove(&line[1..]),
            };
        }
        bytes.len()
    }

    #[tokio::test]
    async fn whenever_the_host_dies_the_shell_learns_all_and_until_then_hears_little() {
        for jobs in (0..1500).step_by(13) {
            let (ours, theirs) = UnixStream::pair().unwrap();
            theirs.set_nonblocking(true).unwrap();
            let (mut facts, journal) = (Facts::default(), Journal::new().unwrap());
            let read_end = journal.read_end().try_clone_to_owned().unwrap();
            facts.set("J0".into(), "before the shell".into());
            facts.connect(Arc::new(Socket::new(ours).unwrap()), journal);
            for job in 1..=jobs {
                facts.set(format!("J{job}"), "123456:200".into());
                facts.set(format!("K{}", job / 400), job.to_string());
                facts.send();
                // Every hundredth job outlives several journals.
                facts.unset(&format!("J{}", if job % 100 == 0 { job.max(500) - 500 } else { job }));
                facts.send();
            }
            let mut known = HashMap::new();
            assert!(replay(&theirs, &mut known) <= 30 + jobs, "{jobs} jobs");
            replay(&read_end, &mut known);
            assert_eq!(known, facts.values, "{jobs} jobs");
        }
    }
}
