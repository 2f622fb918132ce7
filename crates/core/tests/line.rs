//! The line for heavy places, under any interleaving of the sessions that share it.

use std::collections::{BTreeMap, BTreeSet};

use jobwarden_core::JobId;
use jobwarden_core::schedule::{Ticket, Tickets};
use proptest::prelude::*;
use proptest::sample::Index;
use uuid::Uuid;

const SESSIONS: usize = 3;
/// The most steps in which a session shows, claims, shows and confirms.
const STEPS_OF_TURN: usize = 4;

/// What a session does next. Any other may act between two of these.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Show,
    Claim,
    ShowClaims,
    Confirm,
}

#[derive(Default)]
struct Session {
    tickets: Tickets,
    shown: Vec<Ticket>,
    next: Next,
}

#[derive(Default)]
struct Home {
    sessions: [Session; SESSIONS],
    /// The session of each job, by its number less one.
    owners: Vec<usize>,
    running: BTreeMap<u64, Uuid>,
    started: Vec<u64>,
}

impl Home {
    fn finish_turn(&mut self, at: usize) {
        while self.sessions[at].next != Next::Show {
            self.step(at);
        }
    }

    fn ask(&mut self, at: usize, max_heavy: usize, starter: Option<u64>) -> u64 {
        self.finish_turn(at);
        self.owners.push(at);
        let number = self.owners.len() as u64;
        let ticket = Ticket {
            id: Uuid::from_u128(number.into()),
            label: number.to_string(),
            arrived: number,
            max_heavy,
            starters: starter.iter().map(|it| Uuid::from_u128((*it).into())).collect(),
            place: None,
        };
        self.sessions[at].tickets.add(JobId::new(number), ticket);
        number
    }

    fn end(&mut self, number: u64) {
        let at = self.owners[number as usize - 1];
        self.finish_turn(at);
        self.running.remove(&number);
        self.sessions[at].tickets.remove(JobId::new(number));
    }

    fn step(&mut self, at: usize) {
        let others = self.sessions.iter().enumerate().filter(|(other, _)| *other != at);
        let others: Vec<Ticket> = others.flat_map(|(_, it)| it.shown.clone()).collect();
        let Session { tickets, shown, next } = &mut self.sessions[at];
        *next = match *next {
            Next::Show | Next::ShowClaims => {
                *shown = tickets.shown();
                if *next == Next::Show { Next::Claim } else { Next::Confirm }
            }
            Next::Claim if tickets.claim(&others) => Next::ShowClaims,
            Next::Claim => Next::Show,
            Next::Confirm => {
                for job in tickets.confirm(&others) {
                    let ticket = shown.iter().find(|it| it.label == job.number().to_string());
                    self.running.insert(job.number(), ticket.unwrap().place.unwrap());
                    self.started.push(job.number());
                }
                Next::Show
            }
        };
    }

    /// Every session takes two turns, in step with the others, which is the worst case for a clash.
    fn settle(&mut self) {
        (0..SESSIONS).for_each(|at| self.finish_turn(at));
        (0..SESSIONS).cycle().take(2 * STEPS_OF_TURN * SESSIONS).for_each(|at| self.step(at));
    }

    fn places(&self) -> usize {
        self.running.values().collect::<BTreeSet<_>>().len()
    }

    fn pick_running(&self, index: Index) -> Option<u64> {
        let running: Vec<u64> = self.running.keys().copied().collect();
        (!running.is_empty()).then(|| *index.get(&running))
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn no_more_places_are_held_than_there_are_and_every_job_gets_one(
        max_heavy in 1..4_usize,
        steps in prop::collection::vec((0..12_u8, 0..SESSIONS, any::<Index>()), 0..120),
    ) {
        let mut home = Home::default();
        for (kind, at, index) in steps {
            match (kind, home.pick_running(index)) {
                (0, _) => _ = home.ask(at, max_heavy, None),
                (1, starter) => _ = home.ask(at, max_heavy, starter),
                (2, Some(job)) => home.end(job),
                _ => home.step(at),
            }
            prop_assert!(home.places() <= max_heavy);
        }
        for _ in 0..home.owners.len() {
            home.settle();
            prop_assert!(home.places() <= max_heavy);
            home.running.keys().next().copied().into_iter().for_each(|job| home.end(job));
        }
        home.started.sort_unstable();
        prop_assert_eq!(home.started, (1..=home.owners.len() as u64).collect::<Vec<_>>());
    }

    #[test]
    fn jobs_get_places_in_order_of_arrival_and_none_is_left_free(
        max_heavy in 1..4_usize,
        jobs in prop::collection::vec((0..SESSIONS, any::<Index>()), 1..12),
    ) {
        let mut home = Home::default();
        jobs.iter().for_each(|(at, _)| _ = home.ask(*at, max_heavy, None));
        for (ended, (_, index)) in jobs.iter().enumerate() {
            home.settle();
            home.started.sort_unstable();
            let due = (ended + max_heavy).min(jobs.len()) as u64;
            prop_assert_eq!(&home.started, &(1..=due).collect::<Vec<_>>());
            home.end(home.pick_running(*index).unwrap());
        }
    }

    #[test]
    fn a_chain_of_jobs_that_start_each_other_passes_the_line_in_one_place(
        chain in prop::collection::vec(0..SESSIONS, 1..6),
    ) {
        let mut home = Home::default();
        let mut last = home.ask(0, 1, None);
        let waiter = home.ask(1, 1, None);
        home.settle();
        for at in chain {
            last = home.ask(at, 1, Some(last));
            home.settle();
            prop_assert!(home.running.contains_key(&last) && !home.running.contains_key(&waiter));
        }
        prop_assert_eq!(home.places(), 1);
    }
}
