//! Claims: one empty file for each session that a host has opened and not closed.
//!
//! A lock says only that somebody holds it, and nothing once its file is deleted or its holder has
//! died. A claim names the host, and stays until its jobs are known to be gone. All claims share
//! one directory, so that a short listing finds every dead host of a home with many sessions.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jobwarden_core::{Result, SessionName};

use crate::disk::{self, fault};
use crate::file_name;
use crate::home::Store;
use crate::lock::lock_session;

/// A host's word that it may have jobs in a session.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The host, as the [`Trace::boot`](crate::Trace::boot) of its jobs has it.
    pub host: u128,
    /// The start that the tags of its jobs share.
    pub tag_prefix: u64,
    /// The session.
    pub session: SessionName,
}

impl Claim {
    /// A claim that is not yet in any home.
    pub fn new(host: u128, tag_prefix: u64, session: SessionName) -> Self {
        Self { host, tag_prefix, session }
    }

    fn path(&self, home: &Path) -> PathBuf {
        let session = file_name::of(&self.session);
        home.join(format!("claims/{:032x}-{}-{session}", self.host, self.tag_prefix))
    }

    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(3, '-');
        let host = u128::from_str_radix(parts.next()?, 16).ok()?;
        Some(Self::new(host, parts.next()?.parse().ok()?, file_name::parse(parts.next()?)?))
    }
}

/// A claim of this process. Dropping it withdraws the claim.
#[derive(Debug)]
pub(crate) struct OwnClaim(PathBuf);

impl OwnClaim {
    pub fn make(store: &Store, claim: &Claim) -> io::Result<Self> {
        let path = claim.path(store.root());
        disk::create(&path).map(|_| Self(path))
    }
}

impl Drop for OwnClaim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Store {
    /// The claims of all hosts, living or not.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        let dir = self.root().join("claims");
        let entries = disk::list(&dir).map_err(|error| fault(&dir, &error))?;
        Ok(entries.iter().filter_map(|entry| Claim::parse(entry.file_name().to_str()?)).collect())
    }

    /// Removes the claim of a host whose jobs are gone.
    pub fn remove_claim(&self, claim: &Claim) {
        let _ = fs::remove_file(claim.path(self.root()));
    }

    /// Removes the claim of a host that cannot be seen from here, such as one of an earlier boot,
    /// if it is as old as the oldest job that is kept and its session is not being served.
    pub fn expire_claim(&self, claim: &Claim) {
        let made = claim.path(self.root()).metadata().and_then(|file| file.modified());
        let dir = Self::session_dir(self.root(), &claim.session);
        if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age >= self.limits().keep))
            && (!dir.exists() || lock_session(&dir, Duration::ZERO).is_ok())
        {
            self.remove_claim(claim);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_read_back_from_its_name_and_no_part_of_a_name_is_the_same_claim() {
        let claim = Claim::new(u128::MAX - 5, 1_234_567_890, "mcp-5f0c-9a1e".parse().unwrap());
        let path = claim.path(Path::new("/"));
        let name = path.file_name().unwrap().to_str().unwrap();
        assert_eq!(Claim::parse(name).as_ref(), Some(&claim));
        for cut in 1..name.len() {
            assert_ne!(Claim::parse(&name[..cut]).as_ref(), Some(&claim));
            assert_ne!(Claim::parse(&name[cut..]).as_ref(), Some(&claim));
        }
    }
}
