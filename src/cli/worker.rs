//! `jobwarden worker`: runs a server's jobs inside a sandbox, and speaks to it on stdin and stdout.

use super::exit::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Worker {
    /// Speak in lines of base64
    #[arg(long)]
    text: bool,
}

impl Worker {
    #[cfg(unix)]
    pub async fn execute(self) -> Outcome {
        let (input, output) = super::stdio::plain_streams()
            .map_err(Failure::of("a worker needs pipes for its stdin and stdout"))?;
        if self.text {
            jobwarden::tools::mcp::serve_as_text(input, output, jobwarden::serve_as_worker).await;
        } else {
            jobwarden::serve_as_worker(input, output).await;
        }
        Ok(0)
    }

    #[cfg(windows)]
    pub async fn execute(self) -> Outcome {
        let why = "a worker runs in a sandbox of Linux or macOS, and there is none on Windows";
        Err(Failure::from(jobwarden::ErrorKind::Unsupported.error(why)))
    }
}
