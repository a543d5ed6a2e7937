//! Hardware counters or a thread trace around chosen dispatches, if the environment asks for them.
//!
//! A GPU measures one dispatch at a time and is read before the next begins, so each GPU needs
//! its buffers and commands only once. This module's lock comes before that of [`STATE`].

mod api;
mod aqlprofile;
mod code_objects;
mod counters;
mod folder;
mod gpu;
mod libc;
mod selection;
mod settings;
mod text;
mod thread_trace;
mod turns;

use api::Api;
use code_objects::CodeObjects;
use folder::Folder;
use gpu::{Gpu, Loaded};
use selection::Selection;
use settings::Settings;
use text::notice;
use turns::Lane;

use crate::packet::{AFTER_ALL_EARLIER, Batch, Packet};
use crate::queues;
use crate::runtime::{ERROR, Runtime, SUCCESS, Saved, Status, Tables};
use crate::state::{MAX_QUEUES, STATE};
use crate::sys::{self, Mutex};

const MAX_GPUS: usize = 64;

static CONTEXT: Saved<(Api, Settings)> = Saved::new();

struct Measurer {
    gpus: [Gpu; MAX_GPUS],
    /// At the positions of their queues.
    lanes: [Lane; MAX_QUEUES],
    used_lanes: usize,
    selection: Selection,
    code_objects: CodeObjects,
    folder: Folder,
    /// aqlprofile's destructors may have run, so it must not be called any more.
    is_exiting: bool,
    /// aqlprofile keeps the agents of a runtime that was shut down, and crashes on the next one's.
    is_stale: bool,
}

// SAFETY: it holds only integers, booleans and optional function pointers.
static MEASURER: Mutex<Measurer> = Mutex::new(unsafe { core::mem::zeroed() });

/// # Safety
/// No other thread is using the runtime.
pub unsafe fn install(tables: &Tables) {
    let Some(settings) = Settings::from_environment() else { return };
    // SAFETY: passed on to the caller.
    unsafe {
        let Some(api) = Api::read(tables) else {
            return notice!("Nothing is counted or traced: this runtime lacks a loader extension");
        };
        if !MEASURER.with(|it| it.selection.set_pattern(settings.kernels)) {
            return notice!("Nothing is counted or traced: --kernel is no regular expression");
        }
        tables.replace_in_core(api::DESTROY_EXECUTABLE, destroy_executable as _);
        if settings.trace_folder.is_some() {
            tables.replace_in_core(api::LOAD_CODE_OBJECT, load_code_object as _);
        }
        CONTEXT.set((api, settings));
    }
}

pub fn open_queue(runtime: &Runtime, position: usize, agent: u64, device: i32) -> Option<()> {
    let (api, settings) = CONTEXT.get()?;
    // Loading takes the loader's lock, which must come before ours.
    let loaded = match MEASURER.with(|it| (!it.is_exiting).then_some(it.is_stale))? {
        true => Loaded::BeforeARestart,
        false => Loaded::Now(aqlprofile::Library::load(api), thread_trace::Functions::find()),
    };
    MEASURER.with(|it| {
        let gpu = it.gpus.get_mut(device as usize).filter(|_| !it.is_exiting)?;
        if gpu.agent == 0 {
            gpu.prepare(api, settings, agent, device, loaded);
            // Being later than aqlprofile's own, this handler runs before them.
            sys::atexit(on_exit);
        }
        gpu.is_usable.then_some(())?;
        it.used_lanes = it.used_lanes.max(position.saturating_add(1));
        it.lanes.get_mut(position)?.open(runtime, device as usize, on_progress, position)
    })
}

/// The queue is gone, and what was left in it will never run.
pub fn close_queue(runtime: &Runtime, position: usize) -> Option<()> {
    CONTEXT.get()?;
    MEASURER.with(|it| {
        let lane = it.lanes.get_mut(position).filter(|lane| lane.is_open)?;
        let device = lane.device;
        lane.close(runtime);
        it.advance(runtime, device)
    })
}

