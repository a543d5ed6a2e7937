//! Keeps the server's clients bounded in number, without ever turning a new one away.
//!
//! A server that refuses clients when it is full lets a few idle ones fail its liveness probe, and
//! one that takes them all runs out of the descriptors that the probes need. So a new client always
//! gets a place, and the one that has been quiet for longest loses its own.
//!
//! A client that is being sent the metrics holds far more memory than one that waits, and should
//! not lose its answer to a crowd of idle ones. So the two sorts have separate places.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lru::LruCache;
use tokio::sync::Notify;

use crate::base::sync::lock;

const MAX_WAITING: u64 = 256;
const MAX_SCRAPES: u64 = 32;
/// A client has this long to read one answer and ask again. It is above Prometheus's default
/// interval of a minute, so that a scraper keeps its connection.
const PATIENCE: Duration = Duration::from_secs(75);

type ClientId = u64;

/// Each table has what wakes its clients when they lose their place, the quietest last.
struct Places {
    waiting: LruCache<ClientId, Arc<Notify>>,
    scraping: LruCache<ClientId, Arc<Notify>>,
}

pub struct Clients {
    places: Mutex<Places>,
    next_id: AtomicU64,
}

impl Clients {
    /// Clients get at most an eighth of the process's descriptors.
    pub fn new(descriptor_limit: u64) -> Self {
        let table = |most: u64, share: u64| {
            let places = NonZeroUsize::new(most.min(descriptor_limit / share) as usize);
            LruCache::new(places.unwrap_or(NonZeroUsize::MIN))
        };
        let places = Places { waiting: table(MAX_WAITING, 12), scraping: table(MAX_SCRAPES, 24) };
        Self { places: Mutex::new(places), next_id: AtomicU64::new(0) }
    }

    fn places(&self) -> MutexGuard<'_, Places> {
        lock(&self.places)
    }

    pub fn admit(self: &Arc<Self>) -> Arc<Client> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let evicted = Arc::<Notify>::default();
        seat(&mut self.places().waiting, id, evicted.clone());
        Arc::new(Client { id, clients: self.clone(), evicted, asked: Notify::new() })
    }

    /// Gives their descriptors back, for when the process has run out of them.
    pub fn evict_waiting(&self) {
        let mut places = self.places();
        while let Some((_, evicted)) = places.waiting.pop_lru() {
            evicted.notify_one();
        }
    }
}

fn seat(table: &mut LruCache<ClientId, Arc<Notify>>, id: ClientId, evicted: Arc<Notify>) {
    if let Some((_, quietest)) = table.push(id, evicted) {
        quietest.notify_one();
    }
}

/// One connection's place.
pub struct Client {
    id: ClientId,
    clients: Arc<Clients>,
    evicted: Arc<Notify>,
    asked: Notify,
}

impl Client {
    pub fn note_request(&self) {
        self.clients.places().waiting.promote(&self.id);
        self.asked.notify_one();
    }

    /// The client counts as scraping until the result is dropped.
    pub fn begin_scrape(self: &Arc<Self>) -> Scrape {
        let mut places = self.clients.places();
        if let Some(evicted) = places.waiting.pop(&self.id) {
            seat(&mut places.scraping, self.id, evicted);
        }
        Scrape(self.clone())
    }

    /// Returns when the connection must be closed, because its place or its time is gone.
    pub async fn dismissed(&self) {
        loop {
            tokio::select! {
                () = self.evicted.notified() => return,
                () = tokio::time::sleep(PATIENCE) => return,
                () = self.asked.notified() => {}
            }
        }
    }

    /// Gives up the place. An answer that is dropped after this does not take another.
    pub fn leave(&self) {
        let mut places = self.clients.places();
        places.waiting.pop(&self.id);
        places.scraping.pop(&self.id);
    }
}

pub struct Scrape(Arc<Client>);

impl Drop for Scrape {
    fn drop(&mut self) {
        let client = &self.0;
        let mut places = client.clients.places();
        if let Some(evicted) = places.scraping.pop(&client.id) {
            seat(&mut places.waiting, client.id, evicted);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    /// Gives four places for waiting and two for scraping.
    const DESCRIPTORS: u64 = 48;

    fn was_evicted(client: &Arc<Client>) -> bool {
        pin!(client.evicted.notified()).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[test]
    fn a_new_client_takes_the_place_of_the_quietest() {
        let clients = Arc::new(Clients::new(DESCRIPTORS));
        let first = [(); 4].map(|()| clients.admit());
        first[0].note_request();
        first[3].leave();
        let later = [(); 2].map(|()| clients.admit());
        assert_eq!(first.each_ref().map(was_evicted), [false, true, false, false]);
        assert_eq!(later.each_ref().map(was_evicted), [false; 2]);
    }

    #[test]
    fn a_scrape_yields_only_to_newer_scrapes() {
        let clients = Arc::new(Clients::new(DESCRIPTORS));
        let scrapers = [(); 3].map(|()| clients.admit());
        let [_first, second, _third] = scrapers.each_ref().map(Client::begin_scrape);
        let crowd = || (0..100).for_each(|_| drop(clients.admit()));
        crowd();
        assert_eq!(scrapers.each_ref().map(was_evicted), [true, false, false]);
        drop(second);
        crowd();
        assert_eq!([&scrapers[1], &scrapers[2]].map(was_evicted), [true, false]);
    }
}
