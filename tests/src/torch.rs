//! Huawei's real torch-npu, running over the stand-in runtime.

use std::process::Command;

use crate::{installed, repository, standin};

/// Runs `tests/workloads/<script>` in the environment that `scripts/setup` made.
pub fn torch_npu(script: &str) -> Command {
    let (home, acl) = (installed("torch-npu"), standin("acl"));
    // The filler's libhccl.so and libopapi.so are empty; its libascendcl.so replaces the stand-in's.
    let libraries = [acl.with_file_name("ascend").join("lib"), home.join("lib"), acl.join("split")];
    let mut command = Command::new(home.join("env/bin/python"));
    command.arg(repository().join("tests/workloads").join(script));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
    command.env("PYTHONPATH", home.join("wheel")).env("PYTHONNOUSERSITE", "1");
    command.env("OMP_NUM_THREADS", "1").env_remove("ASCEND_HOME_PATH");
    command
}
