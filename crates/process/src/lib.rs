//! How jobwarden talks to the operating system: every call on processes, pipes and terminals, and
//! all `unsafe`.
//!
//! This crate is an inner part of `jobwarden` and has no stable interface.

#[cfg(feature = "faults")]
pub mod faults;
#[allow(missing_docs)]
pub mod pool;
#[allow(missing_docs)]
pub mod unix;
