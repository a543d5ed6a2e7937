//! What is to be done at an address.

use npu_trace_common::slot_table::scramble;
use npu_trace_common::{InProcess, ProbeSite, counter};

use crate::maps::{self, Changing};
use crate::thread::ThreadState;

pub const KNOWN_SITES: usize = 16;

/// A thread's copy of a site, which is good until the tracer changes any.
#[repr(C)]
pub struct KnownSite {
    pub address: u64,
    version: u64,
    site: ProbeSite,
}

/// This names the API, and also shuts out processes that were not asked for.
#[inline(always)]
pub fn look_up(me: InProcess, address: u64) -> Option<ProbeSite> {
    maps::lookup(&maps::SITES, &InProcess { value: address, ..me }).map(Changing::read)
}

/// The same as [`look_up`], but from the thread's own cache, which is cheaper than a hash map.
#[inline(always)]
pub fn recall(state: &mut ThreadState, address: u64) -> Option<ProbeSite> {
    let version = maps::read_counter(counter::SITES_VERSION)?;
    let index = maps::opaque((scramble(address) >> 60) as usize) % KNOWN_SITES;
    let known = &mut state.sites[index];
    if known.address != address || known.version != version {
        *known = KnownSite { address, version, site: look_up(state.thread.me, address)? };
    }
    Some(known.site)
}
