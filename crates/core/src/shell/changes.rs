//! Applies what one job has changed to the state as it is when that job ends.

use std::collections::{BTreeMap, BTreeSet};

use super::{Definition, MAX_STATE_BYTES, ShellState};

/// The longest `NAME=value` that a program can be started with.
const MAX_EXPORT_BYTES: usize = if cfg!(windows) { 32_767 } else { (128 << 10) - 1 };

/// What a shell had before a job's script, and after it.
pub struct Changes {
    pub(super) before: ShellState,
    pub(super) after: ShellState,
}

/// What one name stands for.
#[derive(Clone, Copy, PartialEq)]
enum Item<'a> {
    /// Exported or not, a variable is one thing. It has an entry in `env`, a definition, or neither.
    Variable(Option<&'a Option<Vec<u8>>>, Option<&'a Definition>),
    Function(Option<&'a Definition>),
}

impl Changes {
    /// Applies them to `state`, and gives the names of those that are too large to keep. With
    /// `keeps_directory`, the job's last directory counts even if it began there.
    pub fn apply(&self, state: &mut Option<ShellState>, keeps_directory: bool) -> Vec<String> {
        let Self { before, after } = self;
        let is_first = state.is_none();
        let state = state.get_or_insert_default();
        if is_first || keeps_directory || after.cwd != before.cwd {
            state.cwd.clone_from(&after.cwd);
        }
        if is_first || after.umask != before.umask {
            state.umask = after.umask;
        }
        state.has_changed_umask |= after.umask != before.umask;
        if after.extglob != before.extglob {
            state.extglob = after.extglob;
        }
        // What makes room comes first, and then the smallest, so that as many as possible fit.
        let mut changed = self.changed();
        changed.sort_by_cached_key(|(name, item)| state.growth(name, *item));
        let (mut bytes, mut too_large) = (state.bytes(), Vec::new());
        for (name, item) in changed {
            let total = bytes.saturating_add_signed(state.growth(name, item));
            if total > MAX_STATE_BYTES || item.exported_bytes(name) > MAX_EXPORT_BYTES {
                too_large.push(String::from_utf8_lossy(name).into_owned());
                continue;
            }
            bytes = total;
            match item {
                Item::Variable(exported, unexported) => {
                    set(&mut state.env, name, exported);
                    set(&mut state.unexported, name, unexported);
                }
                Item::Function(function) => set(&mut state.functions, name, function),
            }
        }
        too_large
    }

    fn changed(&self) -> Vec<(&[u8], Item<'_>)> {
        let Self { before, after } = self;
        let both = [before, after];
        let variables = both.iter().flat_map(|it| it.env.keys().chain(it.unexported.keys()));
        let mut changed = Vec::new();
        for name in variables.collect::<BTreeSet<_>>() {
            if before.variable(name) != after.variable(name) {
                // Later jobs would inherit it again, so its removal is kept.
                let was_removed = before.env.contains_key(name).then_some(&None);
                let exported = after.env.get(name).or(was_removed);
                changed.push((&name[..], Item::Variable(exported, after.unexported.get(name))));
            }
        }
        for name in both.iter().flat_map(|it| it.functions.keys()).collect::<BTreeSet<_>>() {
            if before.function(name) != after.function(name) {
                changed.push((&name[..], after.function(name)));
            }
        }
        changed
    }
}

impl ShellState {
    fn variable(&self, name: &[u8]) -> Item<'_> {
        Item::Variable(self.env.get(name), self.unexported.get(name))
    }

    fn function(&self, name: &[u8]) -> Item<'_> {
        Item::Function(self.functions.get(name))
    }

    fn bytes(&self) -> usize {
        let exported = self.env.iter().map(|(name, it)| Item::Variable(Some(it), None).bytes(name));
        let others = self.unexported.values().chain(self.functions.values());
        exported.chain(others.map(|it| it.line.len())).sum()
    }

    fn growth(&self, name: &[u8], new: Item<'_>) -> isize {
        let old = match new {
            Item::Variable(..) => self.variable(name),
            Item::Function(_) => self.function(name),
        };
        new.bytes(name).cast_signed() - old.bytes(name).cast_signed()
    }
}

