//! On macOS every orphan goes to launchd, so there is nothing to adopt.

use crate::unix::Identity;

pub fn adopt_orphans() {}

pub fn without_adopting<T>(double_fork: impl FnOnce() -> T) -> T {
    double_fork()
}

#[derive(Debug)]
pub struct Ancestor;

impl Ancestor {
    pub fn new(_tag: u64, _born: u64, _pipes: &[u64], _is_released: bool) -> Option<Self> {
        None
    }
}

pub fn orphans_of_system(_prefix: u64) -> Vec<Identity> {
    Vec::new()
}

pub fn give_up_orphans(_prefix: u64, _tag: u64) -> Option<(Ancestor, Vec<Identity>)> {
    None
}
