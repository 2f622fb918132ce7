//! An answer on its way, which takes back what it consumed if it never arrives.

use jobwarden_core::protocol::{Lease, Reply};

use crate::undo::Undo;

pub(crate) struct Served {
    pub reply: Reply,
    /// Keep it once the caller has the reply.
    pub undo: Undo,
    /// What the caller then holds, and must release.
    pub lease: Option<Lease>,
}

impl Served {
    pub fn keep(self) -> Reply {
        self.undo.keep();
        self.reply
    }
}

impl From<Reply> for Served {
    fn from(reply: Reply) -> Self {
        Self { reply, undo: Undo::default(), lease: None }
    }
}
