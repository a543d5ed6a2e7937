//! What `npu-trace run` asks for in the environment.

use super::libc::variable;

pub struct Settings {
    /// A line for each group of chips: their names, then `NAME=FORMULA` for each counter. A formula
    /// is a list with commas, of which only `BLOCK:ID:REDUCTION` and `@ATTRIBUTE` concern us.
    counters: &'static str,
    pub trace_folder: Option<&'static str>,
    pub trace_bytes: u32,
    pub trace_engines: u32,
    pub kernels: Option<&'static str>,
    /// Of each kernel on each GPU.
    pub max_dispatches: u64,
}

impl Settings {
    pub fn from_environment() -> Option<Self> {
        let text = |name| variable(name).filter(|text| !text.is_empty());
        let number = |name| text(name)?.parse::<u64>().ok();
        let counters = text(c"NPU_TRACE_HSA_COUNTERS");
        let trace_folder = text(c"NPU_TRACE_HSA_THREAD_TRACE");
        counters.or(trace_folder)?;
        Some(Self {
            counters: counters.unwrap_or_default(),
            trace_folder,
            trace_bytes: number(c"NPU_TRACE_HSA_THREAD_TRACE_BYTES").unwrap_or(96 << 20) as u32,
            trace_engines: number(c"NPU_TRACE_HSA_THREAD_TRACE_ENGINES").unwrap_or(u64::MAX) as u32,
            kernels: text(c"NPU_TRACE_HSA_KERNELS"),
            max_dispatches: number(c"NPU_TRACE_HSA_MAX_DISPATCHES").unwrap_or(u64::MAX),
        })
    }

    /// Each as `NAME=FORMULA`. The formula is empty if the counter is not defined for this chip.
    pub fn counters(&self, chip: &str) -> impl Iterator<Item = &'static str> + use<> {
        let mut lines = self.counters.split('\n').filter_map(|line| line.split_once(' '));
        let line = lines.find(|(chips, _)| chips.split(',').any(|it| it == chip || it == "*"));
        line.into_iter().flat_map(|(_, counters)| counters.split(' '))
    }
}
