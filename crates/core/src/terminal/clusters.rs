//! Fits a character and its combining marks into one cell.
//!
//! An avt cell holds one `char`, and a mark would take a cell of its own, which shifts the rest of
//! the row. So the cell gets a stand-in of the base's width, which scrolls and is erased like any
//! character and is spelled out when the screen is read.

use std::collections::HashMap;

/// The end of the last private-use plane, one cell wide.
const NARROW: u32 = 0x10_F000;
/// The unassigned end of the last ideographic plane, two cells wide.
const WIDE: u32 = 0x3_F000;
const MAX_CLUSTERS: usize = 4000;
const MAX_CLUSTER_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Clusters {
    spellings: Vec<String>,
    stand_ins: HashMap<(char, char), char>,
}

impl Clusters {
    /// The stand-in for a cell's character with one more mark, unless a bound is reached.
    pub fn join(&mut self, base: char, mark: char, wide: bool) -> Option<char> {
        if let Some(&known) = self.stand_ins.get(&(base, mark)) {
            return Some(known);
        }
        let mut spelling = String::new();
        self.spell(base, &mut spelling);
        spelling.push(mark);
        if spelling.len() > MAX_CLUSTER_BYTES || self.spellings.len() == MAX_CLUSTERS {
            return None;
        }
        let first = if wide { WIDE } else { NARROW };
        let stand_in = char::from_u32(first + self.spellings.len() as u32)?;
        self.spellings.push(spelling);
        self.stand_ins.insert((base, mark), stand_in);
        Some(stand_in)
    }

    /// Appends the text that a cell's character stands for.
    pub fn spell(&self, ch: char, text: &mut String) {
        match index(ch).and_then(|index| self.spellings.get(index)) {
            Some(spelling) => text.push_str(spelling),
            None => text.push(ch),
        }
    }
}

/// Whether output that holds this character would be mistaken for a cluster.
pub(super) fn is_reserved(ch: char) -> bool {
    index(ch).is_some()
}

fn index(ch: char) -> Option<usize> {
    let code = u32::from(ch);
    let index = (code & 0xFFF) as usize;
    (matches!(code & !0xFFF, NARROW | WIDE) && index < MAX_CLUSTERS).then_some(index)
}
