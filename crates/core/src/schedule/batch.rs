//! Orders the jobs of a batch, which may name each other in `after`.

use std::collections::HashMap;

use crate::{Error, ErrorKind, JobRef, JobSpec, Result};

/// Which jobs of a batch come after which.
#[derive(Debug)]
pub struct BatchOrder<'a> {
    by_name: HashMap<&'a str, usize>,
    /// The place of each job in the batch, such that it comes after all that it names.
    pub order: Vec<usize>,
}

impl<'a> BatchOrder<'a> {
    /// Fails if two jobs have one name, or if some wait for each other in a circle.
    pub fn new(specs: &[&'a JobSpec]) -> Result<Self> {
        Self::placing_faults(specs).map_err(|(_, error)| error)
    }

    /// As [`new`](Self::new), and an error comes with the place of a job that it is about.
    pub fn placing_faults(specs: &[&'a JobSpec]) -> Result<Self, (usize, Error)> {
        let fault = |at: usize, why: String| (at, ErrorKind::InvalidArgument.error(why));
        let mut batch = Self { by_name: HashMap::new(), order: Vec::new() };
        for (at, spec) in specs.iter().enumerate() {
            if let Some(name) = spec.name.as_deref()
                && batch.by_name.insert(name, at).is_some()
            {
                return Err(fault(
                    at,
                    format!("two jobs of the batch are named {name:?}: give each its own name"),
                ));
            }
        }
        let mut is_placed = vec![false; specs.len()];
        for first in 0..specs.len() {
            // Each job of the path waits for the next.
            let mut path = vec![first];
            while let Some(&at) = path.last() {
                let mut siblings = specs[at].after.iter().filter_map(|job| batch.sibling(at, job));
                match siblings.find(|other| !is_placed[*other]) {
                    Some(other) if path.contains(&other) => {
                        let circle = path.iter().skip_while(|it| **it != other).chain([&other]);
                        let names: Vec<_> =
                            circle.filter_map(|it| specs[*it].name.clone()).collect();
                        return Err(fault(
                            at,
                            format!(
                                "after goes round in a circle, so none of these could start: {}",
                                names.join(" after ")
                            ),
                        ));
                    }
                    Some(other) => path.push(other),
                    None => {
                        path.pop();
                        batch.order.extend((!is_placed[at]).then_some(at));
                        is_placed[at] = true;
                    }
                }
            }
        }
        Ok(batch)
    }

    /// The other job of the batch that the job at `from` means. Its own name means its last run.
    pub fn sibling(&self, from: usize, job: &JobRef) -> Option<usize> {
        let JobRef::Name(name) = job else { return None };
        self.by_name.get(name.as_str()).copied().filter(|other| *other != from)
    }
}
