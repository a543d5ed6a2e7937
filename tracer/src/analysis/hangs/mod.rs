//! What a job that hangs is waiting for, from samples of its threads.

pub mod job;
pub mod verdict;
pub mod words;
