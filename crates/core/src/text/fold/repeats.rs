//! Tells new failures from old ones, and marks what an earlier result has shown.

use std::ops::Range;

use super::kinds::Kind;
use super::memory::Index;
use super::outline::{Line, Outline, Reason};

/// Marks the repeated lines. Returns the reports that stay whole: the new ones, or else the first.
pub(super) fn mark(outline: &mut Outline, index: &Index) -> Vec<Range<usize>> {
    let lists_failures = outline.lists_failures();
    let Outline { lines, reports, .. } = outline;
    let is_news = |line: &Line| {
        (line.names_failure() || matches!(line.kind, Kind::Error | Kind::Crash)) && !index.has(line)
    };
    let is_new = |report: &&Range<usize>| lines[(*report).clone()].iter().any(is_news);
    let mut whole: Vec<_> = reports.iter().filter(is_new).cloned().collect();
    if whole.is_empty() {
        whole.extend(reports.first().cloned());
    }

    // A header can go with its report, if nothing is left under it and the name stands elsewhere.
    let is_needed =
        |line: &Line| line.names_failure() && !(lists_failures && line.kind == Kind::Header);
    let mut may_fold: Vec<_> = lines.iter().map(|it| !it.stays && !is_needed(it)).collect();
    whole.iter().for_each(|report| may_fold[report.clone()].fill(false));

    let mut at = 0;
    while at < lines.len() {
        let open = (at..lines.len()).take_while(|at| may_fold[*at] && lines[*at].fold.is_none());
        let Some((count, job)) = index.repeated(open.map(|at| &lines[at])) else {
            at += 1;
            continue;
        };
        // Two pieces of one job's output have lost what lay between them, which one marker would hide.
        let fold = Some(Reason::Shown(job));
        if at > 0 && lines[at - 1].fold == fold && !lines[at].is_heading() {
            lines[at - 1].fold = None;
            at += 1 + lines[at..].iter().take_while(|line| line.is_blank()).count();
            continue;
        }
        // One line alone is not worth a marker, unless it joins a fold beside it.
        let is_folded = |at: usize| lines.get(at).is_some_and(|line| line.fold.is_some());
        let is_repeat = count > 1 || is_folded(at + 1) || (at > 0 && is_folded(at - 1));
        if is_repeat && !lines[at..at + count].iter().all(Line::is_blank) {
            lines[at..at + count].iter_mut().for_each(|line| line.fold = fold);
        }
        at += count;
    }
    for report in reports.iter() {
        let lines = &mut lines[report.clone()];
        if lines.iter().any(|line| line.stays || (line.fold.is_none() && !line.is_blank())) {
            lines.iter_mut().filter(|it| it.kind == Kind::Header).for_each(|it| it.fold = None);
        }
    }
    whole
}
