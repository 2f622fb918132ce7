//! Prints the output of several jobs by the time of its arrival, each line under its job's name.

use std::collections::VecDeque;
use std::io::IsTerminal;

use futures_util::{StreamExt, stream};
use jobwarden::{Chunk, Cursor, Job, JobInfo, Status, Stream};
use jobwarden_core::text::{Pattern, inert};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::lines::Lines;
use super::runs::{Runs, Step};
use super::{REDRAW_EVERY, note_gap};
use crate::cli::exit::Outcome;
use crate::cli::{describe, output, terminal};

/// One of the jobs.
pub struct Part {
    job: Job,
    from: Cursor,
    /// The end of its output when the command began.
    end: u64,
    name: Option<String>,
    prefix: String,
    lines: Lines,
    unprinted: VecDeque<Chunk>,
    shows_ends: bool,
    /// Its last run that has been followed to the end.
    pub ended: Option<JobInfo>,
}

impl Part {
    pub fn new(job: Job, name: Option<String>, from: Cursor, end: u64, lines: Lines) -> Self {
        Self {
            job,
            from,
            end,
            name,
            prefix: String::new(),
            lines,
            unprinted: VecDeque::new(),
            shows_ends: false,
            ended: None,
        }
    }

    /// Has a line say how each of its runs has ended.
    pub fn showing_ends(self) -> Self {
        Self { shows_ends: true, ..self }
    }

    fn label(&self) -> String {
        self.name.as_deref().map_or_else(|| self.job.id().to_string(), inert)
    }

    fn under_name(&self, text: &str) -> String {
        text.lines().map(|line| format!("{}{line}\n", self.prefix)).collect()
    }

    fn text_of(&mut self, chunk: &Chunk, only: Option<Stream>) -> String {
        if only.is_some_and(|only| only != chunk.stream) {
            return String::new();
        }
        let text = self.lines.push(&chunk.bytes, chunk.time);
        self.under_name(&text)
    }

    fn finish(&mut self) -> String {
        let text = self.lines.finish();
        self.under_name(&text)
    }

    /// Reads the next page of what was there, if the last has been printed.
    async fn refill(&mut self) -> Outcome<()> {
        while self.unprinted.is_empty() && self.from.offset() < self.end {
            let page = self.job.read_raw(self.from, PAGE_BYTES).await?;
            note_gap(page.skipped, &page.job);
            self.end = if page.more { self.end } else { page.next.offset() };
            self.from = page.next;
            self.unprinted = page.chunks.into();
        }
        Ok(())
    }
}

const PAGE_BYTES: usize = 256 << 10;

/// `follow` says for each job whether its name is followed. Without it, only what is there is printed.
pub async fn print(
    parts: &mut [Part],
    only: Option<Stream>,
    follow: Option<Vec<bool>>,
    pattern: Option<&Pattern>,
) -> Outcome<()> {
    let width = parts.iter().map(|part| part.label().width()).max().unwrap_or(0);
    for part in parts.iter_mut() {
        let label = part.label();
        part.prefix = format!("{label}{} | ", " ".repeat(width - label.width()));
    }
    loop {
        for part in parts.iter_mut() {
            part.refill().await?;
        }
        let waiting = parts.iter_mut().filter(|part| !part.unprinted.is_empty());
        let Some(part) = waiting.min_by_key(|part| part.unprinted[0].time) else { break };
        if let Some(chunk) = part.unprinted.pop_front() {
            output::print_in_pool(part.text_of(&chunk, only)).await?;
        }
    }
    match follow {
        Some(by_name) => {
            let shows_progress = pattern.is_none() && std::io::stdout().is_terminal();
            print_live(parts, by_name, only, shows_progress).await
        }
        None => output::print(parts.iter_mut().map(Part::finish).collect::<String>()),
    }
}

/// Lines that have no end yet, such as progress bars, stay at the bottom and are redrawn.
async fn print_live(
    parts: &mut [Part],
    by_name: Vec<bool>,
    only: Option<Stream>,
    shows_progress: bool,
) -> Outcome<()> {
    let steps_of = |(at, (part, by_name)): (usize, (&Part, bool))| {
        let runs = Runs::new(part.job.clone(), part.name.clone().filter(|_| by_name), part.from);
        let next =
            move |mut runs: Runs| async move { Some(((at, runs.next().await.transpose()?), runs)) };
        stream::unfold(runs, next).boxed_local()
    };
    let mut steps = stream::select_all(parts.iter().zip(by_name).enumerate().map(steps_of));
    let (mut redraw, mut drawn_rows, mut is_stale) = (tokio::time::interval(REDRAW_EVERY), 0, true);
    redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            step = steps.next() => {
                let Some((at, step)) = step else { return output::print(erase(drawn_rows)) };
                let text = text_of_step(&mut parts[at], step?, only);
                if !text.is_empty() {
                    output::print_in_pool(erase(std::mem::take(&mut drawn_rows)) + &text).await?;
                }
                is_stale = true;
            }
            _ = redraw.tick(), if shows_progress && is_stale => {
                let rows: Vec<String> = parts.iter().filter_map(progress_row).collect();
                output::print(erase(std::mem::replace(&mut drawn_rows, rows.len())) + &rows.concat())?;
                is_stale = false;
            }
        }
    }
}

fn text_of_step(part: &mut Part, step: Step, only: Option<Stream>) -> String {
    match step {
        Step::Page(page) => {
            note_gap(page.skipped, &page.job);
            let mut text: String =
                page.chunks.iter().map(|chunk| part.text_of(chunk, only)).collect();
            if page.done {
                text += &part.finish();
                if part.shows_ends {
                    text += &part.under_name(&end_line(&page.job));
                }
                part.ended = Some(page.job);
            }
            text
        }
        Step::NextRun(id) => part.under_name(&format!("[started again as {id}]")),
    }
}

fn end_line(job: &JobInfo) -> String {
    match job.detail.as_deref().filter(|_| job.status != Status::Killed) {
        Some(detail) => format!("[{}: {}]", describe::state(job), inert(detail)),
        None => format!("[{}]", describe::state(job)),
    }
}

/// It is cut to the terminal's width, as a row that wraps could not be erased.
fn progress_row(part: &Part) -> Option<String> {
    let line = Some(part.lines.pending_text()).filter(|line| !line.is_empty())?;
    let mut room = terminal::size().map_or(80, |size| usize::from(size.cols())).saturating_sub(1);
    let fits =
        |c: &char| room.checked_sub(c.width().unwrap_or(8)).map(|left| room = left).is_some();
    Some(format!("{}{line}", part.prefix).chars().take_while(fits).chain(['\n']).collect())
}

fn erase(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A\r\x1b[J") }
}
