//! Decides which processes of a listing belong to a job on macOS.
//!
//! It asks the system nothing, so its tests run everywhere, on made-up tables.

use std::collections::{HashMap, HashSet};

use jobwarden_core::Containment;

use crate::unix::{Identity, MARKER, Query};

/// Launch Services sets this in each application that it starts. No job is given it.
pub const APPLICATION: &str = "__CFBundleIdentifier";

/// One live process.
#[derive(Debug, Clone, Copy)]
pub(super) struct Row {
    pub id: Identity,
    pub parent: u32,
    /// A debugger that attaches becomes the parent, and this is the parent from before.
    pub parent_before_trace: Option<u32>,
    pub group: u32,
    pub session: Option<u32>,
    /// From [`own_marker`].
    pub marker: Option<u64>,
}

/// The marker among a process's variables, unless it is a copy. `open -a` and `code .` hand their
/// environment to an application, which is launchd's child and the person's to close.
pub(super) fn own_marker<'a>(variables: impl Iterator<Item = &'a [u8]>) -> Option<u64> {
    let mut marker = None;
    for variable in variables {
        let value_of = |name: &str| variable.strip_prefix(name.as_bytes())?.strip_prefix(b"=");
        if value_of(APPLICATION).is_some() {
            return None;
        }
        marker = marker.or(value_of(MARKER));
    }
    str::from_utf8(marker?).ok()?.parse().ok()
}

/// A listing, by each thing that can tie a process to a job.
#[derive(Debug, Default)]
pub(super) struct Family {
    rows: HashMap<u32, Row>,
    by_marker: HashMap<u64, Vec<Identity>>,
    by_session: HashMap<u32, Vec<Identity>>,
    by_parent: HashMap<u32, Vec<Identity>>,
    /// The process that looks. It is no job's, even if a job of a dead host started it.
    observer: u32,
}

impl Family {
    pub fn of(rows: &[Row], observer: u32) -> Self {
        let mut family = Self { observer, ..Self::default() };
        for row in rows {
            family.rows.insert(row.id.pid, *row);
            let parent = row.parent_before_trace.unwrap_or(row.parent);
            family.by_parent.entry(parent).or_default().push(row.id);
            if let Some(session) = row.session {
                family.by_session.entry(session).or_default().push(row.id);
            }
            if let Some(marker) = row.marker {
                family.by_marker.entry(marker).or_default().push(row.id);
            }
        }
        family
    }

    /// The job's processes.
    ///
    /// `owns_session` says that the session with the command's pid is still the job's. `earlier`
    /// are members beside those that the query knows. `is_replaced` says whether a pid has gone to
    /// another process since the listing, in which case its kin may be a stranger's.
    pub fn of_job(
        &self,
        query: &Query,
        owns_session: bool,
        earlier: &HashSet<Identity>,
        is_replaced: impl Fn(Identity) -> bool,
    ) -> HashSet<Identity> {
        let is_released = query.containment == Containment::Group;
        let marked = self.by_marker.get(&query.tag).into_iter().flatten();
        let marked = marked.filter(|id| !is_released && self.can_descend(**id, query));
        let in_session = self.by_session.get(&query.pid).filter(|_| owns_session);
        let is_listed = |id: &&Identity| self.rows.get(&id.pid).is_some_and(|row| row.id == **id);
        let known = query.known.iter().chain(earlier).filter(is_listed);
        let mut waiting: Vec<Identity> =
            marked.chain(in_session.into_iter().flatten()).chain(known).copied().collect();

        let mut ours = HashSet::new();
        while let Some(id) = waiting.pop() {
            if id.pid <= 1 || id.pid == self.observer || !ours.insert(id) || is_replaced(id) {
                continue;
            }
            // A session is entered only by birth, so all in it descend from the one that began it.
            let kin = [&self.by_parent, &self.by_session].map(|by| by.get(&id.pid));
            // One that is older had another elder with the same pid, or was adopted by a debugger.
            waiting.extend(kin.into_iter().flatten().flatten().filter(|it| it.start >= id.start));
        }
        ours.retain(|id| !is_released || self.rows[&id.pid].group == query.pid);
        ours
    }

