//! The `csv` export: every record in general columns, or one kind in those of rocprofv3.

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Context, Ending, Event, Format, fields};
use crate::base::text::{printable, terminal_safe_json};
use crate::model::record::{Activity, Direction, Handle, MemoryKind, Record};
use crate::model::summary::RecordingId;

/// Streams and kernels beyond this many get no number.
const MAX_NUMBERED: usize = 1 << 20;
#[rustfmt::skip]
const GENERAL: [&str; 15] = [
    "type", "pid", "tid", "correlation_id", "parent_id", "name", "start_ns", "end_ns",
    "device_start_ns", "device_end_ns", "device", "stream", "bytes", "error", "details",
];

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Columns {
    /// Every record
    #[default]
    General,
    /// Calls, as in rocprofv3's API traces
    Rocprofv3Api,
    /// Kernels, as in its kernel_trace.csv
    Rocprofv3Kernel,
    /// A row for each counter of each kernel, as in its counter_collection.csv
    Rocprofv3Counter,
    /// Copies, as in its memory_copy_trace.csv
    Rocprofv3Copy,
    /// Allocations and frees, as in its memory_allocation_trace.csv
    Rocprofv3Allocation,
}

impl Columns {
    fn titles(self) -> Vec<&'static str> {
        let titles = match self {
            Self::General => return GENERAL.to_vec(),
            Self::Rocprofv3Api => {
                "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
            }
            Self::Rocprofv3Kernel => {
                "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name \
                 Correlation_Id Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count \
                 Accum_VGPR_Count SGPR_Count Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z \
                 Grid_Size_X Grid_Size_Y Grid_Size_Z"
            }
            Self::Rocprofv3Counter => {
                "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id \
                 Kernel_Name Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count \
                 SGPR_Count Counter_Name Counter_Value Start_Timestamp End_Timestamp"
            }
            Self::Rocprofv3Copy => {
                "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id \
                 Start_Timestamp End_Timestamp"
            }
            Self::Rocprofv3Allocation => {
                "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp \
                 End_Timestamp"
            }
        };
        titles.split(' ').collect()
    }
}

pub struct Csv<W> {
    out: W,
    /// The cells that end each row.
    last_cells: Vec<Value>,
    columns: Columns,
    streams: FxHashMap<(u32, Handle), usize>,
    kernels: FxHashMap<Arc<str>, usize>,
    dispatches: u64,
    /// The id and times of the latest call, which an allocation's record follows.
    last_call: (Option<u64>, u64, Option<u64>),
}

impl<W: Write> Csv<W> {
    pub fn new(out: W, columns: Columns, context: Context) -> io::Result<Self> {
        let last_titles =
            if context.is_merged { &["recording", "host", "process_rank"][..] } else { &[] };
        let mut csv = Self {
            out,
            last_cells: last_titles.iter().map(|&title| title.into()).collect(),
            columns,
            streams: FxHashMap::default(),
            kernels: FxHashMap::default(),
            dispatches: 0,
            last_call: (None, 0, None),
        };
        csv.write(&columns.titles().into())?;
        Ok(csv)
    }

    fn write(&mut self, row: &Value) -> io::Result<()> {
        for (index, cell) in
            row.as_array().into_iter().flatten().chain(&self.last_cells).enumerate()
        {
            self.out.write_all(if index == 0 { b"" } else { b"," })?;
            write_cell(&mut self.out, cell)?;
        }
        self.out.write_all(b"\n")
    }

    fn stream(&mut self, pid: u32, stream: Option<Handle>) -> Option<usize> {
        match stream? {
            Handle(0) => Some(0),
            stream => number(&mut self.streams, (pid, stream)),
        }
    }

