//! Closes links in the background, many at once, since each close waits for the kernel.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex};

use npu_trace_common::counter;

use super::link::Link;
use super::maps::BpfMaps;

const MAX_THREADS: usize = 32;

#[derive(Default)]
struct Queue {
    /// Each with whether another link may already cover its sites.
    links: Vec<(Link, bool)>,
    threads: usize,
}

#[derive(Clone)]
pub struct LinkReaper {
    kernel: Arc<BpfMaps>,
    shared: Arc<(Mutex<Queue>, Condvar)>,
}

impl LinkReaper {
    pub fn new(kernel: Arc<BpfMaps>) -> Self {
        Self { kernel, shared: Arc::default() }
    }

    /// Makes the probes ignore a second run for one hit, until the matching `replace` is done.
    pub fn expect_overlap(&self) {
        self.kernel.counter(counter::OVERLAPPING_LINKS).fetch_add(1, Ordering::SeqCst);
    }

    /// Closes a link that `expect_overlap` was called for.
    pub fn replace(&self, link: Link) {
        self.push(link, true);
    }

    pub fn close(&self, link: Link) {
        self.push(link, false);
    }

    fn push(&self, link: Link, overlaps: bool) {
        let mut queue = self.shared.0.lock().unwrap();
        queue.links.push((link, overlaps));
        let closer = self.clone();
        if queue.threads < MAX_THREADS
            && std::thread::Builder::new().spawn(move || closer.work()).is_ok()
        {
            queue.threads += 1;
        }
    }

    fn work(&self) {
        loop {
            let mut queue = self.shared.0.lock().unwrap();
            let Some((link, overlaps)) = queue.links.pop() else {
                queue.threads -= 1;
                return self.shared.1.notify_all();
            };
            drop(queue);
            drop(link);
            self.kernel
                .counter(counter::OVERLAPPING_LINKS)
                .fetch_sub(overlaps.into(), Ordering::SeqCst);
        }
    }

    pub fn wait(&self) {
        let (queue, idle) = &*self.shared;
        drop(idle.wait_while(queue.lock().unwrap(), |queue| queue.threads > 0));
    }
}
