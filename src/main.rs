//! The `jobwarden` program.

mod cli;

fn main() {
    cli::main()
}
