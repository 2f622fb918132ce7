//! The project's chores. Each is a module with its `Args` and a `run`.

mod dist;
mod program;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Chore {
    /// Build the release program and print its path
    Build,
    /// Pack the program, its manual page and its completions into an archive, and print its path
    Dist(dist::Args),
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Build => program::build().map(|path| println!("{}", path.display())),
        Chore::Dist(args) => dist::run(args),
    }
}
