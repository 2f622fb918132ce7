//! How `top` looks.

use std::collections::HashSet;

use jobwarden_core::text::inert;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Block, Borders, Paragraph, Table};

use super::board::{Board, Row};
use crate::cli::{describe, table};

const HEADINGS: [&str; 9] =
    ["JOB", "NAME", "SESSION", "STATUS", "AGE", "CPU", "MEMORY", "PORTS", "COMMAND"];
/// The columns that give way to the command on a narrow terminal, in that order.
const OPTIONAL: [usize; 3] = [2, 4, 6];
const NUMBERS: std::ops::RangeInclusive<usize> = 4..=6;
const WIDEST: usize = 32;
const LEAST_COMMAND: usize = 8;
const GAP: usize = 2;
const KEYS: [(&str, &str); 6] = [
    ("↑↓", "select"),
    ("a", "attach"),
    ("k", "kill"),
    ("r", "restart"),
    ("h", "hide ended"),
    ("q", "quit"),
];

pub fn board(frame: &mut Frame<'_>, board: &mut Board) {
    let most = usize::from(frame.area().height) * 3 / 5;
    let table_rows = (board.rows.len() + 2).min(most.max(2)) as u16;
    let heights = [
        Constraint::Length(1),
        Constraint::Length(table_rows),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, middle, lower, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(summary(board), top);
    jobs(frame, board, middle);
    output(frame, board, lower);
    frame.render_widget(footer(board), bottom);
}

fn coloured(colour: Color) -> Style {
    if table::has_colour() { Style::new().fg(colour) } else { Style::new() }
}

fn summary(board: &Board) -> Line<'static> {
    let live: Vec<_> = board.rows.iter().map(|row| &row.job).filter(|job| job.is_alive()).collect();
    let sessions = live.iter().map(|job| &job.session).collect::<HashSet<_>>().len();
    let mut line = Line::from("jobwarden".bold());
    if board.looked_at.is_some() {
        line += Span::raw(format!(
            "  {} in {}",
            describe::count(live.len(), "live job"),
            describe::count(sessions, "session")
        ));
    }
    if let waiting @ 1.. = live.iter().filter(|job| job.waiting_for_input).count() {
        line +=
            Span::styled(format!("  {waiting} waiting for input"), coloured(Color::Yellow).bold());
    }
    line
}

fn cells(Row { job, load, .. }: &Row) -> [Line<'static>; 9] {
    let colour = describe::colour(job)
        .map(|colour| Color::Indexed(anstyle::Ansi256Color::from_ansi(colour).0));
    [
        job.id.to_string().into(),
        describe::name(job).into(),
        job.session.to_string().into(),
        Span::styled(describe::state(job), colour.map(coloured).unwrap_or_default()).into(),
        describe::age(job).into(),
        load.map(|load| format!("{:.0}%", load * 100.0)).unwrap_or_default().into(),
        job.usage
            .as_ref()
            .map(|usage| describe::size(usage.memory_bytes))
            .unwrap_or_default()
            .into(),
        describe::ports(job).into(),
        describe::command(job).into(),
    ]
}

fn jobs(frame: &mut Frame<'_>, board: &mut Board, area: Rect) {
    let (headings, rows) =
        (HEADINGS.map(Line::from), board.rows.iter().map(cells).collect::<Vec<_>>());
    let widest = |at: usize| rows.iter().chain([&headings]).map(|row| row[at].width()).max();
    let mut widths: Vec<_> =
        (0..HEADINGS.len() - 1).map(|at| widest(at).map(|width| width.min(WIDEST))).collect();
    for at in OPTIONAL {
        if widths.iter().flatten().map(|width| width + GAP).sum::<usize>() + LEAST_COMMAND
            > area.width.into()
        {
            widths[at] = None;
        }
    }
    let row = |cells: [Line<'static>; 9]| {
        let shown = cells.into_iter().enumerate().filter(|(at, _)| widths.get(*at) != Some(&None));
        widgets::Row::new(
            shown.map(|(at, cell)| if NUMBERS.contains(&at) { cell.right_aligned() } else { cell }),
        )
    };
    let constraints = widths.iter().flatten().map(|width| Constraint::Length(*width as u16));
    let table = Table::new(rows.into_iter().map(row), constraints.chain([Constraint::Fill(1)]))
        .header(row(headings).bold().top_margin(1))
        .column_spacing(GAP as u16)
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut board.table);
}

fn output(frame: &mut Frame<'_>, board: &Board, area: Rect) {
    let Some(Row { job, .. }) = board.selected() else {
        let empty = if board.looked_at.is_some() {
            "No jobs. Start one with `jobwarden start`."
        } else {
            ""
        };
        return frame.render_widget(empty.dim(), area);
    };
    let title = Line::from(vec!["─ ".into(), describe::label(job).bold(), " ".into()]);
    let block = Block::new().borders(Borders::TOP).title(title);
    let last = board.output.lines().rev().take(block.inner(area).height.into());
    let mut lines: Vec<Line<'_>> =
        last.map(|line| inert(&line.replace('\t', "    ")).into()).collect();
    lines.reverse();
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

fn footer(board: &Board) -> Line<'static> {
    if let Some((action, Row { job, .. })) = &board.question {
        return Line::styled(
            format!("{action:?} {}? y/n", describe::label(job)),
            coloured(Color::Red).bold(),
        );
    }
    let news = Some(&board.message).filter(|message| !message.is_empty()).or(board.fault.as_ref());
    if let Some(news) = news {
        return Line::styled(inert(news), coloured(Color::Yellow));
    }
    let key = |(key, action): (&'static str, &str)| {
        let action = if key == "h" && board.hides_ended { "show ended" } else { action };
        [key.bold(), format!(" {action}  ").dim()]
    };
    KEYS.into_iter().flat_map(key).collect()
}
