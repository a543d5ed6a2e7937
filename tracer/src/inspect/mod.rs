//! Finds processes, the files that they really map, and the functions in those files.

pub mod code;
mod contents;
mod elf;
mod files;
mod gpu_code;
mod identity;
mod probes;
mod resolver;
mod scope;
mod space;
pub mod stacks;
mod symbol_index;

pub use contents::Function;
pub use elf::{Elf, Segment};
pub use files::{Files, MappedFile, lower_layers};
pub use gpu_code::GpuCode;
pub use identity::{Environment, Identity};
pub use probes::{Place, Probe, Probes, StandsAside};
pub use resolver::Readings;
pub use scope::Scope;
pub use space::AddressSpace;
pub use symbol_index::SymbolIndex;