/// Fills `batch` with a dispatch and what measures it, or leaves it empty if it is not chosen.
pub fn surround(
    runtime: &Runtime,
    position: usize,
    index: u64,
    packet: &Packet,
    batch: &mut Batch,
) -> Option<()> {
    let (api, settings) = CONTEXT.get()?;
    MEASURER.with(|it| {
        let lane = it.lanes.get_mut(position).filter(|lane| lane.is_open && !it.is_exiting)?;
        let (gpu, kernel) = (it.gpus.get(lane.device)?, packet.kernel_object());
        let earlier = it.selection.choose(api, lane.device, kernel, settings.max_dispatches)?;
        let pass = gpu.counting.pass_for(earlier);
        let commands = match settings.trace_folder {
            Some(_) => gpu.tracing.commands(it.code_objects.marker(gpu, kernel)),
            None => gpu.counting.commands(pass)?,
        };
        let signal = STATE.with(|state| {
            let (link, slot) = queues::announce(state, runtime, position, index, packet)?;
            lane.enqueue(state, link, pass, batch);
            Some(slot.signal)
        });
        let Some(signal) = signal else {
            batch.push(*packet);
            return Some(());
        };
        commands.before.into_iter().flatten().for_each(|command| batch.push(command));
        batch.push(packet.with(AFTER_ALL_EARLIER, signal));
        commands.read.into_iter().for_each(|command| batch.push(command));
        batch.push(commands.stop.with(AFTER_ALL_EARLIER, lane.progress));
        batch.push(lane.completion(packet));
        Some(())
    })
}

/// Reports what has finished, without waiting for the handler.
pub fn hand_over(runtime: &Runtime) {
    if CONTEXT.get().is_some() {
        MEASURER.with(|it| (0..MAX_GPUS).for_each(|device| _ = it.advance(runtime, device)));
    }
}

/// The runtime is shutting down, and may be started again.
pub fn reset(runtime: &Runtime) {
    let Some((api, _)) = CONTEXT.get() else { return };
    MEASURER.with(|it| {
        it.lanes.iter_mut().take(it.used_lanes).for_each(|lane| lane.destroy(runtime));
        it.is_stale |= it.gpus.iter().any(|gpu| gpu.agent != 0);
        if !it.is_exiting {
            it.code_objects.forget(None);
            it.gpus.iter_mut().filter(|gpu| gpu.agent != 0).for_each(|gpu| gpu.release(api));
        }
    });
}

extern "C" fn on_exit() {
    if crate::is_owner() {
        Runtime::get().map(hand_over);
        MEASURER.with(|it| {
            if !core::mem::replace(&mut it.is_exiting, true) && it.selection.matched_nothing() {
                notice!("No kernel matched --kernel; the KERNELS table shows their names");
            }
        });
    }
}

extern "C" fn on_progress(_value: i64, position: usize) -> bool {
    let Some(runtime) = Runtime::get() else { return false };
    let stays = MEASURER.with(|it| {
        let device = it.lanes.get_mut(position)?.catch_up(runtime)?.device;
        it.advance(runtime, device);
        Some(())
    });
    stays.is_some()
}

impl Measurer {
    /// Reads a GPU whose dispatch has finished, and lets the next queue that is ready go ahead.
    fn advance(&mut self, runtime: &Runtime, device: usize) -> Option<()> {
        let (api, settings) = CONTEXT.get()?;
        let gpu = self.gpus.get_mut(device).filter(|gpu| gpu.is_usable)?;
        let lanes = self.lanes.get_mut(..self.used_lanes)?;
        let is_here = |lane: &Lane| lane.is_open && lane.device == device;
        if let Some(lane) = lanes.iter_mut().find(|lane| is_here(lane) && lane.is_running) {
            let slot = lane.catch_up(runtime)?.finished()?;
            // The tracer closes a record at its times, so the results go first.
            match settings.trace_folder {
                _ if self.is_exiting => {}
                Some(root) => gpu.tracing.collect(root, &mut self.folder, device, slot.token),
                None => gpu.counting.collect(api, settings, gpu, slot.pass, slot.token),
            }
            lane.retire(runtime);
        }
        let ready = lanes.iter_mut().filter(|lane| is_here(lane) && lane.is_ready());
        let lane = ready.min_by_key(|lane| lane.last_turn)?;
        gpu.turns = gpu.turns.wrapping_add(1);
        lane.admit(runtime, gpu.turns);
        Some(())
    }
}

extern "C" fn load_code_object(
    executable: u64,
    agent: u64,
    reader: u64,
    options: usize,
    output: Option<&mut u64>,
) -> Status {
    let Some((api, settings)) = CONTEXT.get() else { return ERROR };
    let mut own = 0;
    let loaded = output.unwrap_or(&mut own);
    let status = (api.load_code_object)(executable, agent, reader, options, loaded);
    if let Some(root) = settings.trace_folder.filter(|_| status == SUCCESS && crate::is_owner()) {
        MEASURER.with(|it| {
            (!it.is_stale).then(|| {
                it.code_objects.add(api, (root, &mut it.folder), executable, agent, *loaded)
            })
        });
    }
    status
}

extern "C" fn destroy_executable(executable: u64) -> Status {
    let Some((api, _)) = CONTEXT.get() else { return ERROR };
    if crate::is_owner() {
        MEASURER.with(|it| {
            it.selection.forget_addresses();
            if !it.is_exiting {
                it.code_objects.forget(Some(executable));
            }
        });
    }
    (api.destroy_executable)(executable)
}
