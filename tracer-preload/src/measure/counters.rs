//! Packs counters into passes that a chip can count at once, and reads them after a dispatch.

use super::api::{Api, Memory};
use super::aqlprofile::{Buffer, Commands, Event, Profile};
use super::gpu::{Gpu, refuse};
use super::settings::Settings;
use super::text::{Text, notice};
use crate::packet::{AFTER_ALL_EARLIER, Packet};
use crate::report;
use crate::runtime::SUCCESS;

/// The tracer refuses more of these two.
const MAX_COUNTERS: usize = 64;
const MAX_OPERANDS: usize = 128;
const MAX_PASSES: usize = 32;
/// In one pass, and then over all instances of their blocks.
const MAX_EVENTS: usize = 48;
const MAX_INSTANCES: usize = 1024;

/// An event in every instance of its block.
#[derive(Clone, Copy, PartialEq)]
struct Source {
    block_name: Text<16>,
    block: u32,
    instances: u32,
    id: u32,
}

#[derive(Clone, Copy)]
struct Pass {
    sources: [Source; MAX_EVENTS],
    source_count: usize,
    output: Buffer,
    commands: Buffer,
    start: Packet,
    read: Packet,
    stop: Packet,
}

pub struct Counting {
    passes: [Pass; MAX_PASSES],
    pub pass_count: usize,
    /// For each counter, the number of its pass plus one, or zero if it is left out.
    places: [usize; MAX_COUNTERS],
}

#[derive(Clone, Copy)]
struct Reductions {
    sum: u64,
    max: u64,
    min: u64,
    count: u64,
}

fn items(counter: &str) -> impl Iterator<Item = &str> {
    counter.split_once('=').into_iter().flat_map(|(_, formula)| formula.split(','))
}

/// The block, id and reduction of a formula's item.
fn event(item: &str) -> Option<(&str, u32, &str)> {
    let mut parts = item.split(':');
    Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?))
}

impl Pass {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().take(self.source_count)
    }

    fn with_profile<R>(
        &self,
        gpu: &Gpu,
        action: impl FnOnce(&mut Profile) -> Option<R>,
    ) -> Option<R> {
        let (mut events, mut count) = ([Event::default(); MAX_INSTANCES], 0);
        for &Source { block, instances, id, .. } in self.sources() {
            for instance in 0..instances {
                *events.get_mut(count)? = Event { block, instance, id };
                count = count.wrapping_add(1);
            }
        }
        action(&mut Profile {
            agent: gpu.agent,
            events: events.as_ptr() as usize,
            event_count: count as u32,
            output: self.output,
            commands: self.commands,
            ..Profile::default()
        })
    }

    /// This pass with a counter's events too, if the chip has registers for them all.
    fn with(mut self, gpu: &Gpu, counter: &str) -> Option<Self> {
        for (name, id, _) in items(counter).filter_map(event) {
            let block_name = Text::new(format_args!("{name}"));
            let (block, instances) = gpu.library.block(gpu.agent, block_name.as_ptr())?;
            let source = Source { block_name, block, instances, id };
            if !self.sources().any(|it| *it == source) {
                *self.sources.get_mut(self.source_count)? = source;
                self.source_count = self.source_count.wrapping_add(1);
            }
        }
        // Without buffers it only works out their sizes. Its size attributes are too small.
        (self.output, self.commands) = self.with_profile(gpu, |profile| {
            (profile.output, profile.commands) = Default::default();
            (gpu.library.start?(profile, None) == SUCCESS)
                .then_some((profile.output, profile.commands))
        })?;
        Some(self)
    }

    fn build(&mut self, gpu: &Gpu, api: &Api) -> Option<()> {
        for (buffer, memory) in
            [(&mut self.output, Memory::Results), (&mut self.commands, Memory::Commands)]
        {
            buffer.address = (api.allocate(gpu.agent, memory, buffer.bytes as usize))
                .or_else(|| refuse!(gpu, "there is no host memory for its counters"))?;
        }
        let packets = self.with_profile(gpu, |profile| {
            let mut packets = [Packet::EMPTY; 3];
            let builders = [gpu.library.start?, gpu.library.read?, gpu.library.stop?];
            let mut steps = builders.into_iter().zip(&mut packets);
            steps.all(|(build, packet)| build(profile, Some(packet)) == SUCCESS).then_some(packets)
        });
        [self.start, self.read, self.stop] =
            packets.or_else(|| refuse!(gpu, "aqlprofile failed: {}", gpu.library.error()))?;
        Some(())
    }
}

impl Counting {
    pub fn prepare(gpu: &mut Gpu, api: &Api, settings: &Settings) -> Option<()> {
        let chip = gpu.chip;
        let counters = || settings.counters(chip.as_str());
        if counters().all(|counter| counter.ends_with('=')) {
            return refuse!(
                gpu,
                "none of the counters is defined for this chip; `npu-trace list --counters` shows \
                 what is, and BLOCK:ID names any event"
            );
        }
        if gpu.library.block(gpu.agent, c"GRBM".as_ptr()).is_none() {
            return refuse!(
                gpu,
                "aqlprofile does not support this chip ({}); try a newer ROCm",
                gpu.library.error()
            );
        }
        for (number, counter) in counters().enumerate() {
            let place = Self::place(gpu, counter);
            *gpu.counting.places.get_mut(number)? = place.map_or(0, |it| it.wrapping_add(1));
        }
        for number in 0..gpu.counting.pass_count {
            let mut pass = *gpu.counting.passes.get(number)?;
            let built = pass.build(gpu, api);
            *gpu.counting.passes.get_mut(number)? = pass;
            built?;
        }
        if gpu.counting.pass_count == 0 {
            return refuse!(gpu, "no counter is left");
        }
        Some(())
    }

