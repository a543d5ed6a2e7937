//! What the safety tests share.

mod checks;
mod definitions;
mod scene;
mod system;

pub use checks::*;
pub use definitions::*;
pub use npu_trace_tests::*;
pub use scene::*;
pub use system::*;

pub const STREAM: &str = "aclrtSynchronizeStream";
pub const EVENT: &str = "aclrtSynchronizeEvent";
pub const DEVICE: &str = "aclrtSynchronizeDevice";
