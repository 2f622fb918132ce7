//! Fits a screen into a number of bytes.

use jobwarden_core::terminal::Screen;

/// Leaves out middle rows, since titles are at the top and prompts at the bottom. Gives a note if
/// it did.
pub(crate) fn fit(screen: &mut Screen, max_bytes: usize) -> Option<String> {
    let mut room = max_bytes;
    screen
        .highlighted
        .retain(|run| room.checked_sub(run.text.len()).map(|left| room = left).is_some());
    let needed = screen.text.len();
    if needed <= max_bytes {
        return None;
    }

    let rows: Vec<&str> = screen.text.split('\n').collect();
    let marker = |first: usize, last: usize| format!("[rows {first} to {last} omitted]");
    let (mut top, mut bottom) = (0, rows.len());
    let mut room = max_bytes.checked_sub(marker(bottom, bottom).len());
    // The rows do not all fit, so this stops before the two ends meet.
    while let Some(left) = room {
        let from_bottom = rows.len() - bottom <= top;
        room = left.checked_sub(rows[if from_bottom { bottom - 1 } else { top }].len() + 1);
        match room {
            Some(_) if from_bottom => bottom -= 1,
            Some(_) => top += 1,
            None => {}
        }
    }
    let marker = marker(top + 1, bottom);
    let mut text = [&rows[..top], &[marker.as_str()], &rows[bottom..]].concat().join("\n");
    text.truncate(text.floor_char_boundary(max_bytes));
    screen.text = text;
    Some(format!(
        "the screen has {needed} bytes and was cut to {max_bytes}: raise max_bytes, or lower cols and rows"
    ))
}
