//! Finds processes, the files that they really map, and the functions in those files.

pub mod code;
mod elf;
mod elf_extras;
mod files;
mod gpu_code;
mod identity;
mod probes;
mod relocations;
mod resolver;
mod scope;
mod space;
pub mod stacks;

pub use elf::Elf;
pub use elf_extras::Segment;
pub use files::{Files, Function, MappedFile, lower_layers};
pub use gpu_code::GpuCode;
pub use identity::{Environment, Identity};
pub use probes::{Place, Probe, Probes};
pub use resolver::Readings;
pub use scope::Scope;
pub use space::{AddressSpace, SymbolIndex};
