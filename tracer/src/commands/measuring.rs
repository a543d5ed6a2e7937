//! `run --counters`, `run --thread-trace` and `list --counters`: what the HSA helper is to measure.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use serde_json::json;

use super::{Usage, print, print_object, say};
use crate::accelerators::CATALOG;
use crate::accelerators::amd::counters::{Definitions, OTHER_CHIPS, find_file};
use crate::catalog::{Kind, Selection};
use crate::linux::launch::as_invoking_user;
use crate::model::counters::MAX_COUNTERS;
use crate::report::text::table::{cells, table};

/// The kernel refuses a variable of 128 KiB.
const MAX_PLAN_BYTES: usize = 120 << 10;

#[derive(Args)]
#[command(
    next_help_heading = "AMD counters and thread trace (experimental, never run on hardware)"
)]
#[command(group(ArgGroup::new("measurement").args(["counters", "thread_trace"]).requires("hsa_helper").conflicts_with("slower_than")))]
pub struct CounterArgs {
    /// Count these for each dispatch, by name or as BLOCK:ID. Counted kernels are serialised on each GPU, so kernels that wait on each other can deadlock
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    counters: Vec<String>,
    /// Write thread traces (ATT) and code objects there, in a folder for each process. Traced kernels are serialised too, and can deadlock in the same way
    #[arg(long, value_name = "DIR")]
    thread_trace: Option<PathBuf>,
    /// The trace's buffer on each GPU, from 1M to 2G [default: 96M]
    #[arg(long, value_name = "SIZE", value_parser = buffer_size, requires = "thread_trace", conflicts_with = "counters")]
    thread_trace_buffer: Option<usize>,
    /// A bit for each shader engine to trace, such as 0x1. Fewer engines have more of the buffer each [default: all]
    #[arg(long, value_name = "MASK", value_parser = engine_mask, requires = "thread_trace", conflicts_with = "counters")]
    thread_trace_engines: Option<u32>,
    /// Count or trace only kernels whose name, mangled or not, contains a match of this POSIX extended expression
    #[arg(long, value_name = "REGEX", value_parser = pattern, requires = "measurement")]
    kernel: Option<String>,
    /// Count or trace only the first N dispatches of each kernel on each GPU [default: count all, trace 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), requires = "measurement")]
    max_dispatches: Option<u64>,
}

fn buffer_size(text: &str) -> Result<usize, String> {
    let bytes = super::args::size(text).filter(|bytes| (1 << 20..=2 << 30).contains(bytes));
    bytes.ok_or_else(|| "give a size from 1M to 2G, such as 256M".to_owned())
}

fn engine_mask(text: &str) -> Result<u32, String> {
    let mask = text.strip_prefix("0x").map_or(text.parse(), |hex| u32::from_str_radix(hex, 16));
    mask.ok().filter(|&mask| mask != 0).ok_or("give a mask from 0x1 to 0xffffffff".to_owned())
}

/// The helper matches with the C library, so that is the judge here too.
fn pattern(text: &str) -> Result<String, String> {
    if text.replace(r"\\", "").contains(r"\d") {
        return Err(r"POSIX expressions have no \d; write [0-9]".to_owned());
    }
    let source = CString::new(text).map_err(|error| error.to_string())?;
    let mut reason = [0u8; 200];
    // SAFETY: the struct is plain data until it is compiled, and is freed only after that.
    // The reason has the room that is stated.
    unsafe {
        let mut compiled: libc::regex_t = std::mem::zeroed();
        let code = libc::regcomp(&mut compiled, source.as_ptr(), libc::REG_EXTENDED);
        if code == 0 {
            libc::regfree(&mut compiled);
            return Ok(text.to_owned());
        }
        libc::regerror(code, &compiled, reason.as_mut_ptr().cast(), reason.len());
    }
    let reason = String::from_utf8_lossy(&reason);
    Err(format!("{}; write it as for grep -E, such as 'gemm|conv'", reason.trim_end_matches('\0')))
}

impl CounterArgs {
    /// The variables that tell the helper. There must be only one thread.
    pub fn environment(&self, selection: &Selection) -> Result<Vec<(&'static str, String)>> {
        if self.counters.is_empty() && self.thread_trace.is_none() {
            return Ok(Vec::new());
        }
        let mut reports = CATALOG.apis.iter().filter(|api| api.kind == Kind::Report);
        if !reports.all(|api| selection.wants(api)) {
            return Err(Usage(anyhow!(
                "--api, --skip or --domain leaves out the helper's reports; keep the domain hsa and the APIs npu_trace_hsa_*"
            ))
            .into());
        }
        let counters = (!self.counters.is_empty()).then(|| plan(&self.counters).map_err(Usage));
        let folder = self.thread_trace.as_deref().map(prepare_folder).transpose()?;
        let cap = self.max_dispatches.or(folder.as_ref().map(|_| 1));
        let values = [
            ("NPU_TRACE_HSA_COUNTERS", counters.transpose()?),
            ("NPU_TRACE_HSA_THREAD_TRACE", folder),
            (
                "NPU_TRACE_HSA_THREAD_TRACE_BYTES",
                self.thread_trace_buffer.map(|number| number.to_string()),
            ),
            (
                "NPU_TRACE_HSA_THREAD_TRACE_ENGINES",
                self.thread_trace_engines.map(|number| number.to_string()),
            ),
            ("NPU_TRACE_HSA_KERNELS", self.kernel.clone()),
            ("NPU_TRACE_HSA_MAX_DISPATCHES", cap.map(|number| number.to_string())),
        ];
        Ok(values.map(|(name, value)| (name, value.unwrap_or_default())).into())
    }
}

