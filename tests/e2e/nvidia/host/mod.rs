//! Tests with NVIDIA's own libraries and headers, and with real clients of the driver.

mod check_gpu;
mod clients;
mod libraries;
mod returns;
mod rows;

use std::path::PathBuf;

use npu_trace_tests::{installed, repository};

const MAJOR_VERSIONS: [u32; 3] = [11, 12, 13];

fn driver() -> PathBuf {
    installed("nvidia/driver/cuda-compat/libcuda.so.1")
}

fn headers(major: u32) -> PathBuf {
    installed(&format!("nvidia/{major}/include"))
}

/// The file in one version of the toolkit whose name starts like this.
fn library(major: u32, start: &str) -> PathBuf {
    let mut files = installed(&format!("nvidia/{major}/lib")).read_dir().unwrap().flatten();
    files.find(|file| file.file_name().to_string_lossy().starts_with(start)).unwrap().path()
}

fn source(path: &str) -> PathBuf {
    repository().join("tests").join(path)
}
