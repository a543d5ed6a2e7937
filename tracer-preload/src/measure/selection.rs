//! Which dispatches are measured: those of matching kernels, up to a number for each.

use super::api::Api;
use super::libc::Pattern;
use super::text::notice;

const CACHED: usize = 4096;
const MAX_KERNELS: usize = 1 << 16;

pub struct Selection {
    pattern: Pattern,
    /// A kernel's address with the digest of its name, which is zero if the name does not match.
    digests: [(u64, u64); CACHED],
    /// A digest of name and GPU, with the dispatches chosen so far. It outlives a reload.
    counts: [(u64, u64); MAX_KERNELS],
    has_refused: bool,
    has_matched: bool,
    is_full: bool,
}

/// FNV-1a, but never zero.
fn digest(seed: u64, bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(seed ^ 0xcbf2_9ce4_8422_2325, step).max(1)
}

impl Selection {
    pub fn set_pattern(&mut self, source: Option<&'static str>) -> bool {
        source.is_none_or(|source| self.pattern.compile(source))
    }

    /// If the dispatch is to be measured, gives how many of its kernel came before it on this GPU.
    pub fn choose(&mut self, api: &Api, device: usize, kernel: u64, cap: u64) -> Option<u64> {
        let place = self.digests.get_mut((kernel >> 6) as usize % CACHED)?;
        if place.0 != kernel {
            *place = (kernel, Self::judge(&self.pattern, api, kernel).unwrap_or(0));
        }
        let name = place.1;
        self.has_refused |= name == 0;
        self.has_matched |= name != 0;
        let count = self.count_of(digest((name != 0).then_some(name)?, &device.to_le_bytes()))?;
        let earlier = Some(*count).filter(|&earlier| earlier < cap)?;
        *count = earlier.wrapping_add(1);
        Some(earlier)
    }

    fn judge(pattern: &Pattern, api: &Api, kernel: u64) -> Option<u64> {
        let Some(name) = api.kernel_name(kernel) else {
            return (!pattern.is_set()).then(|| digest(kernel, &[]));
        };
        let is_wanted = pattern.matches(&name)
            || api
                .demangler
                .and_then(|it| name.demangled(it))
                .is_some_and(|it| pattern.matches(&it));
        is_wanted.then(|| digest(0, name.bytes()))
    }

    fn count_of(&mut self, key: u64) -> Option<&mut u64> {
        let (front, back) = self.counts.split_at_mut_checked(key as usize % MAX_KERNELS)?;
        let Some(place) = back.iter_mut().chain(front).find(|it| it.0 == key || it.0 == 0) else {
            if !core::mem::replace(&mut self.is_full, true) {
                notice!("Only the first {MAX_KERNELS} kernels are measured; choose with --kernel");
            }
            return None;
        };
        place.0 = key;
        Some(&mut place.1)
    }

    /// Other code may be loaded where some has gone.
    pub fn forget_addresses(&mut self) {
        self.digests.fill((0, 0));
    }

    pub fn matched_nothing(&self) -> bool {
        self.has_refused && !self.has_matched
    }
}
