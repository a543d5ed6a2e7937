//! Keeps the allocator from holding on to what a burst of work once needed.

/// glibc gives threads up to eight heaps a core, and each heap keeps about as much as was last freed
/// in it. Scrapes are rendered on threads that come and go, so in time every heap would keep a
/// scrape's worth of memory. This allows two heaps, and fixes what each may keep.
pub fn keep_little() {
    // SAFETY: the calls take no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10);
    }
}

/// Gives back the free pages between those that are in use.
pub fn release_free_memory() {
    // SAFETY: the call takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