    /// A marker can be copied. No process of a job is older than it, or in an older session.
    fn can_descend(&self, id: Identity, query: &Query) -> bool {
        let leader = self.rows[&id.pid].session.and_then(|session| self.rows.get(&session));
        id.start >= query.born.0 && leader.is_none_or(|leader| leader.id.start >= query.born.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fingerprint;

    const TAG: u64 = 1_234_567_890_000_000_001;
    const HOST: u32 = 50;
    /// The job's command. In these tables a process starts at the time of its pid.
    const COMMAND: u32 = 100;

    fn id(pid: u32) -> Identity {
        Identity { pid, start: pid.into() }
    }

    fn row(pid: u32, parent: u32, session: u32) -> Row {
        let (group, session) = (session, Some(session));
        Row { id: id(pid), parent, parent_before_trace: None, group, session, marker: None }
    }

    fn marked(row: Row) -> Row {
        Row { marker: Some(TAG), ..row }
    }

    fn job() -> Query {
        let born = (COMMAND.into(), COMMAND.into());
        Fingerprint { containment: Containment::Marker, tag: TAG, pid: COMMAND, born }.into()
    }

    fn family(rows: &[Row]) -> Family {
        Family::of(&[&[row(1, 0, 1), row(HOST, 1, HOST)], rows].concat(), HOST)
    }

    fn pids(found: HashSet<Identity>) -> Vec<u32> {
        let mut pids: Vec<u32> = found.into_iter().map(|id| id.pid).collect();
        pids.sort_unstable();
        pids
    }

    fn members(query: &Query, rows: &[Row]) -> Vec<u32> {
        pids(family(rows).of_job(query, true, &HashSet::new(), |_| false))
    }

    fn command() -> Row {
        row(COMMAND, HOST, COMMAND)
    }

    #[test]
    fn a_job_is_its_session_its_markers_and_all_that_descend_from_them() {
        let rows = [
            command(),
            row(101, 1, COMMAND),
            row(102, COMMAND, 102),
            row(103, 1, 102),
            marked(row(104, 1, 104)),
            row(105, 104, 105),
            row(106, 1, 106),
            Row { marker: Some(TAG + 1), ..row(107, HOST, 107) },
        ];
        assert_eq!(members(&job(), &rows), [100, 101, 102, 103, 104, 105]);
    }

    #[test]
    fn a_debuggers_target_stays_with_the_parent_that_it_had() {
        let attached = |pid, debugger, before| Row {
            parent_before_trace: Some(before),
            ..row(pid, debugger, pid)
        };
        let strangers = [attached(60, COMMAND, 1), attached(110, COMMAND, 1), row(111, 110, 110)];
        let own = [command(), attached(120, 70, COMMAND), row(70, 1, 70)];
        assert_eq!(members(&job(), &[strangers, own].concat()), [100, 120]);
    }

    #[test]
    fn a_child_that_is_older_than_its_parent_is_a_stranger() {
        assert_eq!(members(&job(), &[command(), row(60, COMMAND, 60), row(130, 60, 60)]), [100]);
    }

    #[test]
    fn a_marker_counts_neither_on_an_older_process_nor_in_an_older_session() {
        let rows = [marked(row(60, 1, 60)), marked(row(110, 60, 60)), marked(row(111, 1, 1))];
        assert_eq!(members(&job(), &rows), [0; 0]);
    }

    #[test]
    fn an_application_has_only_a_copy_of_the_marker() {
        let marker = format!("{MARKER}={TAG}");
        let of = |variables: &[&str]| own_marker(variables.iter().map(|it| it.as_bytes()));
        assert_eq!(of(&["A=b", &marker, "__CFBundleIdentifiers=1"]), Some(TAG));
        assert_eq!(of(&[&marker, "__CFBundleIdentifier=com.microsoft.VSCode"]), None);
        assert_eq!(of(&["__CFBundleIdentifier=com.apple.Safari", &marker]), None);
        assert_eq!(of(&[&format!("OLD_{marker}"), &format!("{MARKER}S=1")]), None);
    }

    #[test]
    fn a_session_whose_id_the_job_has_given_up_does_not_count() {
        let family = family(&[command(), row(101, COMMAND, COMMAND)]);
        assert_eq!(pids(family.of_job(&job(), false, &HashSet::new(), |_| false)), [0; 0]);
    }

    #[test]
    fn a_known_member_stays_one_until_its_pid_is_reused() {
        let known = vec![id(110), Identity { pid: 120, start: 115 }];
        let rows = [row(110, 1, 110), row(120, 1, 120), row(121, 120, 120)];
        assert_eq!(members(&Query { known, ..job() }, &rows), [110]);
    }

    #[test]
    fn a_pid_that_is_reused_during_the_look_leads_to_nobody() {
        let family = family(&[marked(row(110, 1, 110)), row(111, 110, 110)]);
        let found = family.of_job(&job(), true, &HashSet::new(), |id| id.pid == 110);
        assert!(!found.contains(&id(111)));
    }

    #[test]
    fn a_released_job_is_only_its_group() {
        let rows = [
            command(),
            row(101, COMMAND, COMMAND),
            Row { group: 102, ..row(102, COMMAND, COMMAND) },
            marked(row(103, COMMAND, 103)),
        ];
        assert_eq!(members(&Query { containment: Containment::Group, ..job() }, &rows), [100, 101]);
    }

    #[test]
    fn the_process_that_looks_is_spared_with_its_children() {
        let rows = [command(), marked(row(110, COMMAND, 110)), row(111, 110, 111)];
        let found = Family::of(&rows, 110).of_job(&job(), true, &HashSet::new(), |_| false);
        assert_eq!(pids(found), [100]);
    }
}
