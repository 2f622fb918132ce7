//! The lines that are shown of an omitted middle.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Clone)]
pub(super) struct Excerpt {
    pub raw: Range<u64>,
    pub text: String,
    pub lossy: bool,
    /// Whether `text` is the line as it was printed: not cut, and with no note.
    pub is_exact: bool,
    pub is_error: bool,
}

/// Lines by their offset. Each stretch of adjacent lines is headed by its cursor.
#[derive(Debug, Default)]
pub(super) struct Excerpts {
    lines: BTreeMap<u64, Excerpt>,
    size: usize,
}

impl Excerpts {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// How many bytes [`write`](Self::write) adds.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn lossy(&self) -> bool {
        self.lines.values().any(|line| line.lossy)
    }

    pub fn has_error(&self) -> bool {
        self.lines.values().any(|line| line.is_error)
    }

    pub fn contains(&self, start: u64) -> bool {
        self.lines.contains_key(&start)
    }

    /// What lies between the stretches.
    pub fn gaps(&self) -> Vec<Range<u64>> {
        let pairs = self.lines.values().zip(self.lines.keys().skip(1));
        pairs.map(|(line, &next)| line.raw.end..next).filter(|gap| !gap.is_empty()).collect()
    }

    /// Adds a line, unless that takes more than `room` in all. Returns whether it is there now.
    pub fn add(&mut self, line: Excerpt, room: usize) -> bool {
        let Range { start, end } = line.raw;
        if let Some(known) = self.lines.get_mut(&start) {
            known.is_error |= line.is_error;
            return true;
        }
        let before = self.lines.range(..end).next_back().map(|(_, line)| line.raw.end);
        // A very long line is read in pieces, and another of them may be here already.
        if before.is_some_and(|before| before > start) {
            return true;
        }
        let follows = before == Some(start);
        let leads = self.lines.contains_key(&end);
        let added = line.text.len() + 1 + if follows { 0 } else { heading_len(start) };
        let size = self.size + added - if leads { heading_len(end) } else { 0 };
        if size <= room {
            self.size = size;
            self.lines.insert(start, line);
        }
        size <= room
    }

    /// Gives up the lines that go on from `edge`, where the start ends. Returns their size.
    pub fn take_leading(&mut self, mut edge: u64) -> usize {
        let mut taken = 0;
        while let Some(first) = self.lines.first_entry()
            && first.get().is_exact
            && *first.key() == edge
        {
            let line = first.remove();
            (edge, taken) = (line.raw.end, taken + line.text.len() + 1);
        }
        self.measure();
        taken
    }

    /// The same for the lines that lead up to `edge`, where the end starts.
    pub fn take_trailing(&mut self, mut edge: u64) {
        while let Some(last) = self.lines.last_entry()
            && last.get().is_exact
            && last.get().raw.end == edge
        {
            edge = last.remove().raw.start;
        }
        self.measure();
    }

    /// Drops the lines that the start or the end has come to show.
    pub fn keep_within(&mut self, omitted: &Range<u64>) {
        self.lines.retain(|&start, line| line.raw.end > omitted.start && start < omitted.end);
        self.measure();
    }

    pub fn write(&self, output: &mut String, cursor: &dyn Fn(u64) -> u64) {
        let mut end = None;
        for (&start, line) in &self.lines {
            if end != Some(start) {
                output.push_str(&format!("[cursor={}]\n", cursor(start)));
            }
            output.push_str(&line.text);
            output.push('\n');
            end = Some(line.raw.end);
        }
    }

    fn measure(&mut self) {
        let mut text = String::new();
        self.write(&mut text, &|at| at);
        self.size = text.len();
    }
}

fn heading_len(cursor: u64) -> usize {
    "[cursor=]\n".len() + cursor.max(1).ilog10() as usize + 1
}
