//! The one policy for poisoned locks.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Takes the lock even if a thread panicked while it held it. The other threads must still be able
/// to take the probes out of the job and to give the terminal back.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// [`Condvar::wait_while`], with the same policy.
pub fn wait_while<'a, T>(
    changed: &Condvar,
    mutex: &'a Mutex<T>,
    condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    changed.wait_while(lock(mutex), condition).unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn a_panic_under_a_lock_does_not_spread() {
    let mutex = Mutex::new(7);
    let outcome = std::panic::catch_unwind(|| {
        let _held = lock(&mutex);
        std::panic::resume_unwind(Box::new("on purpose"));
    });
    assert!(outcome.is_err() && mutex.is_poisoned());
    assert_eq!(*lock(&mutex), 7);
}
