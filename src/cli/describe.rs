//! A job's facts in words for a person. Whatever came from the job is made inert here.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use chrono::Utc;
use jobwarden::{Exit, JobInfo, Status};
use jobwarden_core::text::inert;

/// Such as `running`, `waiting for input`, `exited 2` or `exited 0, 3 left over`.
pub fn state(job: &JobInfo) -> String {
    let state = match (job.status, job.exit) {
        (Status::Running, _) if job.waiting_for_input => "waiting for input".into(),
        (Status::Running, _) if job.ready => "running, ready".into(),
        (Status::Queued, _) => match &job.detail {
            Some(why) => format!("queued, {}", inert(why)),
            None => "queued".into(),
        },
        (Status::Exited, Some(Exit::Code(code))) if !job.pipe_codes.is_empty() => {
            let stages: Vec<String> = job.pipe_codes.iter().map(i32::to_string).collect();
            format!("exited {code}, stages {}", stages.join("|"))
        }
        (Status::Exited, Some(Exit::Code(code))) => format!("exited {code}"),
        (Status::Exited, Some(Exit::Signal(signal))) => format!("exited {signal}"),
        (status, _) => status.to_string(),
    };
    let state = if job.holds_place { format!("{state}, holds a heavy place") } else { state };
    let state = if job.restarts > 0 { format!("{state}, restart {}", job.restarts) } else { state };
    match job.leftover {
        0 => state,
        count => format!("{state}, {count} left over"),
    }
}

pub fn colour(job: &JobInfo) -> Option<AnsiColor> {
    match job.status {
        Status::Running if job.waiting_for_input => Some(AnsiColor::Yellow),
        Status::Running => Some(AnsiColor::Green),
        Status::Queued => Some(AnsiColor::Blue),
        Status::Exited if job.exit_code() == Some(0) => None,
        Status::Killed => Some(AnsiColor::Magenta),
        _ => Some(AnsiColor::Red),
    }
}

pub fn style(job: &JobInfo) -> Style {
    Style::new().fg_color(colour(job).map(Into::into))
}

/// Such as `j3` or `j3 (web)`.
pub fn label(job: &JobInfo) -> String {
    job.name.as_ref().map_or(job.id.to_string(), |name| format!("{} ({})", job.id, inert(name)))
}

pub fn name(job: &JobInfo) -> String {
    job.name.as_deref().map(inert).unwrap_or_default()
}

pub fn command(job: &JobInfo) -> String {
    inert(&job.command)
}

/// Where it listens, and in brackets the port that it was given, while it does not listen there.
pub fn ports(job: &JobInfo) -> String {
    let ports = job.usage.as_ref().map_or(&[][..], |usage| &usage.ports);
    let unused = job.port.filter(|port| job.is_alive() && !ports.contains(port));
    let all = ports.iter().map(u16::to_string).chain(unused.map(|port| format!("({port})")));
    all.collect::<Vec<_>>().join(",")
}

pub fn age(job: &JobInfo) -> String {
    let age = (Utc::now() - job.started_at).to_std().unwrap_or_default();
    if age.as_secs() == 0 { "0s".into() } else { duration(Duration::from_secs(age.as_secs())) }
}

/// In at most two units, such as `250ms`, `4.2s`, `3m05s` or `2d04h`.
pub fn duration(span: Duration) -> String {
    let (seconds, tenths) = (span.as_secs(), span.subsec_millis() / 100);
    match seconds {
        0 => format!("{}ms", span.as_millis()),
        1..10 if tenths > 0 => format!("{seconds}.{tenths}s"),
        1..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Such as `512B`, `1.5KiB` or `256MiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    let amount = bytes as f64 / 1024_f64.powi(power as i32);
    format!("{amount:.*}{unit}", usize::from(power > 0 && amount < 10.0))
}

/// Such as `1 job` or `3 jobs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_are_short() {
        let durations = [250, 4250, 59_999, 185_000, 3_660_000, 187_200_000];
        assert_eq!(
            durations.map(|millis| duration(Duration::from_millis(millis))),
            ["250ms", "4.2s", "59s", "3m05s", "1h01m", "2d04h"]
        );
        assert_eq!([0, 1023, 1536, 256 << 20].map(size), ["0B", "1023B", "1.5KiB", "256MiB"]);
    }
}
