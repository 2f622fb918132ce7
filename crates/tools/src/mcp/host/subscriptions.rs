//! Streams of events, which the client pulls a batch at a time. So one that falls behind costs no
//! memory on either side, and holds up no call.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::Fuse;
use futures_util::{FutureExt, StreamExt};
use jobwarden_actors::{CancellationToken, Event, EventKind, Events, Session};
use jobwarden_core::lock::locked;
use jobwarden_core::{ErrorKind, JobId, Result, Stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fields::{self, Fields};
use crate::raw::whole_len;

const MOST_SUBSCRIPTIONS: usize = 4096;
/// A batch ends at this many events, or once it has this much output.
const BATCH_EVENTS: usize = 256;
const BATCH_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    job: Option<String>,
    output: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    subscription: u64,
}

pub(super) struct Subscriptions {
    open: Mutex<HashMap<u64, Arc<Subscription>>>,
    last: AtomicU64,
    gone: CancellationToken,
}

struct Subscription {
    source: tokio::sync::Mutex<Source>,
    ended: CancellationToken,
}

struct Source {
    events: Fuse<Events>,
    /// The start of a character whose end is in a later chunk.
    unfinished: HashMap<(JobId, Stream), Vec<u8>>,
}

impl Subscriptions {
    /// All of them end when `gone` is cancelled.
    pub fn new(gone: CancellationToken) -> Self {
        Self { open: Mutex::default(), last: AtomicU64::new(0), gone }
    }

    pub async fn add(&self, wanted: Wanted, session: &Session) -> Result<Value> {
        if locked(&self.open).len() >= MOST_SUBSCRIPTIONS {
            return Err(ErrorKind::Limit.error(format!(
                "{MOST_SUBSCRIPTIONS} streams of events are open: close those that are not read"
            )));
        }
        let events = match (wanted.job, wanted.output.unwrap_or(true)) {
            (Some(job), true) => session.job(job).await?.events(),
            (Some(job), false) => session.job(job).await?.events_without_output(),
            (None, true) => session.subscribe().await?,
            (None, false) => session.subscribe_without_output().await?,
        };
        let source = Source { events: events.fuse(), unfinished: HashMap::new() }.into();
        let id = self.last.fetch_add(1, Ordering::Relaxed) + 1;
        locked(&self.open)
            .insert(id, Arc::new(Subscription { source, ended: self.gone.child_token() }));
        Ok(json!({"subscription": id}))
    }

    /// Waits for at least one event, or for the end.
    pub async fn next(&self, Named { subscription: id }: Named) -> Result<Value> {
        let found = locked(&self.open).get(&id).cloned();
        let events = match found {
            Some(found) => {
                let batch = async { found.source.lock().await.batch().await };
                found.ended.run_until_cancelled(batch).await.unwrap_or_default()
            }
            // Requests run concurrently, so an `unsubscribe` can overtake this one.
            None if (1..=self.last.load(Ordering::Relaxed)).contains(&id) => Vec::new(),
            None => return Err(ErrorKind::NotFound.error(format!("there is no subscription {id}"))),
        };
        if events.is_empty() {
            locked(&self.open).remove(&id);
        }
        Ok(json!({"events": events}))
    }

    pub fn remove(&self, Named { subscription }: Named) -> Value {
        if let Some(removed) = locked(&self.open).remove(&subscription) {
            removed.ended.cancel();
        }
        json!({})
    }
}

impl Source {
    /// Empty only at the end. It waits only while it holds nothing, so cancelling it loses nothing.
    async fn batch(&mut self) -> Vec<Fields> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_EVENTS && bytes < BATCH_BYTES {
            let next = if batch.is_empty() {
                self.events.next().await
            } else {
                self.events.next().now_or_never().flatten()
            };
            match next {
                None => break,
                Some(Ok(event)) => {
                    if let EventKind::Output(chunk) = &event.kind {
                        bytes += chunk.bytes.len();
                    }
                    batch.push(self.fields(&event));
                }
                Some(Err(error)) => {
                    let mut fields = fields::error(&error);
                    fields.shift_insert(0, "event".into(), "error".into());
                    batch.push(fields);
                }
            }
        }
        batch
    }

    fn fields(&mut self, event: &Event) -> Fields {
        let job = event.job.id;
        match &event.kind {
            EventKind::Output(chunk) => {
                let mut fields = fields::event(event);
                let mut held = self.unfinished.remove(&(job, chunk.stream)).unwrap_or_default();
                if !held.is_empty() || fields.contains_key("base64") {
                    fields.insert("output".into(), decode(&mut held, &chunk.bytes).into());
                    fields.insert("base64".into(), BASE64_STANDARD.encode(&chunk.bytes).into());
                }
                if !held.is_empty() {
                    self.unfinished.insert((job, chunk.stream), held);
                }
                return fields;
            }
            EventKind::Ended(_) => self.unfinished.retain(|(owner, _), _| *owner != job),
            _ => {}
        }
        fields::event(event)
    }
}

/// The text of `held` and then `bytes`. A character that is not whole yet stays in `held`.
fn decode(held: &mut Vec<u8>, bytes: &[u8]) -> String {
    held.extend_from_slice(bytes);
    let rest = held.split_off(whole_len(held));
    String::from_utf8_lossy(&std::mem::replace(held, rest)).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn text_is_the_same_wherever_its_bytes_are_cut(
            parts in prop::collection::vec(("\\PC{0,4}", prop::option::of(any::<u8>())), 0..9),
            size in 1_usize..6,
        ) {
            let bytes = parts.into_iter().flat_map(|(text, byte)| text.into_bytes().into_iter().chain(byte));
            let (bytes, mut held): (Vec<u8>, _) = (bytes.chain(*b"\n").collect(), Vec::new());
            let text: String = bytes.chunks(size).map(|chunk| decode(&mut held, chunk)).collect();
            prop_assert_eq!(text, String::from_utf8_lossy(&bytes));
        }
    }
}
