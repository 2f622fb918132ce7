//! `jobwarden top`: a live view of every session's jobs.

mod board;
mod draw;
mod keys;

use std::io::{self, Stdout};
use std::time::Duration;

use clap::Args;
use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture, LocalBoxFuture};
use jobwarden::{JobId, Kill, Read, Result, Session, Signal, Wait};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use tokio::task::JoinSet;

use super::attach::{self, Manner, Parting};
use super::exit::{self, Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::terminal::{Keyboard, Mode};
use super::units::parse_duration;
use super::{describe, lookup, output};
use board::{Action, Board, Row, Survey};
use keys::Press;

const LEAST_INTERVAL: Duration = Duration::from_millis(100);
const OUTPUT_LINES: usize = 200;
const OUTPUT_BYTES: usize = 64 << 10;

const EXAMPLES: &str = "\
Examples:
  jobwarden top
  jobwarden top --session agent --interval 5s

Keys: Up and Down select, a or Enter attaches, k kills, r restarts, h hides ended jobs, q quits.";

/// Watch every session's jobs, and kill, restart or attach to one
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Top {
    /// The time between two looks
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = parse_duration)]
    interval: Duration,
    #[command(flatten)]
    manner: Manner,
}

/// Work that goes on beside the keyboard, so that a slow session never freezes the view.
type Pending<'a, T> = Fuse<LocalBoxFuture<'a, T>>;

impl Top {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        attach::require_terminal("top", "`jobwarden ls --json`")?;
        let mut signals = attach::catch_signals()?;
        let mut sessions = tokio::select! {
            sessions = lookup::in_view(settings) => sessions?,
            signal = signals.next_ending() => return Ok(exit::of_signal(signal)),
        };
        let (mut screen, mut keyboard) = (FullScreen::enter()?, Keyboard::open());
        let (mut board, mut actions) = (Board::default(), JoinSet::new());
        let mut survey = look(settings, sessions.clone(), Duration::ZERO);
        let mut reading: Pending<String> = Fuse::terminated();
        loop {
            screen.draw(&mut board)?;
            let selected = board.selected().map(|row| row.job.id);
            let mut is_stale = false;
            tokio::select! {
                found = &mut survey => {
                    sessions.clone_from(&found.sessions);
                    board.update(found);
                    survey = look(settings, sessions.clone(), self.interval.max(LEAST_INTERVAL));
                    is_stale = reading.is_terminated();
                }
                text = &mut reading => board.output = text,
                Some(Ok(done)) = actions.join_next() => {
                    (board.message, board.new_run) = done;
                    survey = look(settings, sessions.clone(), Duration::ZERO);
                }
                signal = signals.next() => if signal != Signal::Winch {
                    return Ok(exit::of_signal(signal));
                },
                bytes = keyboard.next() => {
                    let Some(bytes) = bytes else { return Ok(exit::of_signal(Signal::Hup)) };
                    for press in keys::decode(&bytes) {
                        board.message.clear();
                        match (press, board.question.take(), board.selected().cloned()) {
                            (Press::Yes, Some((Action::Restart, row)), _) => {
                                board.message = format!("restarting {}…", describe::label(&row.job));
                                actions.spawn(restart(row));
                            }
                            (Press::Yes, Some((Action::Kill, row)), _) => {
                                board.message = format!("ending {}…", describe::label(&row.job));
                                actions.spawn(kill(row).map(|message| (message, None)));
                            }
                            (_, Some(_), _) => {}
                            (Press::Quit, ..) => return Ok(SUCCESS),
                            (Press::Move(rows), ..) => board.step(rows),
                            (Press::Kill, _, Some(row)) if row.job.is_alive() => {
                                board.question = Some((Action::Kill, row));
                            }
                            (Press::Restart, _, Some(row)) => board.question = Some((Action::Restart, row)),
                            (Press::HideEnded, ..) => {
                                board.hides_ended = !board.hides_ended;
                                survey = look(settings, sessions.clone(), Duration::ZERO);
                            }
                            (Press::Attach, _, Some(row)) => {
                                drop(screen);
                                let parting = async {
                                    let job = row.session.job(row.job.id).await?;
                                    self.manner.attach(&job, &mut keyboard, &mut signals).await
                                };
                                match parting.await {
                                    Ok(Parting::Signalled(signal)) => return Ok(exit::of_signal(signal)),
                                    Err(Failure::Error(error)) => board.message = error.message,
                                    _ => {}
                                }
                                screen = FullScreen::enter()?;
                                survey = look(settings, sessions.clone(), Duration::ZERO);
                                break;
                            }
                            _ => {}
                        }
                    }
                }
            }
            if board.selected().map(|row| row.job.id) != selected {
                (board.output, is_stale) = (String::new(), true);
            }
            if let Some(row) = board.selected().filter(|_| is_stale).cloned() {
                reading =
                    async move { last_output(&row).await.unwrap_or_else(|error| error.message) }
                        .boxed_local()
                        .fuse();
            }
        }
    }
}

fn look(settings: &Settings, known: Vec<Session>, pause: Duration) -> Pending<'_, Survey> {
    let look = async move {
        tokio::time::sleep(pause).await;
        // Finding far sessions anew would cost a login each time.
        let found = if settings.is_far() && !known.is_empty() {
            Ok(known)
        } else {
            lookup::in_view(settings).await
        };
        Survey::of(found).await
    };
    look.boxed_local().fuse()
}

async fn last_output(Row { session, job, .. }: &Row) -> Result<String> {
    if job.pty
        && let Some(screen) = session.read(job.id, Read::screen().peek()).await?.screen
        && screen.full_screen
    {
        return Ok(screen.text);
    }
    Ok(session
        .read(job.id, Read::tail(OUTPUT_LINES).max_bytes(OUTPUT_BYTES).peek())
        .await?
        .text
        .output)
}

async fn kill(Row { session, job, .. }: Row) -> String {
    let kill = Kill::default().reason("a person ended it in jobwarden top").max_bytes(0).peek();
    match session.kill(job.id, kill).await {
        Ok(report) => format!("{} {}", describe::label(&job), describe::state(&report.job)),
        Err(error) => error.message,
    }
}

/// What to tell the person, and the new run.
async fn restart(Row { session, job, .. }: Row) -> (String, Option<JobId>) {
    match session.restart(job.id, Wait::secs(0).max_bytes(0).peek()).await {
        Ok(report) => {
            let new_run = report.job.id;
            (format!("{} is started again as {new_run}", describe::label(&job)), Some(new_run))
        }
        Err(error) => (error.message, None),
    }
}

/// The alternate screen in raw mode, until it is dropped.
struct FullScreen {
    terminal: Terminal<CrosstermBackend<Stdout>>,
    _mode: Mode,
}

impl FullScreen {
    fn enter() -> Outcome<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(io::stdout()));
        let screen = Self {
            terminal: terminal.map_err(Failure::of("the terminal cannot be used"))?,
            _mode: Mode::raw()?,
        };
        output::print("\x1b[?1049h\x1b[H\x1b[2J")?;
        Ok(screen)
    }

    fn draw(&mut self, board: &mut Board) -> Outcome<()> {
        let drawn = self.terminal.draw(|frame| draw::board(frame, board));
        drawn.map(drop).map_err(Failure::of("the terminal cannot be drawn on"))
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = output::print("\x1b[0m\x1b[?1049l\x1b[?25h");
    }
}
