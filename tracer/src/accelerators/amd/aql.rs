//! HSA's queues and the packets in them.

use npu_trace_common::{QueueLayout, doorbell};

use crate::base::bytes::little_endian;
use crate::model::event::ProbeEvent;

const PACKET_BYTES: usize = 64;
pub const QUEUE_LAYOUT: QueueLayout = QueueLayout {
    entry_bytes: PACKET_BYTES as u16,
    queue: 48,
    base: 8,
    size: 24,
    id: 32,
    consumed: 128,
};

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;

#[derive(Clone, Copy)]
pub struct Packet<'a>(&'a [u8; PACKET_BYTES]);

impl<'a> Packet<'a> {
    /// The one that the helper reports.
    pub fn reported(event: &'a ProbeEvent) -> Option<Self> {
        event.blobs[0].as_ref()?.first_chunk().map(Self)
    }

    /// Those that a doorbell announced and that could be read, each with its index.
    pub fn announced(event: &'a ProbeEvent) -> impl Iterator<Item = (u64, Self)> {
        let packets = |blob: usize| event.blobs[blob].as_deref().unwrap_or_default().as_chunks().0;
        let after_last = event.words[1].wrapping_add(1);
        let wrap = after_last.wrapping_sub(packets(1).len() as u64);
        let from = |first: u64, blob| {
            (0..)
                .map(move |position| first.wrapping_add(position))
                .zip(packets(blob).iter().map(Self))
        };
        from(event.words[doorbell::FIRST], 0).chain(from(wrap, 1))
    }

    fn field(self, offset: usize, width: usize) -> u64 {
        little_endian(self.0, offset, width).unwrap_or(0)
    }

    pub fn is_dispatch(self) -> bool {
        self.0[0] == KERNEL_DISPATCH
    }

    /// It has not been written yet, or the device has taken it already.
    pub fn is_invalid(self) -> bool {
        self.0[0] == INVALID
    }

    /// A dispatch in the clustered form of gfx1250, which is not decoded.
    pub fn is_extended_dispatch(self) -> bool {
        self.0[0] == VENDOR && self.0[2] == 3
    }

    pub fn workgroup(self) -> [u32; 3] {
        [4, 6, 8].map(|offset| self.field(offset, 2) as u32)
    }

    pub fn work_items(self) -> [u32; 3] {
        [12, 16, 20].map(|offset| self.field(offset, 4) as u32)
    }

    pub fn scratch_bytes(self) -> u32 {
        self.field(24, 4) as u32
    }

    pub fn shared_bytes(self) -> u64 {
        self.field(28, 4)
    }

    pub fn kernel_object(self) -> u64 {
        self.field(32, 8)
    }
}
