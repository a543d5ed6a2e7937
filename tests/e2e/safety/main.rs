//! The target is unharmed, and the figures are exact or say how they are not.

mod blocking;
mod containers;
mod cycles;
mod explaining;
mod faults;
mod files;
mod finding;
mod generated;
mod holding;
mod kernels;
mod loss;
mod pairing;
mod processes;
mod returns;
mod support;
mod survival;
mod untrusted;
mod vm_only;
