//! A stream as an iterator.

use std::task::Poll;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use super::runtime::Runtime;

/// An iterator that waits for each item: of events, of raw pages or of parsed lines. Dropping it
/// does what dropping the async stream does.
#[derive(educe::Educe)]
#[educe(Debug)]
pub struct Items<T: 'static> {
    #[educe(Debug(ignore))]
    stream: BoxStream<'static, T>,
    runtime: Runtime,
}

impl<T: Send> Items<T> {
    pub(super) fn new(stream: impl Stream<Item = T> + Send + 'static, runtime: &Runtime) -> Self {
        Self { stream: stream.fuse().boxed(), runtime: runtime.clone() }
    }

    /// Like `next`, but gives `Pending` if no item comes within `limit`. That loses nothing.
    pub fn next_within(&mut self, limit: Duration) -> Poll<Option<T>> {
        let next = self.stream.next();
        let next = self.runtime.block_on(async move { tokio::time::timeout(limit, next).await });
        next.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T: Send> Iterator for Items<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.runtime.block_on(self.stream.next())
    }
}

impl<T> Drop for Items<T> {
    fn drop(&mut self) {
        // A call that is in flight may spawn a task to take itself back.
        let _entered = self.runtime.enter();
        self.stream = stream::poll_fn(|_| Poll::Ready(None)).boxed();
    }
}
