//! The `csv` export: every record in general columns, or one kind in those of rocprofv3.

mod row;

use std::hash::Hash;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use row::{Agent, Row, cells};
use rustc_hash::FxHashMap;

use super::fields::Entries;
use super::processes::Process;
use super::{Context, Ending, Event, Format, Needs, Work};
use crate::model::record::{
    Activity, Call, Direction, Handle, Kernel, Memcpy, Memory, MemoryKind, Record,
};

/// Streams and kernels beyond this many get no number.
const MAX_NUMBERED: usize = 1 << 20;
/// The fields that have a general column. One more column, `details`, holds all the others.
#[rustfmt::skip]
const GENERAL: [&str; 14] = [
    "type", "pid", "tid", "correlation_id", "parent_id", "name", "start_ns", "end_ns",
    "device_start_ns", "device_end_ns", "device", "stream", "bytes", "error",
];
/// The columns that end each row where recordings are merged.
const MERGED: [&str; 3] = ["recording", "host", "process_rank"];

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
            Self::General => return [&GENERAL[..], &["details"]].concat(),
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
    columns: Columns,
    row: Row,
    /// By the process's number and the stream's handle.
    streams: FxHashMap<(usize, Handle), usize>,
    kernels: FxHashMap<Arc<str>, usize>,
    dispatches: u64,
    last_call: CallTimes,
    /// Room for the text of a cell.
    text: String,
}

/// An allocation's row has the times of its call, whose record comes just before its own.
#[derive(Default)]
struct CallTimes {
    correlation_id: Option<u64>,
    start_ns: u64,
    end_ns: Option<u64>,
}

impl<W: Write> Csv<W> {
    pub fn new(mut out: W, columns: Columns, context: Context) -> io::Result<Self> {
        let mut row = Row::new();
        columns.titles().iter().for_each(|title| row.cell(title));
        if context.is_merged {
            MERGED.iter().for_each(|title| row.cell(title));
        }
        row.write_to(&mut out)?;
        Ok(Self {
            out,
            columns,
            row,
            streams: FxHashMap::default(),
            kernels: FxHashMap::default(),
            dispatches: 0,
            last_call: CallTimes::default(),
            text: String::new(),
        })
    }

