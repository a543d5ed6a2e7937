//! The probes in one process, through its life: new libraries, threads that end, exec and exit.

mod choosing;
mod description;
mod linking;
mod placing;
mod slots;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use choosing::ChosenSite;
use description::Description;
pub use linking::{LowerLayers, Obstacle};
use npu_trace_common::ProbeSite;
use npu_trace_common::stacks::PythonLayout;
use rustc_hash::{FxHashMap, FxHashSet};
use slots::Slots;

use super::budget::sampled_sites::{SampledSites, SiteSet};
use super::inspector::{Inspection, Subject};
use super::link::Target;
use super::probed_file::ProbedFile;
use super::state::Context;
use super::{AttachReason, Message, Outbox};
use crate::inspect::{AddressSpace, Readings};
use crate::linux::clock::now_ns;
use crate::linux::process::exit_status;
use crate::linux::procfs::{FileKey, Task};
use crate::linux::wait_readable;
use crate::model::event::{GapKind, Metadata, ProcessId, ProcessInfo};

/// Beyond this many, the ending threads that have gone by now are forgotten.
const MAX_ENDING_THREADS: usize = 256;

pub struct Traced {
    description: Description,
    pub pidfd: OwnedFd,
    pub reason: AttachReason,
    /// The thread that the links hang on.
    pub thread: Task,
    /// Threads that are known to be ending, though `/proc` may not show it yet.
    ending_threads: FxHashSet<u32>,
    /// When the last inspection began.
    pub scanned_ns: u64,
    /// When the running program was first probed.
    pub probed_ns: Option<u64>,
    pub space: Arc<AddressSpace>,
    /// The pointers to functions that the sites were chosen by.
    pub readings: Arc<Readings>,
    /// How the BPF maps know the process.
    key: Option<u64>,
    pub slots: Slots,
    /// What each file should have. It is kept so that the budget can move sites between the two
    /// sets below without looking at any code.
    chosen: FxHashMap<FileKey, Vec<ChosenSite>>,
    files: FxHashMap<FileKey, ProbedFile>,
    /// The sites that are traced in full, by address.
    sites: FxHashMap<u64, ProbeSite>,
    /// The slots that the budget allows only in windows, and their sites.
    pub sampled: FxHashSet<u32>,
    pub sampled_sites: Arc<Mutex<SampledSites>>,
}

impl Traced {
    pub fn new(
        id: ProcessId,
        pid: u32,
        pidfd: OwnedFd,
        reason: AttachReason,
        outbox: Outbox,
    ) -> Self {
        let info = ProcessInfo { id, pid, attached_late: reason.is_late, ..Default::default() };
        Self {
            description: Description::new(info, outbox),
            pidfd,
            reason,
            thread: Task(pid),
            ending_threads: FxHashSet::default(),
            scanned_ns: 0,
            probed_ns: None,
            space: Arc::default(),
            readings: Arc::default(),
            key: None,
            slots: Slots::default(),
            chosen: FxHashMap::default(),
            files: FxHashMap::default(),
            sites: FxHashMap::default(),
            sampled: FxHashSet::default(),
            sampled_sites: Arc::default(),
        }
    }

    pub fn id(&self) -> ProcessId {
        self.description.info.id
    }

    pub fn pid(&self) -> u32 {
        self.description.info.pid
    }

    pub fn target(&self) -> Target {
        Target { pid: self.pid(), thread: self.thread }
    }

    pub fn has_ended(&self) -> bool {
        wait_readable(&[self.pidfd.as_raw_fd()], Duration::ZERO)[0]
    }

    pub fn has_probes(&self) -> bool {
        !self.slots.all().is_empty()
    }

    pub fn probed_functions(&self) -> usize {
        self.description.info.probed_functions
    }

    /// Gives what the inspector needs. [`Self::apply`] and [`Self::place_probes`] are to follow.
    pub fn begin_refresh(
        &mut self,
        context: &Context,
        blind_since: Option<u64>,
    ) -> io::Result<Subject> {
        self.keep_a_live_thread(context, blind_since)?;
        self.scanned_ns = now_ns();
        Ok(Subject {
            id: self.id(),
            pid: self.pid(),
            thread: self.thread,
            reason: self.reason,
            earlier_space: self.space.clone(),
            announced_libraries: self.description.announced_libraries(),
            is_program_probed: self.probed_ns.is_some(),
            has_key: self.key.is_some(),
        })
    }

    /// Tells the reader of the process, before any of its calls can come, and chooses its sites.
    pub fn apply(&mut self, context: &mut Context, inspection: Inspection) {
        self.space = inspection.space;
        for sentence in inspection.problems {
            self.description.report(GapKind::Refused, 1, sentence);
        }
        if let Some(profile) = inspection.profile {
            self.description.add(profile);
            self.description.announce();
            context.outbox.send(Message::Space { process: self.id(), space: self.space.clone() });
        }
        if inspection.needs_sites && self.key.is_none() {
            self.take_key(context);
        }
        let Some(key) = self.key else { return };
        if let Some(layout) = inspection.python {
            self.describe_python(context, key, layout);
        }
        self.readings = Arc::new(inspection.readings);
        self.choose_sites(context, &inspection.probes);
    }

