//! Why is it slow, and where did the memory go: callers, findings, slow calls, `diff` and leaks.

mod debug_info;
mod diff;
mod findings;
mod leaks;
mod python;
mod python_threads;
mod ranks;
mod slow_calls;
mod support;
mod torch;
