//! What the end-to-end tests share: starting workloads and the tracer, and reading their answers.
//!
//! No test sleeps and hopes. A workload stops at each `gate()` (`standins/workload.h`) until the
//! test lets it go, and the tracer says on stderr when its probes are live.

mod cgroups;
mod child;
mod json;
mod paths;
mod returns;
mod torch;
mod tracer;

pub use cgroups::Cgroups;
pub use child::{Child, wait_until};
pub use json::{
    assert_fields, assert_has, call_with_id, calls_named, number, of_type, only, row, rows, select,
};
pub use paths::{installed, npu_trace, repository, standin, workload};
pub use returns::*;
pub use serde_json::{Value, json};
pub use tempfile::{TempDir, tempdir};
pub use torch::torch_npu;
pub use tracer::{Trace, Tracer, export, report, run, text, trace};