fn definitions() -> (Definitions, Option<PathBuf>) {
    let mut definitions = Definitions::built_in();
    let file = find_file().filter(|path| {
        let remedy = "set ROCPROFILER_METRICS_PATH to another folder";
        let complain = |error| {
            say(&format!("only built-in counters are known: {}: {error}; {remedy}", path.display()))
        };
        definitions.add_file(path).map_err(complain).is_ok()
    });
    (definitions, file)
}

/// The formulas for every chip, since only the helper will know which it has.
fn plan(names: &[String]) -> Result<String> {
    let (definitions, _) = definitions();
    let mut seen = BTreeSet::from([String::new()]);
    let names: Vec<_> = names
        .iter()
        .map(|name| name.trim().to_owned())
        .filter(|name| seen.insert(name.clone()))
        .collect();
    ensure!(!names.is_empty(), "--counters names none; `npu-trace list --counters` shows them");
    ensure!(names.len() <= MAX_COUNTERS, "that is over {MAX_COUNTERS} counters; count fewer");
    names.iter().try_for_each(|name| definitions.check(name))?;
    let line = |chip: &str| {
        let all = names.iter().map(String::as_str).chain(definitions.implied_by(&names, chip));
        let formula = |name| definitions.formula(name, chip).unwrap_or_default();
        let mut counters: Vec<_> =
            all.take(MAX_COUNTERS).map(|name| format!("{name}={}", formula(name))).collect();
        // Those with most events are placed first, and the others then fill the gaps.
        counters.sort_by_key(|counter| std::cmp::Reverse(counter.matches(':').count()));
        counters.join(" ")
    };
    let mut chips_by_line = BTreeMap::<_, Vec<_>>::new();
    for chip in BTreeSet::from_iter(names.iter().flat_map(|name| definitions.chips_of(name))) {
        chips_by_line.entry(line(chip)).or_default().push(chip);
    }
    let known = chips_by_line.iter().map(|(line, chips)| format!("{} {line}\n", chips.join(",")));
    let plan = format!("{}{OTHER_CHIPS} {}", known.collect::<String>(), line(OTHER_CHIPS));
    ensure!(
        plan.len() <= MAX_PLAN_BYTES,
        "the formulas of these counters are too long; count fewer"
    );
    Ok(plan)
}

/// The command writes the files, so its user makes the folder and is the one who must be able to.
fn prepare_folder(folder: &Path) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let name = folder.to_str().filter(|name| name.len() < 3900);
    let name = name.context("the folder's path is too long or not UTF-8; choose another")?;
    let prepared = as_invoking_user(|| {
        fs::create_dir_all(&folder)?;
        let trial = folder.join(format!(".npu-trace-{}", std::process::id()));
        fs::File::create_new(&trial).and_then(|_| fs::remove_file(&trial))
    });
    prepared.map_err(|error| {
        anyhow!("cannot write thread traces to {name}: {error}; choose another folder")
    })?;
    Ok(name.to_owned())
}

pub fn list(as_json: bool) -> Result<ExitCode> {
    let (definitions, file) = definitions();
    let with_chips = (definitions.counters.iter())
        .map(|(name, counter)| (name, counter, Vec::from_iter(definitions.chips_of(name))));
    let usable = with_chips.filter(|(.., chips)| !chips.is_empty());
    if as_json {
        let rows = usable.map(|(name, counter, chips)| {
            json!({ "name": name, "chips": chips, "built_in": counter.is_built_in, "description": counter.description })
        });
        let file = file.as_deref().map(Path::to_string_lossy);
        return print_object(json!({ "counters": Vec::from_iter(rows), "file": file }));
    }
    let rows =
        usable.map(|(name, counter, chips)| cells![name, counter.description, chips.join(",")]);
    let rows: Vec<_> =
        [cells!["COUNTER", "DESCRIPTION", "CHIPS"]].into_iter().chain(rows).collect();
    let source = match file {
        Some(file) => format!("These are built in, or from {}.", file.display()),
        None => "These are built in. For those of a ROCm install, set ROCM_PATH.".to_owned(),
    };
    print(&format!("{}{source} BLOCK:ID names any other event.\n", table("lll", &rows)))
}
