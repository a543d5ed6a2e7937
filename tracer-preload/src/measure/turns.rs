//! How a queue asks for its GPU, and is let through.
//!
//! Each measured dispatch has two barriers before it. The first tells us that the queue has come
//! this far, and the second waits for our answer. Turns given in the order of submission would hang
//! as soon as a queue waited for something that was submitted later.

use crate::packet::{AFTER_ALL_EARLIER, Batch, Packet};
use crate::runtime::{Handler, Runtime};
use crate::state::{Link, STATE, Slot, State};

/// The value of `progress` while we have seen all of it.
const AT_REST: i64 = 1 << 20;

/// Its signals and handler stay when the queue goes, for the next one in that place.
pub struct Lane {
    pub is_open: bool,
    pub is_running: bool,
    pub device: usize,
    pub last_turn: u64,
    /// The device counts this down as a dispatch becomes ready, and again as it has been stopped.
    pub progress: u64,
    /// Those steps since the oldest dispatch came to the head of the list.
    steps: i64,
    /// Dispatches wait for these alternately, so one can be shut while the other is in use.
    gates: [u64; 2],
    /// Shut while the results of the running dispatch have not been read.
    collected: u64,
    next_to_submit: bool,
    next_to_admit: bool,
    oldest: Link,
    newest: Link,
}

impl Lane {
    pub fn open(
        &mut self,
        runtime: &Runtime,
        device: usize,
        handler: Handler,
        data: usize,
    ) -> Option<()> {
        for gate in self.gates.iter_mut().chain([&mut self.collected]).filter(|gate| **gate == 0) {
            *gate = runtime.new_signal(1)?;
        }
        if self.progress == 0 {
            let signal = runtime.new_signal(AT_REST)?;
            if !runtime.watch_below(signal, AT_REST, handler, data) {
                (runtime.destroy_signal)(signal);
                return None;
            }
            self.progress = signal;
        }
        self.catch_up(runtime);
        self.gates.into_iter().for_each(|gate| (runtime.store)(gate, 1));
        (self.is_open, self.device, self.steps) = (true, device, 0);
        self.next_to_admit = self.next_to_submit;
        Some(())
    }

    pub fn close(&mut self, runtime: &Runtime) {
        while self.oldest != 0 {
            self.retire(runtime);
        }
        self.is_open = false;
    }

    pub fn destroy(&mut self, runtime: &Runtime) {
        for signal in self
            .gates
            .iter_mut()
            .chain([&mut self.progress, &mut self.collected])
            .filter(|it| **it != 0)
        {
            (runtime.destroy_signal)(core::mem::take(signal));
        }
        (self.is_open, self.is_running, self.oldest) = (false, false, 0);
    }

    /// The gate that is meant, and then the other.
    fn gates(&self, is_second: bool) -> [u64; 2] {
        let [first, second] = self.gates;
        if is_second { [second, first] } else { [first, second] }
    }

    pub fn enqueue(&mut self, state: &mut State, link: Link, pass: usize, batch: &mut Batch) {
        if let Some(slot) = state.slot(link) {
            (slot.is_measured, slot.pass) = (true, pass);
        }
        match state.slot(self.newest).filter(|_| self.oldest != 0) {
            Some(newest) => newest.next = link,
            None => self.oldest = link,
        }
        let [gate, _] = self.gates(self.next_to_submit);
        (self.newest, self.next_to_submit) = (link, !self.next_to_submit);
        batch.push(Packet::barrier(AFTER_ALL_EARLIER, self.progress));
        batch.push(Packet::barrier(AFTER_ALL_EARLIER, 0).waiting_for(gate));
    }

    /// Holds the program's own signal back until the results are out, since it may `_exit` on that.
    pub fn completion(&self, dispatch: &Packet) -> Packet {
        dispatch.completion().waiting_for(self.collected)
    }

    /// Takes in what the device has signalled. `None` once the signals are gone.
    pub fn catch_up(&mut self, runtime: &Runtime) -> Option<&mut Self> {
        (self.progress != 0).then_some(())?;
        let steps = AT_REST.wrapping_sub((runtime.load)(self.progress));
        if steps != 0 {
            (runtime.subtract)(self.progress, steps.wrapping_neg());
            self.steps = self.steps.wrapping_add(steps);
        }
        Some(self)
    }

    pub fn is_ready(&self) -> bool {
        self.steps >= 1
    }

    pub fn admit(&mut self, runtime: &Runtime, turn: u64) {
        let [own, next] = self.gates(self.next_to_admit);
        (self.is_running, self.last_turn, self.next_to_admit) = (true, turn, !self.next_to_admit);
        (runtime.store)(next, 1);
        (runtime.store)(self.collected, 1);
        (runtime.store)(own, 0);
    }

    pub fn finished(&self) -> Option<Slot> {
        (self.steps >= 2).then(|| STATE.with(|state| state.slot(self.oldest).copied()))?
    }

    /// Reports the times of the oldest dispatch, and frees its signal.
    pub fn retire(&mut self, runtime: &Runtime) {
        let oldest = self.oldest;
        self.oldest = STATE.with(|state| {
            let next = state.slot(oldest).map_or(0, |slot| {
                slot.report(runtime);
                slot.next
            });
            state.give_back(oldest);
            next
        });
        (self.is_running, self.steps) = (false, self.steps.wrapping_sub(2));
        (runtime.store)(self.collected, 0);
    }
}
