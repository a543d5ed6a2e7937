//! The packets of a queue.

const TYPE_MASK: u16 = 0xff;
const KERNEL_DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
pub const AFTER_ALL_EARLIER: u16 = 1 << 8;
const RELEASE_SCOPE: u16 = 3 << 11;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Packet {
    header: u16,
    start: [u16; 3],
    words: [u64; 6],
    pub signal: u64,
}

impl Packet {
    /// Its type is that of the vendor's own packets.
    pub const EMPTY: Self = Self { header: 0, start: [0; 3], words: [0; 6], signal: 0 };

    pub fn barrier(flags: u16, signal: u64) -> Self {
        Self::EMPTY.with(BARRIER_AND | flags, signal)
    }

    /// For a barrier.
    pub fn waiting_for(self, signal: u64) -> Self {
        Self { words: [signal, 0, 0, 0, 0, 0], ..self }
    }

    /// A copy with more flags and another signal.
    pub fn with(&self, flags: u16, signal: u64) -> Self {
        Self { header: self.header | flags, signal, ..*self }
    }

    /// A barrier that takes over this packet's signal.
    pub fn completion(&self) -> Self {
        Self::barrier(AFTER_ALL_EARLIER | self.header & RELEASE_SCOPE, self.signal)
    }

    pub fn is_dispatch(&self) -> bool {
        self.header & TYPE_MASK == KERNEL_DISPATCH
    }

    pub fn kernel_object(&self) -> u64 {
        self.words[3]
    }
}

/// What one packet becomes: at most seven for a measured dispatch, and the guard's checkpoint.
pub struct Batch {
    pub packets: [Packet; 8],
    pub length: u64,
}

impl Batch {
    pub const EMPTY: Self = Self { packets: [Packet::EMPTY; 8], length: 0 };

    pub fn push(&mut self, packet: Packet) {
        if let Some(place) = self.packets.get_mut(self.length as usize) {
            (*place, self.length) = (packet, self.length.wrapping_add(1));
        }
    }
}
