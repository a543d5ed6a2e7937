//! The probes in one process, kept in step with what it maps.

mod choosing;
mod placing;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use npu_trace_common::Site;
use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::sampled_sites::{Gated, SampledSites};
use super::link::Target;
use super::probed_file::ProbedFile;
use super::{AttachReason, Context, Message};
use crate::catalog::{Api, Kind};
use crate::inspect::code::ExitStyle;
use crate::inspect::{AddressSpace, Identity, Readings};
use crate::linux::clock::now_ns;
use crate::linux::process::exit_status;
use crate::linux::procfs::{FileKey, Task};
use crate::model::event::{GapKind, Metadata, ProcessInfo};

struct SlotUse {
    slot: u32,
    api: Arc<Api>,
    /// The entries that stand for the API.
    layers: Vec<(FileKey, u64)>,
    is_enabled: bool,
}

pub struct Traced {
    pub info: ProcessInfo,
    pub pidfd: OwnedFd,
    pub origin: AttachReason,
    pub thread: Task,
    /// Threads that are known to be ending, though `/proc` may not show it yet.
    pub ending_threads: FxHashSet<u32>,
    pub space: Arc<AddressSpace>,
    pub scanned_ns: u64,
    /// When the running program was first probed.
    pub probed_ns: Option<u64>,
    /// The slots that the budget allows only in windows. Their sites are the gate's.
    pub sampled: FxHashSet<u32>,
    pub gate: Arc<Mutex<SampledSites>>,
    /// The pointers to functions that the probes were placed by.
    pub readings: Readings,
    /// Sets of slots with a site in common, which can only be switched together.
    shared_sites: Vec<Vec<u32>>,
    key: Option<u64>,
    announced: Option<ProcessInfo>,
    files: FxHashMap<FileKey, ProbedFile>,
    slots: FxHashMap<Arc<str>, SlotUse>,
    /// Their counts are read with cold caches, which is far faster in the order of memory.
    sorted_slots: Vec<u32>,
    sites: FxHashMap<u64, Site>,
    /// What has been reported already.
    said: FxHashSet<String>,
}

