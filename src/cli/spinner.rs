//! A sign of life on stderr during a long wait.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use jobwarden::Stream;
use tokio::time::Instant;

use super::{describe, output, table, terminal};

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FIRST_FRAME: Duration = Duration::from_millis(500);
const FRAME: Duration = Duration::from_millis(100);

/// Does the work. If it takes a while and stderr is the terminal in front, a spinner shows meanwhile.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    let is_in_front = || stderr().is_terminal() && jobwarden::is_in_front(stderr()) == Some(true);
    if !is_in_front() || terminal::is_dumb() {
        return work.await;
    }
    let (began, mut frames) = (Instant::now(), 0);
    let done = loop {
        let pause = if frames == 0 { FIRST_FRAME } else { FRAME };
        match tokio::time::timeout(pause, &mut work).await {
            Ok(done) => break done,
            Err(_) if is_in_front() => {
                let (frame, time) =
                    (FRAMES[frames % FRAMES.len()], describe::duration(began.elapsed()));
                let cols = terminal::cells(Stream::Stderr).map_or(0, |(cols, _)| usize::from(cols));
                let line = table::cut(&format!("{frame} {what} ({time})"), cols.max(20) - 1);
                let _ = output::print_to_stderr(format!("\r{line}\x1b[K"));
                frames += 1;
            }
            Err(_) => {}
        }
    };
    if frames > 0 {
        let _ = output::print_to_stderr("\r\x1b[K");
    }
    done
}
