//! Closes links in the background, many at once, since each close waits for the kernel.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex};

use npu_trace_common::counter;

use super::link::Link;
use super::maps::BpfMaps;
use crate::base::sync::{lock, wait_while};

const MAX_THREADS: usize = 32;

struct Closing {
    link: Link,
    /// Another link may already cover its sites.
    overlaps: bool,
}

#[derive(Default)]
struct Queue {
    links: Vec<Closing>,
    threads: usize,
}

#[derive(Clone)]
pub struct LinkReaper {
    maps: Arc<BpfMaps>,
    queue: Arc<Mutex<Queue>>,
    thread_ended: Arc<Condvar>,
}

impl LinkReaper {
    pub fn new(maps: Arc<BpfMaps>) -> Self {
        Self { maps, queue: Arc::default(), thread_ended: Arc::default() }
    }

    /// Makes the probes ignore a second run for one trap, until the matching `replace` is done.
    pub fn expect_overlap(&self) {
        self.maps.counter(counter::OVERLAPPING_LINKS).fetch_add(1, Ordering::SeqCst);
    }

    /// Closes a link that `expect_overlap` was called for.
    pub fn replace(&self, link: Link) {
        self.push(link, true);
    }

    pub fn close(&self, link: Link) {
        self.push(link, false);
    }

    fn push(&self, link: Link, overlaps: bool) {
        let mut queue = lock(&self.queue);
        queue.links.push(Closing { link, overlaps });
        let reaper = self.clone();
        if queue.threads < MAX_THREADS
            && std::thread::Builder::new().spawn(move || reaper.work()).is_ok()
        {
            queue.threads += 1;
        }
    }

    fn work(&self) {
        loop {
            let mut queue = lock(&self.queue);
            let Some(Closing { link, overlaps }) = queue.links.pop() else {
                queue.threads -= 1;
                return self.thread_ended.notify_all();
            };
            drop(queue);
            drop(link);
            self.maps
                .counter(counter::OVERLAPPING_LINKS)
                .fetch_sub(overlaps.into(), Ordering::SeqCst);
        }
    }

    pub fn wait(&self) {
        drop(wait_while(&self.thread_ended, &self.queue, |queue| queue.threads > 0));
    }
}
