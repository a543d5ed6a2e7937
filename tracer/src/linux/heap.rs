//! Keeps the allocator from holding on to what a burst of work once needed.

/// Each scrape runs on a new thread, for which glibc would in time make eight heaps a core. Each
/// would keep a scrape's worth of memory, since the amount that is kept grows with what was freed.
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
