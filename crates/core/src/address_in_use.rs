//! Recognises a failure to listen in a job's output, and finds the ports that it may be about.

use std::net::Ipv4Addr;

/// How programs say it, in lower case.
const COMPLAINTS: [&str; 9] = [
    "addrinuse",
    "address in use",
    "already in use",
    "port is already allocated",
    "is in use by another program",
    "is already running on port",
    "only one usage of each socket address",
    "winerror 10048",
    "os error 10048",
];

/// How many lines around a complaint may name its port. A traceback quotes the call further up.
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 2;

/// The ports that the last such complaint in `output` names, nearest first. `None` without one.
pub fn ports_in_complaint(output: &str) -> Option<Vec<u16>> {
    let output = output.to_ascii_lowercase();
    let lines: Vec<&str> = output.lines().collect();
    let at = lines.iter().rposition(|line| COMPLAINTS.iter().any(|it| line.contains(it)))?;
    let mut near: Vec<usize> =
        (at.saturating_sub(LINES_BEFORE)..lines.len().min(at + LINES_AFTER + 1)).collect();
    near.sort_by_key(|other| other.abs_diff(at));
    let numbers = near.into_iter().flat_map(|other| numbers(lines[other]));
    Some(numbers.filter(|(before, _)| leads_to_port(before)).map(|(_, port)| port).collect())
}

/// The numbers of a command line that could be ports.
pub fn ports_in_command(command: &str) -> Vec<u16> {
    let is_apart = |before: &str| before.ends_with([' ', '=', ':', ',', '"', '\'']);
    let could_be = |(before, port): &(&str, u16)| *port >= 80 && is_apart(before);
    numbers(command).filter(could_be).map(|(_, port)| port).collect()
}

/// Each number that fits a port and is not part of an IP address, with the text before it.
fn numbers(text: &str) -> impl Iterator<Item = (&str, u16)> {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices(is_digit).filter_map(move |(at, _)| {
        let (before, rest) = text.split_at(at);
        if before.ends_with(is_digit) {
            return None;
        }
        let (digits, after) = rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()));
        let goes_on = after.starts_with(']')
            || after.strip_prefix('.').is_some_and(|it| it.starts_with(is_digit));
        let port = digits.parse().ok().filter(|port| *port > 0 && !goes_on)?;
        Some((before, port))
    })
}

/// Whether a number after this text is a port, and not a time, a pid or the number of a line.
fn leads_to_port(before: &str) -> bool {
    let is_host = |host: &str| {
        let last = host.rsplit(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or("");
        host.ends_with(['*', ']', ':', ' ', '"'])
            || host.ends_with("localhost")
            || last.parse::<Ipv4Addr>().is_ok()
    };
    let word = before.trim_end_matches([' ', ':', '=', '"', '\'']);
    before.strip_suffix(':').is_some_and(is_host)
        || word.strip_suffix("port").is_some_and(|it| !it.ends_with(char::is_alphabetic))
        || ["',", "\","].iter().any(|host_in_pair| before.trim_end().ends_with(host_in_pair))
}
