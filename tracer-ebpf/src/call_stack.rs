//! The calls that a thread has open.

use npu_trace_common::MAX_DEPTH;

use crate::maps;
use crate::thread::ThreadState;

#[repr(C)]
pub struct Frame {
    /// The stack pointer at the entry, which pairs it with its return.
    pub sp: u64,
    pub frame_pointer: u64,
    /// On x86-64 it takes a read, so there only a call that may jump on has it.
    pub return_address: u64,
    pub start_ns: u64,
    pub kept: [u64; 2],
    pub slot: u32,
    pub plan: u16,
    pub role: u16,
    /// The layers that this call has passed through so far.
    pub layers: u16,
}

#[repr(C)]
pub struct CallStack {
    pub depth: u64,
    frames: [Frame; MAX_DEPTH],
}

impl CallStack {
    #[inline(always)]
    fn frame(&self, index: u64) -> Option<&Frame> {
        self.frames.get(maps::opaque(index as usize))
    }

    #[inline(always)]
    pub fn top(&self) -> Option<&Frame> {
        self.frame(self.depth.wrapping_sub(1))
    }

    #[inline(always)]
    pub fn top_mut(&mut self) -> Option<&mut Frame> {
        self.frames.get_mut(maps::opaque(self.depth.wrapping_sub(1) as usize))
    }

    #[inline(always)]
    pub fn below_top(&self) -> Option<&Frame> {
        self.frame(self.depth.wrapping_sub(2))
    }

    /// The new frame still holds what an earlier call left in it. `None` if the stack is full.
    #[inline(always)]
    pub fn push(&mut self) -> Option<&mut Frame> {
        let frame = self.frames.get_mut(maps::opaque(self.depth as usize))?;
        self.depth += 1;
        Some(frame)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<&Frame> {
        let frame = self.frames.get(maps::opaque(self.depth.wrapping_sub(1) as usize))?;
        self.depth -= 1;
        Some(frame)
    }
}

/// Drops the frames below `sp`. Their calls were left by longjmp, an exception or a stack switch.
/// It takes the whole state, since a pointer to a part would tie up one of the few registers.
#[inline(always)]
pub fn drop_frames_below(state: &mut ThreadState, sp: u64) {
    if state.calls.top().is_some_and(|top| top.sp < sp) {
        keep_frames_from(state, sp);
    }
}

#[inline(never)]
fn keep_frames_from(state: &mut ThreadState, sp: u64) {
    let CallStack { depth, frames } = &mut state.calls;
    let mut kept = 0;
    while kept < MAX_DEPTH && (kept as u64) < *depth && frames[kept].sp >= sp {
        kept += 1;
    }
    *depth = kept as u64;
}
