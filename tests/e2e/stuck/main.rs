//! `stuck`, on jobs that hung before it was started and on healthy ones.

mod host;
mod merging;
mod native;
mod support;
