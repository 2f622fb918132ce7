//! Keeps the pipes of jobs that are being ended open beyond the host's death.
//!
//! A client may kill the host while a job's handler of TERM runs, which would then die of SIGPIPE at
//! its next print. A descriptor that waits in a socket stays open, and the watchdog holds this socket.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

#[derive(Debug)]
pub(super) struct SpareReaders {
    sender: UnixDatagram,
    receiver: UnixDatagram,
    /// How many jobs need what waits in the socket.
    jobs: usize,
}

impl SpareReaders {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = UnixDatagram::pair()?;
        sender.set_nonblocking(true)?;
        receiver.set_nonblocking(true)?;
        Ok(Self { sender, receiver, jobs: 0 })
    }

    /// What the watchdog must hold, and never read.
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }

    /// Keeps the reading ends of one job's pipes. If the socket is full, that job goes without.
    pub fn keep(&mut self, readers: &[BorrowedFd<'_>]) {
        self.jobs += 1;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(readers));
        let _ = rustix::net::sendmsg(
            &self.sender,
            &[IoSlice::new(&[0])],
            &mut rights,
            SendFlags::empty(),
        );
    }

    /// Says that one of those jobs is gone. A socket is read in order, so all go with the last.
    pub fn release(&mut self) {
        self.jobs -= 1;
        // A read with no room for descriptors closes them.
        while self.jobs == 0 && self.receiver.recv(&mut [0]).is_ok() {}
    }
}