impl Traced {
    pub fn new(info: ProcessInfo, pidfd: OwnedFd, origin: AttachReason) -> Self {
        Self {
            thread: Task(info.pid),
            info,
            pidfd,
            origin,
            ending_threads: FxHashSet::default(),
            space: Arc::default(),
            scanned_ns: 0,
            probed_ns: None,
            sampled: FxHashSet::default(),
            gate: Arc::default(),
            readings: Readings::default(),
            shared_sites: Vec::new(),
            key: None,
            announced: None,
            files: FxHashMap::default(),
            slots: FxHashMap::default(),
            sorted_slots: Vec::new(),
            sites: FxHashMap::default(),
            said: FxHashSet::default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        crate::linux::wait_readable(&[self.pidfd.as_raw_fd()], Default::default())[0]
    }

    pub fn has_probes(&self) -> bool {
        !self.slots.is_empty()
    }

    pub fn slots(&self) -> &[u32] {
        &self.sorted_slots
    }

    pub fn api(&self, slot: u32) -> Option<&Api> {
        self.slots.values().find_map(|used| (used.slot == slot).then_some(&*used.api))
    }

    /// An exit that two APIs share traps for both, for as long as either is traced.
    pub fn with_all_that_share_sites(&self, slots: Vec<u32>) -> FxHashSet<u32> {
        let (mut all, mut before) = (FxHashSet::from_iter(slots), 0);
        while std::mem::replace(&mut before, all.len()) < all.len() {
            for sharing in &self.shared_sites {
                if sharing.iter().any(|slot| all.contains(slot)) {
                    all.extend(sharing);
                }
            }
        }
        all
    }

    /// Brings the probes in step with `sampled`. It fails only for a thread that has ended.
    pub fn resample(&mut self, context: &mut Context) {
        let _ = self.key.map(|key| self.place_probes(context, key, None));
    }

    fn target(&self) -> Target {
        Target { pid: self.info.pid, thread: self.thread }
    }

    fn report(&mut self, context: &Context, kind: GapKind, count: usize, sentence: String) {
        if self.said.len() < 4096 && self.said.insert(sentence.clone()) {
            context.outbox.gap(kind, count, sentence);
        }
    }

    /// `blind_since` is when the change happened, unless the process has been held since.
    pub fn refresh(&mut self, context: &mut Context, blind_since: Option<u64>) -> io::Result<()> {
        self.keep_a_live_thread(context, blind_since)?;
        self.scanned_ns = now_ns();
        self.space = Arc::new(AddressSpace::read(self.thread, &mut context.files, &self.space)?);
        let (pid, space) = (self.info.pid, self.space.clone());
        space.gpu_code.scan(&space);
        let unreadable = space.unreadable.iter().map(|(path, kind)| (path, kind.to_string()));
        let malformed = space
            .files
            .values()
            .filter_map(|file| Some((&file.path, file.contents.problem.clone()?)));
        for (path, reason) in unreadable.chain(malformed) {
            let sentence =
                format!("{} in pid {pid} could not be read in full: {reason}.", path.display());
            self.report(context, GapKind::Refused, 1, sentence);
        }
        self.info.safe_returns = context.policy.exits == ExitStyle::OnReturns;
        let named = space.functions().map(|(_, it)| &it.api.name);
        let user_probes = &context.policy.selection.user_probes;
        context.found_symbols.extend(
            named.filter(|name| user_probes.iter().any(|it| it.api.name == **name)).cloned(),
        );
        // The helper is preloaded into processes that never load a runtime.
        let mut calls = space.functions().filter(|(_, it)| it.api.kind != Kind::Report);
        let is_wanted = calls.any(|(_, it)| context.policy.selection.wants(&it.api));
        if is_wanted || self.origin.is_named || self.announced.is_some() {
            self.announce(context);
        }
        if (is_wanted || self.origin.is_held) && self.key.is_none() {
            self.key = context.tables.process_key(pid, self.thread);
            if self.key.is_none() && self.thread.is_live() {
                let sentence = format!(
                    "Pid {pid} is not traced: too many PID namespaces are. Run npu-trace on the host."
                );
                self.report(context, GapKind::Refused, 1, sentence);
            }
        }
        if let Some(key) = self.key.filter(|_| is_wanted && context.policy.stacks.python) {
            self.describe_python(context, key);
        }
        match self.key {
            Some(key) => self.place_probes(context, key, blind_since),
            None => Ok(()),
        }
    }

    fn describe_python(&mut self, context: &Context, key: u64) {
        let layout = super::python::layout(&self.space).unwrap_or_else(|reason| {
            let sentence = format!("Pid {} has no Python callers: {reason}.", self.info.pid);
            self.report(context, GapKind::Remark, 0, sentence);
            None
        });
        match layout {
            Some(layout) => _ = context.kernel.interpreters.insert(key, layout),
            None => context.kernel.interpreters.remove(key),
        }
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
        let other = Task(self.info.pid).threads().find(is_usable);
        self.thread = other.ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
        let (target, mut has_moved) = (self.target(), false);
        for file in self.files.values_mut() {
            has_moved |= file.move_to(target, &context.closer)?;
        }
        // When a whole process ends, its threads look alive for a moment longer than the first.
        if let Some(since) = blind_since.filter(|_| has_moved && self.thread.is_live()) {
            context.outbox.blind(
                target.pid,
                since,
                "after the thread that its probes hung on exited",
            );
        }
        log::info!("pid {}: probing from thread {}", target.pid, target.thread.0);
        Ok(())
    }

    /// Tells the reader of the process, before any of its calls can come.
    fn announce(&mut self, context: &Context) {
        let (info, selection) = (&mut self.info, &context.policy.selection);
        let mut is_news = self.probed_ns.is_none();
        for file in self.space.files.values().filter(|file| !file.contents.functions.is_empty()) {
            let library = file.library();
            if !info.libraries.contains(&library) && info.libraries.len() < 256 {
                info.libraries.push(library);
                is_news = true;
            }
        }
        if is_news {
            info.vendors = self.space.vendors();
            let identity = Identity::of(self.thread, &info.vendors);
            if !identity.command.is_empty() {
                (info.command, info.container_pid) = (identity.command, identity.container_pid);
                (info.rank, info.inferred_device) = (identity.rank, identity.device);
                (info.container, info.pod) = (identity.container, identity.pod);
                (info.slurm_job, info.physical_device) =
                    (identity.slurm_job, identity.physical_device);
            }
        }
        let apis = || self.space.functions().map(|(_, function)| &*function.api);
        let is_traced = |kind| apis().any(|api| api.kind == kind && selection.wants(api));
        info.may_be_profiled |= is_traced(Kind::Records);
        info.reads_dispatches |= is_traced(Kind::Doorbell);
        info.has_helper |= is_traced(Kind::Report) && apis().any(|api| api.kind == Kind::Doorbell);
        info.traces_launcher |= apis().any(|api| api.rings_doorbell && selection.wants(api));
        info.misses_frees |= is_traced(Kind::Allocate)
            && apis().any(|api| api.kind == Kind::Free && !selection.wants(api));
        self.send_info(context);
        context.outbox.send(Message::Space { process: self.info.id, space: self.space.clone() });
    }

    fn send_info(&mut self, context: &Context) {
        if self.announced.as_ref() != Some(&self.info) {
            self.announced = Some(self.info.clone());
            context.outbox.send(Message::Metadata(Metadata::Process(Arc::new(self.info.clone()))));
        }
    }

    /// Links survive an exec by the main thread, and no other.
    pub fn begin_new_program(&mut self, context: &Context, time_ns: u64) {
        let main = Task(self.info.pid);
        if self.thread != main || self.ending_threads.contains(&main.0) {
            self.files.drain().for_each(|(_, file)| file.close(&context.closer, true));
        }
        self.thread = main;
        self.info.killed_by = None;
        self.ending_threads.clear();
        // The new program may have been scanned already, before word of the exec came.
        if self.probed_ns.take_if(|probed_ns| *probed_ns < time_ns).is_some() {
            context
                .outbox
                .send(Message::Metadata(Metadata::Exec { process: self.info.id, time_ns }));
        }
    }

    /// Stops counting at once, and closes the links in the background.
    pub fn detach(&mut self, context: &mut Context) {
        if let Some(key) = self.key.take() {
            self.set_all_sites(context, key, FxHashMap::default(), Gated::default());
            context.kernel.interpreters.remove(key);
            context.tables.release_process_key(key);
            context.outbox.send(Message::Forget { key });
        }
        self.files.drain().for_each(|(_, file)| file.close(&context.closer, false));
    }

    /// `/proc` shows an exit status until the parent has collected it, and from Linux 6.15 a pidfd
    /// does after that.
    pub fn exit_status(&self) -> Option<i32> {
        Task(self.info.pid).exit_status().or_else(|| exit_status(&self.pidfd))
    }

    pub fn note_status(&mut self, context: &Context, status: Option<i32>) {
        let signal = status.filter(|&it| libc::WIFSIGNALED(it)).map(|it| libc::WTERMSIG(it));
        self.info.killed_by = signal.or(self.info.killed_by);
        if self.announced.is_some() {
            self.send_info(context);
        }
    }

    pub fn end(mut self, context: &mut Context) {
        self.detach(context);
        if self.announced.is_some() {
            self.note_status(context, self.exit_status());
            context.outbox.send(Message::Exit { process: self.info.id });
        }
    }
}
