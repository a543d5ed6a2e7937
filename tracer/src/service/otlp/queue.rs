//! The pushes that the collector has not taken yet.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::body::Bytes;

use super::Endpoint;

const MAX_QUEUED: usize = 16;

pub struct Push {
    pub endpoint: Endpoint,
    pub body: Bytes,
}

/// Oldest first. A push stays in it while it is being sent, and all go to the same endpoint.
#[derive(Default)]
pub struct Queue {
    pushes: VecDeque<Arc<Push>>,
}

impl Queue {
    /// Gives the number of older pushes that had to go.
    pub fn add(&mut self, push: Push) -> usize {
        let dropped = if self.goes_to(&push.endpoint) {
            self.pushes.len().saturating_sub(MAX_QUEUED - 1)
        } else {
            // The endpoint has changed, most likely because the old one is dead.
            self.pushes.len()
        };
        self.pushes.drain(..dropped);
        self.pushes.push_back(Arc::new(push));
        dropped
    }

    pub fn oldest(&self) -> Option<&Arc<Push>> {
        self.pushes.front()
    }

    pub fn goes_to(&self, endpoint: &Endpoint) -> bool {
        self.oldest().is_some_and(|oldest| oldest.endpoint == *endpoint)
    }

    /// Says whether it was still there. A newer push may have displaced it while it was being sent.
    pub fn remove(&mut self, push: &Arc<Push>) -> bool {
        self.pushes.pop_front_if(|oldest| Arc::ptr_eq(oldest, push)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(host: &str, number: u8) -> Push {
        Push { endpoint: format!("http://{host}").parse().unwrap(), body: vec![number].into() }
    }

    #[test]
    fn the_oldest_push_goes_when_it_is_full_and_all_go_when_the_endpoint_changes() {
        let mut queue = Queue::default();
        assert_eq!((0..16).map(|number| queue.add(push("old", number))).sum::<usize>(), 0);
        let being_sent = queue.oldest().unwrap().clone();
        assert_eq!(queue.add(push("old", 16)), 1);
        assert!(!queue.remove(&being_sent));
        assert_eq!(queue.oldest().unwrap().body[..], [1]);

        assert_eq!(queue.add(push("new", 17)), 16);
        let only = queue.oldest().unwrap().clone();
        assert!(queue.remove(&only) && queue.oldest().is_none());
    }
}