    fn record(&mut self, record: &Record, process: &Process) -> io::Result<()> {
        match (self.columns, &record.activity) {
            (Columns::General, _) => self.general(record),
            (Columns::Rocprofv3Api, Activity::Call(call)) => self.call(call, record),
            (Columns::Rocprofv3Kernel, Activity::Kernel(kernel)) => {
                self.kernel(kernel, record, process)
            }
            (Columns::Rocprofv3Counter, Activity::Kernel(kernel)) => {
                return self.write_counters(kernel, record, process);
            }
            (Columns::Rocprofv3Copy, Activity::Copy(copy)) => self.copy(copy, record, process),
            (Columns::Rocprofv3Allocation, Activity::Memory(memory)) => self.memory(memory, record),
            (Columns::Rocprofv3Allocation, &Activity::Call(Call { start_ns, end_ns, .. })) => {
                self.last_call =
                    CallTimes { correlation_id: record.correlation_id, start_ns, end_ns };
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.end_row(process)
    }

    fn end_row(&mut self, process: &Process) -> io::Result<()> {
        if process.is_merged {
            cells![self.row; process.origin.recording, process.origin.host, process.info.rank];
        }
        self.row.write_to(&mut self.out)
    }

    fn general(&mut self, record: &Record) {
        let mut fields = Entries::known(record);
        for title in GENERAL {
            let value = fields.take(title).or_else(|| match title {
                "name" => fields.take("text"),
                "start_ns" => fields.take("time_ns"),
                _ => None,
            });
            self.row.cell(&value);
        }
        self.row.object(fields);
    }

    fn call(&mut self, call: &Call, record: &Record) {
        let domain = match &*call.domain {
            "hip" => "HIP_RUNTIME",
            "hsa" if call.name.starts_with("hsa_amd_") => "HSA_AMD_EXT",
            "hsa" => "HSA_CORE",
            "nccl" => "RCCL",
            "roctx" => "MARKER_CORE",
            other => other,
        };
        self.upper_case(&[domain, "_API"]);
        cells![self.row; call.name, record.pid, record.tid, record.correlation_id];
        cells![self.row; call.start_ns, call.end_ns];
    }

    fn kernel(&mut self, kernel: &Kernel, record: &Record, process: &Process) {
        let run = &kernel.execution;
        let stream_id = self.stream_id(process, run.stream);
        let kernel_id = self.count_dispatch(kernel);
        cells![self.row; "KERNEL_DISPATCH"];
        self.row.agent(Agent::Gpu(run.device));
        cells![self.row; kernel.dispatch.as_ref().map(|packet| packet.queue), stream_id];
        cells![self.row; record.tid, self.dispatches, kernel_id, kernel.name];
        cells![self.row; record.correlation_id, run.device_start_ns, run.device_end_ns];
        self.resources(kernel);
        for sizes in [kernel.block.map(|sizes| sizes.map(u64::from)), kernel.global_size] {
            (0..3).for_each(|axis| self.row.cell(&sizes.map(|sizes| sizes[axis])));
        }
    }

    fn write_counters(
        &mut self,
        kernel: &Kernel,
        record: &Record,
        process: &Process,
    ) -> io::Result<()> {
        // Kernels without counters are numbered too, so that the ids are those of the kernels' table.
        let kernel_id = self.count_dispatch(kernel);
        let Some(packet) = &kernel.dispatch else { return Ok(()) };
        let run = &kernel.execution;
        let volume = |sizes: [u64; 3]| sizes.into_iter().try_fold(1, u64::checked_mul);
        let grid_size = kernel.global_size.and_then(volume);
        let block_size = kernel.block.and_then(|sizes| volume(sizes.map(u64::from)));
        for reading in &packet.counters {
            cells![self.row; record.correlation_id, self.dispatches];
            self.row.agent(Agent::Gpu(run.device));
            cells![self.row; packet.queue, record.pid, record.tid];
            cells![self.row; grid_size, kernel_id, kernel.name, block_size];
            self.resources(kernel);
            cells![self.row; reading.formula.name, *reading];
            cells![self.row; run.device_start_ns, run.device_end_ns];
            self.end_row(process)?;
        }
        Ok(())
    }

    /// The five cells from `LDS_Block_Size` to `SGPR_Count`.
    fn resources(&mut self, kernel: &Kernel) {
        let packet = kernel.dispatch.as_deref();
        cells![self.row;
            kernel.shared_bytes,
            packet.map(|packet| packet.scratch_bytes),
            packet.and_then(|packet| packet.arch_vgprs),
            packet.and_then(|packet| packet.agprs),
            packet.and_then(|packet| packet.sgprs),
        ];
    }

    fn copy(&mut self, copy: &Memcpy, record: &Record, process: &Process) {
        let run = &copy.execution;
        let gpu = Agent::Gpu(run.device);
        let unknown = Agent::Gpu(None);
        let (direction, source, destination) = match copy.direction {
            Direction::HostToDevice => ("MEMORY_COPY_HOST_TO_DEVICE", Agent::Cpu, gpu),
            Direction::DeviceToHost => ("MEMORY_COPY_DEVICE_TO_HOST", gpu, Agent::Cpu),
            Direction::DeviceToDevice => ("MEMORY_COPY_DEVICE_TO_DEVICE", unknown, gpu),
            Direction::HostToHost => ("MEMORY_COPY_HOST_TO_HOST", Agent::Cpu, Agent::Cpu),
            Direction::Unknown => ("MEMORY_COPY_NONE", unknown, unknown),
        };
        let stream_id = self.stream_id(process, run.stream);
        cells![self.row; "MEMORY_COPY", direction, stream_id];
        self.row.agent(source);
        self.row.agent(destination);
        cells![self.row; record.correlation_id, run.device_start_ns, run.device_end_ns];
    }

    fn memory(&mut self, memory: &Memory, record: &Record) {
        let is_on_host = memory.kind == MemoryKind::Host;
        cells![self.row; "MEMORY_ALLOCATION"];
        self.upper_case(&["MEMORY_ALLOCATION_", memory.operation]);
        self.row.agent(if is_on_host { Agent::Cpu } else { Agent::Gpu(memory.device) });
        cells![self.row; memory.bytes, memory.address, record.correlation_id];
        if self.last_call.correlation_id == record.correlation_id {
            cells![self.row; self.last_call.start_ns, self.last_call.end_ns];
        } else {
            cells![self.row; memory.time_ns, memory.time_ns];
        }
    }

    /// Adds one cell with all the parts in capitals.
    fn upper_case(&mut self, parts: &[&str]) {
        self.text.clear();
        self.text.extend(parts.iter().copied());
        self.text.make_ascii_uppercase();
        self.row.cell(&self.text);
    }

    /// The default stream is number zero.
    fn stream_id(&mut self, process: &Process, stream: Option<Handle>) -> Option<usize> {
        match stream? {
            Handle(0) => Some(0),
            stream => number(&mut self.streams, &(process.number, stream)),
        }
    }

    /// Gives the kernel's id.
    fn count_dispatch(&mut self, kernel: &Kernel) -> Option<usize> {
        self.dispatches += 1;
        number(&mut self.kernels, &kernel.name)
    }
}

impl<W: Write> Format for Csv<W> {
    fn needs(&self) -> Needs {
        match self.columns {
            Columns::General => Needs::RECORDS,
            Columns::Rocprofv3Api => Needs::CALL_TIMES,
            Columns::Rocprofv3Allocation => Needs { memory: true, ..Needs::CALL_TIMES },
            Columns::Rocprofv3Kernel | Columns::Rocprofv3Counter => Needs::only(Work::Kernels),
            Columns::Rocprofv3Copy => Needs::only(Work::Copies),
        }
    }

    fn event(&mut self, event: Event) -> Result<()> {
        Ok(self.record(event.record, event.process)?)
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        self.out.flush()?;
        Ok(None)
    }
}

/// Counts from one, in order of appearance.
fn number<K: Hash + Eq + Clone>(numbers: &mut FxHashMap<K, usize>, key: &K) -> Option<usize> {
    if let Some(&known) = numbers.get(key) {
        return Some(known);
    }
    let next = numbers.len() + 1;
    if next > MAX_NUMBERED {
        return None;
    }
    numbers.insert(key.clone(), next);
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::counters::{Formula, Reading};
    use crate::model::record::{Dispatch, Execution, Marker};
    use crate::model::summary::RecordingId;

    /// All have the same PID, as on several hosts.
    fn process(number: usize) -> Process {
        Process {
            number,
            origin: RecordingId { recording: number, host: "".into() },
            is_merged: false,
            info: Arc::default(),
            unique_pid: 7,
            label: "".into(),
            is_shown: true,
        }
    }

    fn record(activity: Activity) -> Record {
        Record { activity, pid: 7, tid: Some(8), correlation_id: Some(9) }
    }

    fn lines(csv: Csv<Vec<u8>>) -> Vec<String> {
        String::from_utf8(csv.out).unwrap().lines().map(str::to_owned).collect()
    }

    fn export(columns: Columns, activities: &[Activity]) -> Vec<String> {
        let mut csv = Csv::new(Vec::new(), columns, Context::default()).unwrap();
        for activity in activities {
            csv.record(&record(activity.clone()), &process(0)).unwrap();
        }
        lines(csv)
    }

    #[test]
    fn processes_with_one_pid_and_one_handle_have_their_own_streams() {
        let mut csv = Csv::new(Vec::new(), Columns::Rocprofv3Copy, Context::default()).unwrap();
        let execution = Execution { stream: Some(Handle(16)), ..Default::default() };
        let copy = record(Activity::Copy(Memcpy { execution, ..Default::default() }));
        for number in [0, 1, 0] {
            csv.record(&copy, &process(number)).unwrap();
        }
        let lines = lines(csv);
        let streams: Vec<_> = lines.iter().filter_map(|line| line.split(',').nth(2)).collect();
        assert_eq!(streams, [r#""Stream_Id""#, "1", "2", "1"]);
    }

    #[test]
    fn text_from_a_target_is_no_formula_and_breaks_no_row() {
        let marker = Marker { text: Some("=cmd|\"a,b\"\n".into()), start_ns: 1, end_ns: None };
        let lines = export(Columns::General, &[Activity::Marker(marker)]);
        assert_eq!(lines[1..], [r#""marker",7,8,9,,"'=cmd|""a,b""\n",1,,,,,,,,"{}""#]);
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
