//! The `jobwarden` program.

mod cli;

#[cfg(unix)]
fn main() {
    cli::main()
}

/// Windows gives the main thread 1 MiB of stack, which a build without optimisation overflows.
#[cfg(windows)]
fn main() -> std::io::Result<()> {
    const STACK_BYTES: usize = 8 << 20;
    let thread = std::thread::Builder::new().name("main".into()).stack_size(STACK_BYTES);
    let outcome: std::thread::Result<()> = thread.spawn(|| cli::main())?.join();
    outcome.map_err(|panic| std::panic::resume_unwind(panic))
}
