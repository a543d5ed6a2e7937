//! What a device's code object says of one kernel.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuKernel {
    /// Still mangled.
    pub name: Arc<str>,
    pub target: Option<Arc<str>>,
    pub registers: Option<Registers>,
}

/// As allocated, which is the number used rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registers {
    pub arch_vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    pub wave_size: u32,
}
