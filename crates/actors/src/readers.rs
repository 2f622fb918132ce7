//! What a session's results have shown each model, so that later ones need not repeat it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use jobwarden_core::text::{Memory, Shown};
use jobwarden_process::pool::locked;

use crate::undo::Undo;

/// Past this many, the reader that has gone longest without a result is forgotten.
const MOST_READERS: usize = 16;

/// Each reader's memory by its [id](jobwarden_core::Folding::reader), the most recent first.
#[derive(Default)]
pub(crate) struct Readers(Mutex<VecDeque<(u64, Memory)>>);

impl Readers {
    pub fn memory(&self, reader: u64) -> Memory {
        let readers = locked(&self.0);
        readers.iter().find(|(id, _)| *id == reader).map(|it| it.1.clone()).unwrap_or_default()
    }

    /// A result that never arrives has shown nothing, so this can be undone.
    pub fn remember(self: &Arc<Self>, reader: u64, shown: Arc<Shown>) -> Undo {
        let mut readers = locked(&self.0);
        let known = readers.iter().position(|(id, _)| *id == reader);
        let (_, mut memory) = known.and_then(|at| readers.remove(at)).unwrap_or_default();
        memory.remember(shown.clone());
        readers.truncate(MOST_READERS - 1);
        readers.push_front((reader, memory));
        let this = self.clone();
        Undo::new(move || locked(&this.0).iter_mut().for_each(|(_, memory)| memory.forget(&shown)))
    }
}

#[cfg(test)]
mod tests {
    use jobwarden_core::text::{Subject, folded};
    use jobwarden_core::{Cursor, JobId, Status};

    use super::*;

    #[test]
    fn a_result_that_never_arrived_has_shown_nothing() {
        let warnings: String = (0..40).map(|n| format!("warning {n} of the build\n")).collect();
        let output = format!("running 1 test\n{warnings}done\n");
        let readers = Arc::new(Readers::default());
        let read = |reader| {
            let subject = Subject::new(JobId::new(1), "test", "/".as_ref(), Status::Exited, false);
            folded(output.as_bytes(), Cursor::START, 8000, subject, &readers.memory(reader), || {
                true
            })
        };
        drop(readers.remember(7, read(7).shown.unwrap()));
        assert_eq!(read(7).text.output, output);
        readers.remember(7, read(7).shown.unwrap()).keep();
        assert_eq!(read(7).text.output, "[41 lines as in j1: job_read with cursor=0]\ndone\n");
        assert_eq!(read(8).text.output, output);
    }
}
