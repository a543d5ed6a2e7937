//! Finds processes, the files that they really map, and the functions in those files.

mod elf;
mod elf_extras;
mod files;
mod gpu_code;
mod identity;
mod procfs;
pub mod prologue;
mod scope;
mod space;

pub use elf::Elf;
pub use files::{FileKey, Files, Function, MappedFile, lower_layers};
pub use gpu_code::GpuCode;
pub use identity::Identity;
pub use procfs::{Mapping, Task, all_pids, descendants};
pub use scope::Scope;
pub use space::{AddressSpace, SymbolIndex};
