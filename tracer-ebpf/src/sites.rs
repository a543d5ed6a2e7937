//! What is to be done at an address.

use npu_trace_common::places::scramble;
use npu_trace_common::{InProcess, Site, counter};

use crate::maps;
use crate::thread::Thread;

pub const KNOWN_SITES: usize = 16;

/// A thread's copy of a site, which is good until the tracer changes any.
#[repr(C)]
pub struct KnownSite {
    pub address: u64,
    version: u64,
    site: Site,
}

/// This names the API, and also shuts out processes that were not asked for.
#[inline(always)]
pub fn look_up(me: InProcess, address: u64) -> Option<Site> {
    maps::lookup(&maps::SITES, &InProcess { value: address, ..me }).copied()
}

#[inline(always)]
pub fn recall(thread: &mut Thread, address: u64) -> Option<Site> {
    let version = *maps::element(&maps::COUNTERS, counter::SITES_VERSION)?;
    let index = maps::opaque((scramble(address) >> 60) as usize) % KNOWN_SITES;
    let known = &mut thread.sites[index];
    if (known.address, known.version) != (address, version) {
        *known = KnownSite { address, version, site: look_up(thread.me, address)? };
    }
    Some(known.site)
}
