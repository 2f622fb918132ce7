//! Gives a session's news to each of its clients, so that no client's call uses up another's.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use jobwarden_core::{Alert, Finished, JobId};

use super::inbox::{End, Inbox, Told};
use super::wakeups::Wakeups;

/// For how many clients that have disconnected the news is kept, in case they come back.
const ABSENT_CLIENTS_KEPT: usize = 16;

/// A client's name. The client counts as connected while its handle or connection holds this.
pub(crate) type ClientName = Arc<str>;

/// The name under which a client has a second inbox, for the calls that it makes aside.
pub(crate) fn aside_of(client: &str) -> String {
    format!("{client}, aside")
}

/// A client, and its news.
#[derive(Debug)]
pub(super) struct Recipient {
    name: String,
    connection: Weak<str>,
    /// How many clients had arrived before it.
    number: u64,
    pub inbox: Inbox,
    pub wakeups: Wakeups,
    /// Jobs whose end it knows of before that is announced.
    known_ends: HashSet<JobId>,
}

/// News that a client has taken, with all that is needed to put it back.
#[derive(Debug, Clone)]
pub(crate) struct Taken {
    client: ClientName,
    pub(super) told: Told,
    /// The part that no other client had been told.
    pub(super) first_told: Told,
    /// How many clients had arrived. Later ones did not get that part.
    arrivals: u64,
}

#[derive(Debug, Default)]
pub(super) struct Inboxes {
    /// The one that called last comes last.
    recipients: Vec<Recipient>,
    /// What no client has been told. A new client begins with a copy.
    pub untold: Inbox,
    arrivals: u64,
    ends: u64,
}

impl Inboxes {
    pub fn of(&mut self, client: &ClientName) -> &mut Recipient {
        let known = self.recipients.iter().position(|it| it.name == **client);
        let mut recipient = match known {
            Some(at) => self.recipients.remove(at),
            None => self.admit(client),
        };
        recipient.connection = Arc::downgrade(client);
        let last = self.recipients.len();
        self.recipients.push(recipient);
        &mut self.recipients[last]
    }

    fn admit(&mut self, client: &ClientName) -> Recipient {
        let is_absent = |recipient: &Recipient| recipient.connection.strong_count() == 0;
        let absent = self.recipients.iter().filter(|it| is_absent(it)).count();
        let surplus = absent.saturating_sub(ABSENT_CLIENTS_KEPT);
        self.recipients.extract_if(.., |it| is_absent(it)).take(surplus).for_each(drop);
        self.arrivals += 1;
        Recipient {
            name: client.to_string(),
            connection: Arc::downgrade(client),
            number: self.arrivals - 1,
            inbox: self.untold.clone(),
            wakeups: Wakeups::default(),
            known_ends: HashSet::new(),
        }
    }

    /// The end of this job, which is yet to be announced, will be no news to this client.
    pub fn foresee_end(&mut self, client: &str, job: JobId) {
        if let Some(recipient) = self.recipients.iter_mut().find(|it| it.name == client) {
            recipient.known_ends.insert(job);
        }
    }

    /// With `is_told`, some client knows of it already.
    pub fn add_end(&mut self, finished: Finished, is_told: bool) {
        self.ends += 1;
        let end = Arc::new(End { number: self.ends, finished });
        for recipient in &mut self.recipients {
            if !recipient.known_ends.remove(&end.finished.job) {
                recipient.inbox.add_end(end.clone());
            }
        }
        if !is_told {
            self.untold.add_end(end);
        }
    }

    pub fn add_alert(&mut self, alert: Alert) {
        self.recipients.iter_mut().for_each(|it| it.inbox.add_alert(alert.clone()));
        self.untold.add_alert(alert);
    }

    pub fn take(&mut self, client: &ClientName, take: impl FnOnce(&mut Inbox) -> Told) -> Taken {
        let told = take(&mut self.of(client).inbox);
        let first_told = self.untold.take_same(&told);
        Taken { client: client.clone(), told, first_told, arrivals: self.arrivals }
    }

    pub fn put_back(&mut self, Taken { client, told, first_told, arrivals }: Taken) {
        for recipient in &mut self.recipients {
            if recipient.name == *client {
                recipient.inbox.put_back(told.clone());
            } else if recipient.number >= arrivals {
                recipient.inbox.put_back(first_told.clone());
            }
        }
        self.untold.put_back(first_told);
    }

    /// Answers the calls that wait for news, where there is some.
    pub fn wake(&mut self) {
        self.recipients.iter_mut().for_each(|it| it.wakeups.update(&it.inbox));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clients_that_have_disconnected_are_forgotten() {
        let (mut inboxes, staying) = (Inboxes::default(), ClientName::from("staying"));
        inboxes.of(&staying);
        (0..1000).for_each(|number| _ = inboxes.of(&number.to_string().into()));
        assert_eq!(inboxes.recipients.len(), ABSENT_CLIENTS_KEPT + 2);
        assert_eq!(inboxes.of(&staying).number, 0);
    }
}
