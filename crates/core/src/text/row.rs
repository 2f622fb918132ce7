//! One row of cleaned text, and how a run of equal lines is written.

/// A line, a piece of a long one, or a run of equal lines.
#[derive(Debug, Clone, Default)]
pub(super) struct Row {
    pub text: String,
    /// Where the row was first drawn.
    pub start: u64,
    /// The same for the last line of a run.
    pub last: u64,
    pub count: u64,
    pub newline: bool,
    pub continues: bool,
    pub lossy: bool,
    /// The cursor has come back to the row since it first had text.
    pub redrawn: bool,
    /// The row is a run that is written out in full.
    pub unfolded: bool,
    /// The row is a marker, and no text of the job's.
    pub is_marker: bool,
}

impl Row {
    pub fn marker(text: String, start: u64) -> Self {
        Self {
            text,
            start,
            last: start,
            count: 1,
            newline: true,
            is_marker: true,
            ..Self::default()
        }
    }

    pub fn line_len(&self) -> usize {
        self.text.len() + usize::from(self.newline)
    }

    /// The length of the note that stands for the rest of a run, if it is worth having.
    pub fn note_len(&self) -> Option<usize> {
        let more = self.count.checked_sub(1).filter(|&more| more >= 2 && !self.unfolded)?;
        let len = "[repeated  more times]\n".len() + more.ilog10() as usize + 1;
        (more.saturating_mul(self.line_len() as u64) > len as u64).then_some(len)
    }

    pub fn size(&self) -> usize {
        match self.note_len() {
            Some(note) => self.line_len() + note,
            None => self.line_len() * self.count as usize,
        }
    }

    pub fn write(&self, output: &mut String) {
        let folded = self.note_len().is_some();
        for _ in 0..if folded { 1 } else { self.count } {
            output.push_str(&self.text);
            output.extend(self.newline.then_some('\n'));
        }
        if folded {
            output.push_str(&format!("[repeated {} more times]\n", self.count - 1));
        }
    }

    pub fn is_whole_line(&self) -> bool {
        self.newline && !self.continues && !self.is_marker
    }
}
