//! A job's new output, stream by stream. The job's read cursor says what is new, so that outlasts
//! a restart, and two reads at once never get the same bytes.

use jobwarden_actors::Session;
use jobwarden_core::take::{FIRST_BYTES, NewBytes};
use jobwarden_core::text::clean;
use jobwarden_core::{JobId, JobInfo, Result};

use crate::raw::{continues_character, whole_len};

/// The most output in a result of a dialect that names no limit, where the host's budget is larger.
pub(super) const SHOWN_BYTES: usize = FIRST_BYTES as usize;

pub(super) struct Unread {
    pub job: JobInfo,
    /// Both streams, if the job does not keep them apart.
    pub stdout: Excerpt,
    pub stderr: Excerpt,
}

/// Cleaned text.
pub(super) struct Excerpt {
    /// The beginning, if `newest` does not reach back that far.
    oldest: Option<String>,
    pub newest: String,
}

/// Takes the new output.
pub(super) async fn take(session: &Session, id: JobId) -> Result<Unread> {
    let taken = session.take_raw(id).await?;
    let is_last = !taken.job.is_alive() && taken.job.unread_bytes() == 0;
    let [stdout, stderr] = [&taken.stdout, &taken.stderr].map(|new| Excerpt::of(new, is_last));
    Ok(Unread { job: taken.job, stdout, stderr })
}

impl Excerpt {
    /// A character belongs to the read that has its last byte.
    fn of(new: &NewBytes, is_last: bool) -> Self {
        let bytes = &new.last;
        let start = match new.lead() {
            Some(lead) => whole_len(&bytes[..lead]),
            None => bytes.iter().take_while(|byte| continues_character(**byte)).count(),
        };
        let end = if is_last { bytes.len() } else { whole_len(bytes).max(start) };
        let oldest = new.first_range().map(|_| clean(&new.first[..whole_len(&new.first)]));
        Self { oldest, newest: clean(&bytes[start..end]) }
    }

    pub fn size(&self) -> usize {
        if self.oldest.is_none() { self.newest.len() } else { usize::MAX }
    }

    /// Drops what [`fit`](Self::fit) would show in no room of up to `room` bytes.
    pub fn shrink(&mut self, room: usize) {
        if self.size() > room {
            let oldest = self.oldest.as_ref().unwrap_or(&self.newest);
            self.oldest = Some(oldest[..oldest.floor_char_boundary(room / 3)].to_owned());
            self.newest = last_bytes(&self.newest, room).to_owned();
        }
    }

    /// All of it, or in `room` bytes its start, its end, and between them where to find the rest.
    pub fn fit(&self, room: usize, job: &JobInfo) -> String {
        if self.size() <= room {
            return self.newest.clone();
        }
        let marker = format!("\n[output omitted: see {}]\n", job.log_path.display());
        let marker = if marker.len() <= room / 2 { &marker } else { "\n[…]\n" };
        let Some(room) = room.checked_sub(marker.len()) else {
            return last_bytes(&self.newest, room).to_owned();
        };
        let oldest = self.oldest.as_ref().unwrap_or(&self.newest);
        let start = &oldest[..oldest.floor_char_boundary(room / 3)];
        let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
        let end = last_bytes(&self.newest, room - start.len());
        let lines = end.split_once('\n').map(|(_, lines)| lines);
        let end = lines.filter(|lines| lines.len() > end.len() / 2).unwrap_or(end);
        format!("{start}{marker}{end}")
    }
}

/// The text with its last line ended.
pub(super) fn lines(text: String) -> String {
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}

pub(super) fn last_bytes(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

/// Divides `room` between two sizes, so that a flood on one stream does not hide the other.
pub(super) fn share(room: usize, first: usize, second: usize) -> (usize, usize) {
    let first = first.min(equal_part(room, [first, second]));
    (first, room - first)
}

/// The most that any one of these sizes may take of `room`: the small ones come whole, and the
/// others divide the rest equally.
pub(super) fn equal_part(room: usize, sizes: impl IntoIterator<Item = usize>) -> usize {
    let mut sizes: Vec<usize> = sizes.into_iter().collect();
    sizes.sort_unstable();
    let mut left = room;
    for (served, size) in sizes.iter().enumerate() {
        let part = left / (sizes.len() - served);
        if *size > part {
            return part;
        }
        left -= size;
    }
    room
}