    /// Adds a counter to the first pass with room. All its events must share a dispatch.
    fn place(gpu: &mut Gpu, counter: &str) -> Option<usize> {
        let (name, formula) = counter.split_once('=')?;
        let passes = gpu.counting.passes.iter().take(gpu.counting.pass_count.wrapping_add(1));
        let mut fitting = passes.enumerate().filter(|_| !formula.is_empty());
        let Some((number, pass)) =
            fitting.find_map(|(number, pass)| Some((number, pass.with(gpu, counter)?)))
        else {
            let is_missing = |(block, _, _): (&str, _, _)| {
                gpu.library
                    .block(gpu.agent, Text::<16>::new(format_args!("{block}")).as_ptr())
                    .is_none()
            };
            let reason = match formula {
                "" => "it is not defined for that chip; see `npu-trace list --counters`",
                _ if items(counter).filter_map(event).any(is_missing) => "it has no such block",
                _ if gpu.counting.pass_count == MAX_PASSES => "there are too many passes",
                _ => gpu.library.error(),
            };
            notice!("{name} is not counted on {}: {reason}", gpu.chip.as_str());
            return None;
        };
        *gpu.counting.passes.get_mut(number)? = pass;
        gpu.counting.pass_count = gpu.counting.pass_count.max(number.wrapping_add(1));
        Some(number)
    }

    /// `earlier` dispatches of the same kernel have been counted.
    pub fn pass_for(&self, earlier: u64) -> usize {
        (earlier as usize).checked_rem(self.pass_count).unwrap_or(0)
    }

    /// Reading sets the counters running again, so it comes before the stop.
    pub fn commands(&self, pass: usize) -> Option<Commands> {
        let Pass { start, read, stop, .. } = self.passes.get(pass)?;
        let read = Some(read.with(AFTER_ALL_EARLIER, 0));
        Some(Commands { before: [Some(*start), None], read, stop: *stop })
    }

    pub fn collect(&self, api: &Api, settings: &Settings, gpu: &Gpu, number: usize, token: u64) {
        let Some(pass) = self.passes.get(number) else { return };
        let mut totals = [Reductions { sum: 0, max: 0, min: u64::MAX, count: 0 }; MAX_EVENTS];
        let read = pass.with_profile(gpu, |profile| {
            gpu.library.samples(profile, &mut |sample| {
                let is_its =
                    |it: &Source| (it.block, it.id) == (sample.event.block, sample.event.id);
                if let Some((_, it)) = pass.sources().zip(&mut totals).find(|(it, _)| is_its(it)) {
                    (it.sum, it.count) =
                        (it.sum.saturating_add(sample.value), it.count.wrapping_add(1));
                    (it.max, it.min) = (it.max.max(sample.value), it.min.min(sample.value));
                }
            })
        });
        if read.is_none() {
            return notice!(
                "The counters of a dispatch could not be read: {}",
                gpu.library.error()
            );
        }
        let operand = |item: &str| {
            if let Some(attribute) = item.strip_prefix('@') {
                return api.agent_number(gpu.agent, attribute.parse().ok()?);
            }
            let (block, id, reduction) = event(item)?;
            let is_its = |it: &Source| it.id == id && it.block_name.as_str() == block;
            let (_, it) = pass.sources().zip(&totals).find(|(it, _)| is_its(it))?;
            (it.count > 0).then_some(match reduction {
                "max" => it.max,
                "min" => it.min,
                "count" => it.count,
                _ => it.sum,
            })
        };
        let counters = settings.counters(gpu.chip.as_str()).zip(self.places);
        for (counter, _) in counters.filter(|(_, place)| *place == number.wrapping_add(1)) {
            report_counter(token, counter, operand);
        }
    }

    pub fn release(&mut self, api: &Api) {
        for pass in self.passes.iter_mut().take(core::mem::take(&mut self.pass_count)) {
            let buffers = [&mut pass.output, &mut pass.commands].map(core::mem::take);
            buffers.iter().filter(|it| it.address != 0).for_each(|it| _ = (api.free)(it.address));
        }
    }
}

/// The formula goes back with the values, so that a recording explains itself.
fn report_counter(token: u64, counter: &str, operand: impl Fn(&str) -> Option<u64>) -> Option<()> {
    let (mut values, mut count) = ([0; MAX_OPERANDS], 0);
    for item in items(counter).filter(|item| item.contains([':', '@'])) {
        *values.get_mut(count)? = operand(item)?;
        count = count.wrapping_add(1);
    }
    let definition = Text::<4096>::new(format_args!("{counter}"));
    report::npu_trace_hsa_counter(token, definition.as_ptr(), values.as_ptr(), count);
    Some(())
}