    #[rustfmt::skip]
    fn record(&mut self, record: &Record) -> io::Result<()> {
        let Record { pid, tid, correlation_id: id, .. } = *record;
        let gpu = |device: Option<u32>| device.map(|device| format!("GPU {device}"));
        let cpu = || Some("CPU".to_owned());
        let row = match (self.columns, &record.activity) {
            (Columns::General, _) => general(record),
            (Columns::Rocprofv3Api, Activity::Call(call)) => {
                json!([domain(&call.domain, &call.name), call.name, pid, tid, id, call.start_ns, call.end_ns])
            }
            (Columns::Rocprofv3Kernel, Activity::Kernel(kernel)) => {
                let (run, packet) = (&kernel.execution, kernel.dispatch.as_deref());
                let [x, y, z] = kernel.block.map_or([None; 3], |sizes| sizes.map(Some));
                let [all_x, all_y, all_z] = kernel.global_size.map_or([None; 3], |sizes| sizes.map(Some));
                self.dispatches += 1;
                json!([
                    "KERNEL_DISPATCH", gpu(run.device), packet.map(|it| it.queue),
                    self.stream(pid, run.stream), tid, self.dispatches,
                    number(&mut self.kernels, kernel.name.clone()), kernel.name, id,
                    run.device_start_ns, run.device_end_ns, kernel.shared_bytes,
                    packet.map(|it| it.scratch_bytes), packet.and_then(|it| it.arch_vgprs),
                    packet.and_then(|it| it.agprs), packet.and_then(|it| it.sgprs),
                    x, y, z, all_x, all_y, all_z,
                ])
            }
            (Columns::Rocprofv3Counter, Activity::Kernel(kernel)) => {
                // Every kernel is numbered, so that the ids are those of the kernels' table.
                self.dispatches += 1;
                let kernel_id = number(&mut self.kernels, kernel.name.clone());
                let (run, Some(packet)) = (&kernel.execution, kernel.dispatch.as_deref()) else { return Ok(()) };
                let volume = |sizes: [u64; 3]| sizes.into_iter().try_fold(1, u64::checked_mul);
                for reading in &packet.counters {
                    self.write(&json!([
                        id, self.dispatches, gpu(run.device), packet.queue, pid, tid,
                        kernel.global_size.and_then(volume), kernel_id, kernel.name,
                        kernel.block.and_then(|sizes| volume(sizes.map(u64::from))),
                        kernel.shared_bytes, packet.scratch_bytes, packet.arch_vgprs, packet.agprs,
                        packet.sgprs, reading.formula.name, reading.value(),
                        run.device_start_ns, run.device_end_ns,
                    ]))?;
                }
                return Ok(());
            }
            (Columns::Rocprofv3Copy, Activity::Copy(copy)) => {
                let (run, name) = (&copy.execution, copy.direction.name());
                let (name, source, destination) = match copy.direction {
                    Direction::HostToDevice => (name, cpu(), gpu(run.device)),
                    Direction::DeviceToHost => (name, gpu(run.device), cpu()),
                    Direction::DeviceToDevice => (name, None, gpu(run.device)),
                    Direction::HostToHost => (name, cpu(), cpu()),
                    Direction::Unknown => ("none", None, None),
                };
                json!([
                    "MEMORY_COPY", format!("MEMORY_COPY_{}", name.to_uppercase()),
                    self.stream(pid, run.stream), source, destination, id,
                    run.device_start_ns, run.device_end_ns,
                ])
            }
            (Columns::Rocprofv3Allocation, Activity::Call(call)) => {
                self.last_call = (id, call.start_ns, call.end_ns);
                return Ok(());
            }
            (Columns::Rocprofv3Allocation, Activity::Memory(memory)) => {
                let agent = if memory.kind == MemoryKind::Host { cpu() } else { gpu(memory.device) };
                let (start, end) = match self.last_call {
                    (call, start, end) if call == id => (start, end),
                    _ => (memory.time_ns, Some(memory.time_ns)),
                };
                json!([
                    "MEMORY_ALLOCATION", format!("MEMORY_ALLOCATION_{}", memory.operation.to_uppercase()),
                    agent, memory.bytes, memory.address, id, start, end,
                ])
            }
            _ => return Ok(()),
        };
        self.write(&row)
    }
}

impl<W: Write> Format for Csv<W> {
    fn event(&mut self, Event { record, process, .. }: Event) -> Result<()> {
        if process.is_merged {
            let RecordingId { recording, host } = &process.origin;
            self.last_cells = vec![json!(recording), json!(host), json!(process.info.rank)];
        }
        Ok(self.record(&record)?)
    }

    fn wants_calls(&self) -> bool {
        !matches!(
            self.columns,
            Columns::Rocprofv3Kernel | Columns::Rocprofv3Counter | Columns::Rocprofv3Copy
        )
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        Ok(self.out.flush().map(|()| None)?)
    }
}

