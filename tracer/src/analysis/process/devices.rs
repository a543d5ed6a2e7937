//! Which device a thread, a context or a stream belongs to.

use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};

const MAX_PUSHED_CONTEXTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Device {
    pub index: u32,
    pub inferred: bool,
}

impl Device {
    pub fn seen(index: u32) -> Self {
        Self { index, inferred: false }
    }
}

#[derive(Default)]
struct Thread {
    device: Option<u32>,
    pushed: Vec<Option<u32>>,
}

#[derive(Default)]
pub struct Devices {
    /// What the process's open files or environment point to.
    pub from_outside: Option<u32>,
    first_seen: Option<u32>,
    several_seen: bool,
    threads: Bounded<u32, Thread>,
    contexts: Bounded<u64, u32>,
    streams: Bounded<u64, Device>,
}

impl Devices {
    /// The device that a call acts on.
    pub fn of(&self, call: Call) -> Option<Device> {
        let of_stream = || self.streams.get(&call.number(Role::Stream)?).copied();
        let of_thread = || self.threads.get(&call.tid())?.device.map(Device::seen);
        let guess = || {
            let index = self.first_seen.or(self.from_outside).filter(|_| !self.several_seen)?;
            Some(Device { index, inferred: true })
        };
        call.index(Role::Device)
            .map(Device::seen)
            .or_else(of_stream)
            .or_else(of_thread)
            .or_else(guess)
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call) {
        let api = call.api();
        let context = call.number(Role::Context);
        let named = call.index(Role::Device);
        if let Some(index) = named.filter(|_| !api.not_current) {
            self.several_seen |= *self.first_seen.get_or_insert(index) != index;
        }
        let of_context = context.and_then(|context| self.contexts.get(&context).copied());
        let Some(thread) = self.threads.get_or_insert_with(call.tid(), Thread::default) else {
            return;
        };
        match api.kind {
            Kind::SetDevice => thread.device = named,
            Kind::CreateContext => {
                if let Some((context, index)) = context.zip(named) {
                    self.contexts.insert(context, index);
                    if !api.not_current {
                        thread.device = named;
                    }
                }
            }
            // Asking for the current context tells which device a default context has.
            Kind::SetContext if api.has_outputs() => match (thread.device, context) {
                (None, _) => thread.device = of_context,
                (Some(index), Some(context @ 1..)) => _ = self.contexts.insert(context, index),
                (Some(_), _) => {}
            },
            Kind::SetContext => thread.device = of_context,
            Kind::PushContext if thread.pushed.len() < MAX_PUSHED_CONTEXTS => {
                thread.pushed.push(std::mem::replace(&mut thread.device, of_context));
            }
            Kind::PopContext => thread.device = thread.pushed.pop().flatten(),
            _ => {}
        }
    }

    /// Takes a call that has made or destroyed a stream.
    pub fn observe_stream(&mut self, call: Call) {
        let Some(stream) = call.number(Role::Stream) else { return };
        self.streams.remove(&stream);
        if call.api().kind == Kind::Create
            && let Some(device) = self.of(call).filter(|device| !device.inferred)
        {
            self.streams.insert(stream, device);
        }
    }

    pub fn forget_all(&mut self) {
        self.first_seen = None;
        self.several_seen = false;
        self.threads.clear();
        self.contexts.clear();
        self.streams.clear();
    }

    pub fn evictions(&self) -> u64 {
        self.threads.evictions + self.contexts.evictions + self.streams.evictions
    }
}
