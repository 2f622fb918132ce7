//! Sessions in other processes. The ignored tests need the servers of `cargo xtask remote`.

mod launching;
mod listening;
mod servers;
mod site;
mod via;
mod wire;