fn general(record: &Record) -> Value {
    let mut fields = fields::known(record);
    let cell = |&title: &&str| match title {
        "name" => fields.remove(title).or_else(|| fields.remove("text")),
        "start_ns" => fields.remove(title).or_else(|| fields.remove("time_ns")),
        "details" => Some(std::mem::take(&mut fields).into()),
        _ => fields.remove(title),
    };
    GENERAL.iter().map(cell).map(Option::unwrap_or_default).collect()
}

/// Counts from one, in order of appearance.
fn number<K: Hash + Eq>(numbers: &mut FxHashMap<K, usize>, key: K) -> Option<usize> {
    let next = numbers.len() + 1;
    if next > MAX_NUMBERED {
        numbers.get(&key).copied()
    } else {
        Some(*numbers.entry(key).or_insert(next))
    }
}

fn domain(domain: &str, function: &str) -> String {
    let name = match domain {
        "hip" => "HIP_RUNTIME",
        "hsa" if function.starts_with("hsa_amd_") => "HSA_AMD_EXT",
        "hsa" => "HSA_CORE",
        "nccl" => "RCCL",
        "roctx" => "MARKER_CORE",
        other => other,
    };
    format!("{}_API", name.to_uppercase())
}

/// A row is always one line, and no text from a target can be taken for a formula.
fn write_cell(out: &mut impl Write, value: &Value) -> io::Result<()> {
    let (guard, text) = match value {
        Value::Null => return Ok(()),
        Value::Bool(_) | Value::Number(_) => return Ok(serde_json::to_writer(out, value)?),
        Value::String(text) => {
            let is_formula = text.starts_with(['\t', '\r'])
                || text.trim_start().starts_with(['=', '+', '-', '@']);
            (if is_formula { "'" } else { "" }, printable(text))
        }
        _ => ("", terminal_safe_json(serde_json::to_string(value)?)),
    };
    write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::counters::Formula;
    use crate::model::counters::Reading;
    use crate::model::record::Call;
    use crate::model::record::Dispatch;
    use crate::model::record::Kernel;
    use crate::model::record::Marker;
    use crate::model::record::Memcpy;
    use crate::model::record::Memory;

    fn export(columns: Columns, activities: &[Activity]) -> Vec<String> {
        let mut csv = Csv::new(Vec::new(), columns, Context::default()).unwrap();
        for activity in activities.iter().cloned() {
            csv.record(&Record { activity, pid: 7, tid: Some(8), correlation_id: Some(9) })
                .unwrap();
        }
        String::from_utf8(csv.out).unwrap().lines().map(str::to_owned).collect()
    }

    #[test]
    fn text_from_a_target_is_no_formula_and_breaks_no_row() {
        let marker = Marker { text: Some("=cmd|\"a,b\"\n".into()), start_ns: 1, end_ns: None };
        let lines = export(Columns::General, &[Activity::Marker(marker)]);
        assert_eq!(lines[1..], [r#""marker",7,8,9,,"'=cmd|""a,b""\n",1,,,,,,,,"{}""#]);
        let mut cells = Vec::new();
        [json!(" @a"), json!(-1)].iter().for_each(|it| write_cell(&mut cells, it).unwrap());
        assert_eq!(cells, br#""' @a"-1"#);
    }

    #[test]
    fn each_of_rocprofv3s_tables_has_its_own_records_and_a_cell_for_each_title() {
        let formula = Formula::parse("SQ_WAVES=SQ:4:sum").unwrap().into();
        let counters = vec![Reading { formula, operands: [5].into() }];
        let dispatch = Some(Dispatch { counters, ..Default::default() }.into());
        let activities = [
            Activity::Call(Call { start_ns: 3, end_ns: Some(4), ..Default::default() }),
            Activity::Memory(Memory { operation: "free", ..Default::default() }),
            Activity::Copy(Memcpy::default()),
            Activity::Kernel(Kernel { dispatch, ..Default::default() }),
        ];
        for &columns in &Columns::value_variants()[1..] {
            let widths: Vec<_> =
                export(columns, &activities).iter().map(|line| line.split(',').count()).collect();
            assert_eq!(widths, [columns.titles().len(); 2]);
        }
        assert!(export(Columns::Rocprofv3Allocation, &activities)[1].ends_with(",9,3,4"));
    }
}
