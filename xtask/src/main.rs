//! The project's chores. Each is a module with its `Args` and a `run`.

#[cfg(target_os = "linux")]
mod bench;
mod dist;
mod fitting;
mod packages;
mod program;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod stress;
mod target;
mod types;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Chore {
    /// Measure jobwarden beside the bare system calls and its peers
    #[cfg(target_os = "linux")]
    Bench(bench::Args),
    /// Build the release program and print its path
    Build,
    /// Pack the program, its manual page and its completions into an archive for each system, and print their paths
    Dist(dist::Args),
    /// Measure how often fitted output holds the cause, on an archive of labelled failure logs
    Fitting(fitting::Args),
    /// Test links against a real sshd and Slurm cluster (needs root)
    #[cfg(target_os = "linux")]
    Remote(remote::Args),
    /// Run a seeded mix of jobs and host kills, and check that nothing is left behind
    #[cfg(target_os = "linux")]
    Stress(stress::Args),
    /// Write the types of the Python and Node packages, from the tools' definitions
    Types,
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        #[cfg(target_os = "linux")]
        Chore::Bench(args) => bench::run(&args),
        Chore::Build => program::build().map(|path| println!("{}", path.display())),
        Chore::Dist(args) => dist::run(args),
        Chore::Fitting(args) => fitting::run(&args),
        #[cfg(target_os = "linux")]
        Chore::Remote(args) => remote::run(args),
        #[cfg(target_os = "linux")]
        Chore::Stress(args) => stress::run(args),
        Chore::Types => types::run(),
    }
}
