//! Which clients of a session have persisted a state. The states themselves are never stored: this
//! is how a later server knows that they were lost.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jobwarden_core::lock::locked;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::disk;

const MOST_KEEPERS: usize = 1024;

/// The clients that have persisted a state, the latest last.
#[derive(Debug, Default)]
pub struct Keepers {
    /// None where this process does not serve the session.
    path: Option<PathBuf>,
    clients: Mutex<Vec<Keeper>>,
    /// Held during a write, which no one who only asks has to wait for.
    writing: Mutex<()>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Keeper {
    name: String,
    /// A later connection, which may be the same agent's, has been told of this state.
    has_successor: bool,
}

impl Keepers {
    /// Those of the session in `dir`. A file that cannot be read names none.
    pub(crate) fn read(dir: &Path) -> Self {
        let path = dir.join("keepers");
        let clients = std::fs::read(&path).ok().and_then(|it| serde_json::from_slice(&it).ok());
        Self {
            path: Some(path),
            clients: Mutex::new(clients.unwrap_or_default()),
            ..Self::default()
        }
    }

    /// Adds a client, and says whether it is new.
    pub fn add(&self, name: &str) -> bool {
        let mut clients = locked(&self.clients);
        let is_new = clients.iter().all(|it| it.name != name);
        if is_new {
            let excess = clients.len().saturating_sub(MOST_KEEPERS - 1);
            clients.drain(..excess);
            clients.push(Keeper { name: name.into(), has_successor: false });
        }
        is_new
    }

    /// Removes a client, and says whether it was there.
    pub fn remove(&self, name: &str) -> bool {
        locked(&self.clients).extract_if(.., |it| it.name == name).count() > 0
    }

    /// Whether the new client `name` may be one of these that has connected again. Only a client that
    /// chose no name gets another each time, which is a UUID. Each is given one successor.
    pub fn succeed(&self, name: &str) -> bool {
        let is_unnamed = |name: &str| Uuid::try_parse(name).is_ok();
        let mut has_predecessor = false;
        for other in
            locked(&self.clients).iter_mut().filter(|it| is_unnamed(name) && is_unnamed(&it.name))
        {
            has_predecessor |= !std::mem::replace(&mut other.has_successor, true);
        }
        has_predecessor
    }

    /// Writes them to the disk.
    pub fn save(&self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let _writing = locked(&self.writing);
        let text = serde_json::to_vec(&*locked(&self.clients))?;
        let new = path.with_extension("new");
        disk::create(&new)?.write_all(&text)?;
        std::fs::rename(new, path)
    }
}
