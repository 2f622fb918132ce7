//! The text form of a result with a row for each of several jobs.

use serde_json::Value;

use crate::fields::Fields;

/// Up to this many rows are always shown one by one.
const ROWS_APART: usize = 24;
const COMMAND_BYTES: usize = 80;

/// Leaves each row only what tells it from the others, and joins long runs of equal rows.
pub(super) fn shorten(result: &mut Fields, shorten_row: impl Fn(&mut Fields)) {
    let Some(Value::Array(rows)) = result.get_mut("jobs") else { return };
    let may_join = rows.len() > ROWS_APART;
    let mut runs: Vec<(u64, u64, Fields)> = Vec::new();
    for row in rows.drain(..) {
        let Value::Object(mut row) = row else { continue };
        let has_failed = row["status"] != "running"
            && row["status"] != "queued"
            && (row.get("exit_code") != Some(&0.into()) || row.contains_key("pipe_codes"));
        shorten_row(&mut row);
        row.retain(|name, value| match name.as_str() {
            "command" => has_failed,
            "reason" => value != "deadline",
            _ => true,
        });
        if let Some(Value::String(command)) = row.get_mut("command") {
            super::brief::cut(command, COMMAND_BYTES);
        }
        let id = row.shift_remove("job");
        let id = id.as_ref().and_then(|id| id.as_str()?[1..].parse().ok()).unwrap_or_default();
        match runs.last_mut() {
            Some((_, last, same)) if may_join && *last + 1 == id && *same == row => *last = id,
            _ => runs.push((id, id, row)),
        }
    }
    rows.extend(runs.into_iter().map(|(first, last, mut row)| {
        let job = if first == last { format!("j{first}") } else { format!("j{first}..j{last}") };
        row.shift_insert(0, "job".into(), job.into());
        Value::Object(row)
    }));
}