impl Item<'_> {
    /// What it adds to the start of a job. After `BASH_ENV`, an export is passed a second time.
    fn bytes(self, name: &[u8]) -> usize {
        let line = |definition: Option<&Definition>| definition.map_or(0, |it| it.line.len());
        match self {
            Self::Variable(exported, unexported) => {
                let export = exported.map(|value| super::script::export(name, value.as_deref()));
                2 * export.map_or(0, |export| export.len()) + line(unexported)
            }
            Self::Function(function) => line(function),
        }
    }

    /// Its size in the environment of a program.
    fn exported_bytes(self, name: &[u8]) -> usize {
        match self {
            Self::Variable(Some(Some(value)), _) => name.len() + 1 + value.len(),
            Self::Function(Some(function)) if function.value.contains(&b'x') => function.line.len(),
            _ => 0,
        }
    }
}

fn set<T: Clone>(map: &mut BTreeMap<Vec<u8>, T>, name: &[u8], value: Option<&T>) {
    match value {
        Some(value) => map.insert(name.to_vec(), value.clone()),
        None => map.remove(name),
    };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shell() -> impl Strategy<Value = ShellState> {
        let name = || prop::collection::vec(b'A'..b'E', 1);
        let value = || prop::collection::vec(b'0'..b'2', 1);
        let variables = prop::collection::btree_map(name(), (any::<bool>(), value()), 0..4);
        let functions = prop::collection::btree_map(name(), value(), 0..4);
        (value(), 0..2_u32, variables, functions).prop_map(|(cwd, umask, variables, functions)| {
            let define = |line: Vec<u8>| Definition { line, ..Definition::default() };
            let mut state = ShellState { cwd, umask, ..ShellState::default() };
            for (name, (is_exported, value)) in variables {
                if is_exported {
                    state.env.insert(name, Some(value));
                } else {
                    state.unexported.insert(name, define(value));
                }
            }
            state.functions = functions.into_iter().map(|(name, it)| (name, define(it))).collect();
            state
        })
    }

    proptest! {
        #[test]
        fn what_a_job_changed_is_its_own_and_all_else_stays(
            before in shell(), after in shell(), kept in shell(),
        ) {
            let mut state = Some(kept.clone());
            let changes = Changes { before: before.clone(), after: after.clone() };
            prop_assert!(changes.apply(&mut state, false).is_empty());
            let state = state.unwrap();
            let source = |is_same: bool| if is_same { &kept } else { &after };
            prop_assert_eq!(&state.cwd, &source(before.cwd == after.cwd).cwd);
            prop_assert_eq!(state.umask, source(before.umask == after.umask).umask);
            for name in [b"A", b"B", b"C", b"D"].map(|name| &name[..]) {
                let expected = source(before.function(name) == after.function(name));
                prop_assert!(state.function(name) == expected.function(name));
                let expected = source(before.variable(name) == after.variable(name));
                prop_assert!(state.unexported.get(name) == expected.unexported.get(name));
                let exported = |state: &ShellState| state.env.get(name).cloned().flatten();
                prop_assert_eq!(exported(&state), exported(expected));
            }
        }

        #[test]
        fn no_run_of_exports_outgrows_a_start_or_costs_a_small_one_its_place(
            jobs in prop::collection::vec(prop::collection::btree_map(0..20_u8, 1..150_usize, 0..6), 1..4),
        ) {
            let mut state = None;
            for exports in jobs {
                let mut after = ShellState::default();
                after.env.insert(b"SMALL".to_vec(), Some(Vec::new()));
                for (name, kib) in exports {
                    after.env.insert(vec![b'a' + name], Some(vec![b'x'; kib << 10]));
                }
                let changes = Changes { before: ShellState::default(), after };
                let too_large = changes.apply(&mut state, false);
                let state = state.as_ref().unwrap();
                prop_assert!(state.bytes() <= MAX_STATE_BYTES);
                prop_assert!(state.env.values().flatten().all(|it| it.len() < MAX_EXPORT_BYTES));
                prop_assert!(state.env.contains_key(&b"SMALL"[..]));
                for (name, value) in &changes.after.env {
                    let is_named = too_large.iter().any(|it| it.as_bytes() == name);
                    prop_assert!(is_named || state.env.get(name) == Some(value));
                }
            }
        }
    }
}