    /// Brings the probes in step with `sampled`.
    pub fn resample(&mut self, context: &mut Context) {
        // Either obstacle leads to a refresh, which places the probes again.
        let _ = self.place_probes(context, &LowerLayers::default(), None);
    }

    fn take_key(&mut self, context: &mut Context) {
        let pid = self.pid();
        self.key = context.tables.process_key(pid, self.thread);
        if self.key.is_none() && self.thread.is_live() {
            let sentence = format!(
                "Pid {pid} is not traced: too many PID namespaces are. Run npu-trace on the host."
            );
            self.description.report(GapKind::Refused, 1, sentence);
        }
    }

    fn describe_python(
        &mut self,
        context: &Context,
        key: u64,
        layout: Result<Option<PythonLayout>, String>,
    ) {
        let interpreters = &context.maps.interpreters;
        let outcome = layout.and_then(|layout| match layout {
            Some(layout) => interpreters.insert(key, layout).map_err(|error| error.to_string()),
            None => {
                interpreters.remove(key);
                Ok(())
            }
        });
        if let Err(reason) = outcome {
            interpreters.remove(key);
            let sentence = format!("Pid {} has no Python callers: {reason}.", self.pid());
            self.description.report(GapKind::Remark, 0, sentence);
        }
    }

    /// Says whether the links hang on that thread.
    pub fn thread_is_ending(&mut self, tid: u32) -> bool {
        let process = Task(self.pid());
        if self.ending_threads.len() > MAX_ENDING_THREADS {
            self.ending_threads.retain(|&tid| process.path(format!("task/{tid}")).exists());
        }
        self.ending_threads.insert(tid);
        if tid == self.pid() {
            self.note_status(self.exit_status());
        }
        self.thread.0 == tid
    }

    /// Links hang on one thread, and some end with it.
    fn keep_a_live_thread(
        &mut self,
        context: &Context,
        blind_since: Option<u64>,
    ) -> io::Result<()> {
        let is_usable =
            |thread: &Task| !self.ending_threads.contains(&thread.0) && thread.is_live();
        if is_usable(&self.thread) {
            return Ok(());
        }
        let other = Task(self.pid()).threads().find(is_usable);
        self.thread = other.ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
        let target = self.target();
        let mut has_moved = false;
        for file in self.files.values_mut() {
            has_moved |= file.move_to(target, &context.reaper)?;
        }
        // When a whole process ends, its threads look alive for a moment longer than the first.
        if let Some(since_ns) = blind_since.filter(|_| has_moved && self.thread.is_live()) {
            let when = "after the thread that its probes hung on exited";
            context.outbox.blind(target.pid, since_ns, when, true);
        }
        log::info!("pid {}: probing from thread {}", target.pid, target.thread.0);
        Ok(())
    }

    /// Links survive an exec by the main thread, and no other.
    pub fn begin_new_program(&mut self, context: &Context, time_ns: u64) {
        let main = Task(self.pid());
        if self.thread != main || self.ending_threads.contains(&main.0) {
            self.files.drain().for_each(|(_, file)| file.close(&context.reaper, true));
        }
        self.thread = main;
        self.description.info.killed_by = None;
        self.ending_threads.clear();
        // The new program may have been scanned already, before word of the exec came.
        if self.probed_ns.take_if(|probed_ns| *probed_ns < time_ns).is_some() {
            context.outbox.send(Message::Metadata(Metadata::Exec { process: self.id(), time_ns }));
        }
    }

    /// Stops counting at once, and closes the links in the background.
    pub fn detach(&mut self, context: &mut Context) {
        if let Some(key) = self.key.take() {
            self.set_all_sites(context, key, FxHashMap::default(), SiteSet::default());
            context.maps.interpreters.remove(key);
            context.tables.release_process_key(key);
            context.outbox.send(Message::Forget { key });
        }
        self.files.drain().for_each(|(_, file)| file.close(&context.reaper, false));
    }

    /// `/proc` shows an exit status until the parent has collected it, and from Linux 6.15 a pidfd
    /// does after that.
    fn exit_status(&self) -> Option<i32> {
        Task(self.pid()).exit_status().or_else(|| exit_status(&self.pidfd))
    }

    pub fn note_status(&mut self, status: Option<i32>) {
        if let Some(status) = status.filter(|&status| libc::WIFSIGNALED(status)) {
            self.description.info.killed_by = Some(libc::WTERMSIG(status));
        }
        if self.description.is_announced() {
            self.description.announce();
        }
    }

    pub fn end(mut self, context: &mut Context) {
        self.detach(context);
        if self.description.is_announced() {
            self.note_status(self.exit_status());
            context.outbox.send(Message::Exit { process: self.id() });
        }
    }
}
