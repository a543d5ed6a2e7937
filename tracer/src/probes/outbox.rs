//! What the attaching side tells the reader.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::base::clock::ClockSample;
use crate::base::units;
use crate::catalog::Api;
use crate::inspect::AddressSpace;
use crate::linux::clock::now_ns;
use crate::model::event::{Gap, GapKind, Metadata, MissedFrees, ProcessId};

pub enum Message {
    Metadata(Metadata),
    Slot {
        slot: u32,
        process: ProcessId,
        api: Arc<Api>,
    },
    Space {
        process: ProcessId,
        space: Arc<AddressSpace>,
    },
    Window(super::Sample),
    /// The probes were taken out at this time, however late the reader comes to learn of it.
    Closed(ClockSample),
    /// The kernel's tables may drop what they hold under this process key.
    Forget {
        key: u64,
    },
    Exit {
        process: ProcessId,
    },
}

#[derive(Clone)]
pub struct Outbox {
    sender: Sender<Message>,
    has_news: Arc<AtomicBool>,
}

pub struct Inbox {
    receiver: Receiver<Message>,
    has_news: Arc<AtomicBool>,
}

pub fn mailbox() -> (Outbox, Inbox) {
    let (sender, receiver) = channel();
    let has_news = Arc::<AtomicBool>::default();
    (Outbox { sender, has_news: has_news.clone() }, Inbox { receiver, has_news })
}

impl Outbox {
    pub fn send(&self, message: Message) {
        let _ = self.sender.send(message);
        self.has_news.store(true, Ordering::SeqCst);
    }

    pub fn gap(&self, kind: GapKind, count: usize, sentence: String) {
        self.send(Message::Metadata(Metadata::gap(kind, count, sentence)));
    }

    /// Reports that calls of a process went unseen from `since_ns` until now.
    pub fn blind(&self, pid: u32, since_ns: u64, when: &str, may_hide_frees: bool) {
        let length = units::duration(now_ns().saturating_sub(since_ns));
        self.send(Message::Metadata(Metadata::Gap(Gap {
            kind: GapKind::Blind,
            count: 1,
            sentence: format!("Pid {pid} had a blind interval of {length} {when}."),
            missed_frees: may_hide_frees.then_some(MissedFrees { pid, since_ns }),
        })));
    }
}

impl Inbox {
    /// Cheap enough to ask before every event, so that none overtakes its definition.
    pub fn has_news(&self) -> bool {
        self.has_news.load(Ordering::Acquire)
    }

    pub fn take(&self) -> Vec<Message> {
        self.has_news.store(false, Ordering::SeqCst);
        self.receiver.try_iter().collect()
    }
}
