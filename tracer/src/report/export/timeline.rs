//! What the two timelines share: which slice a record becomes, and on which track it nests.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::{Event, fields};
use crate::model::record::{Activity, Direction, Handle};

/// Beyond this many, all are forgotten, and get new tracks when they are used again.
const MAX_PLACES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Thread(u32),
    Markers(u32),
    /// Work at the times when the device ran it.
    Device(Option<u32>, Option<Handle>),
    /// Work without such times, at the moment when the host had asked for it.
    Enqueued(Option<u32>, Option<Handle>),
}

impl Place {
    pub fn name(self) -> String {
        let stream = |device: Option<u32>, stream: Option<Handle>| {
            let device = device.map_or("?".to_owned(), |device| device.to_string());
            format!("device {device} stream {}", stream.map_or("?".to_owned(), |it| it.to_string()))
        };
        match self {
            Self::Thread(tid) => format!("thread {tid}"),
            Self::Markers(tid) => format!("markers of thread {tid}"),
            Self::Device(device, handle) => stream(device, handle),
            Self::Enqueued(device, handle) => stream(device, handle) + " (enqueued)",
        }
    }
}

pub struct Slice<'a> {
    pub place: Place,
    pub name: &'a str,
    pub start_ns: u64,
    /// `None` makes it an instant.
    pub end_ns: Option<u64>,
}

impl<'a> Slice<'a> {
    pub fn of(event: &'a Event) -> Option<Self> {
        let (activity, tid) = (&event.record.activity, event.record.tid.unwrap_or(0));
        let name = match activity {
            Activity::Call(call) => &call.name,
            Activity::Kernel(kernel) => &kernel.name,
            Activity::Collective(collective) => &collective.name,
            Activity::Marker(marker) => marker.text.as_deref().unwrap_or("(no text)"),
            Activity::Copy(copy) => copy_name(copy.direction),
            Activity::Memset(_) => "Memset",
            Activity::Memory(_) | Activity::Profiler(_) => return None,
        };
        let (place, start_ns, end_ns) = match activity {
            Activity::Call(call) => {
                (Place::Thread(tid), call.start_ns, call.end_ns.or(event.open_until_ns))
            }
            Activity::Marker(marker) => {
                let end_ns = marker.end_ns.or(event.open_until_ns);
                (Place::Markers(tid), marker.start_ns, end_ns.filter(|&it| it > marker.start_ns))
            }
            work => {
                let run = work.execution()?;
                match run.device_start_ns {
                    Some(start) => {
                        (Place::Device(run.device, run.stream), start, run.device_end_ns)
                    }
                    None => (
                        Place::Enqueued(run.device, run.stream),
                        run.end_ns.or(run.start_ns)?,
                        None,
                    ),
                }
            }
        };
        Some(Self { place, name, start_ns, end_ns: end_ns.map(|end_ns| end_ns.max(start_ns)) })
    }
}

/// As PyTorch's profiler names them.
fn copy_name(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToDevice => "Memcpy HtoD",
        Direction::DeviceToHost => "Memcpy DtoH",
        Direction::DeviceToDevice => "Memcpy DtoD",
        Direction::HostToHost => "Memcpy HtoH",
        Direction::Unknown => "Memcpy Unknown",
    }
}

/// What a marker's or some work's slice does not already show by where it is.
pub fn details(event: &Event) -> Map<String, Value> {
    let mut details = fields::known(&event.record);
    details.retain(|name, _| {
        !matches!(
            name.trim_start_matches("device_"),
            "type" | "pid" | "name" | "text" | "start_ns" | "end_ns"
        )
    });
    if event.open_until_ns.is_some() {
        details.insert("unfinished".to_owned(), true.into());
    }
    details
}

pub struct Track {
    /// Counts from one, over all processes.
    pub number: u64,
    /// The number of the first track of the same place.
    pub first: u64,
    pub is_new: bool,
}

struct Lanes {
    first: u64,
    /// When each track's last slice ends, with the track's number.
    ends: BTreeSet<(u64, u64)>,
}

/// Viewers drop a slice that overlaps another without nesting in it. A thread's calls nest by
/// themselves; any other slice goes to a track of its place that is free.
#[derive(Default)]
pub struct Tracks {
    count: u64,
    places: FxHashMap<(usize, Place), Lanes>,
}

impl Tracks {
    pub fn add(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    pub fn assign(&mut self, process: usize, slice: &Slice) -> Track {
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        let next = self.count + 1;
        let new_lanes = || Lanes { first: next, ends: BTreeSet::new() };
        let lanes = self.places.entry((process, slice.place)).or_insert_with(new_lanes);
        let number = match slice.place {
            Place::Thread(_) | Place::Enqueued(..) => lanes.first,
            Place::Markers(_) | Place::Device(..) => {
                let free = lanes.ends.range(..=(slice.start_ns, u64::MAX)).next_back().copied();
                let number = free.and_then(|free| lanes.ends.take(&free)).map_or(next, |it| it.1);
                lanes.ends.insert((slice.end_ns.unwrap_or(slice.start_ns), number));
                number
            }
        };
        self.count = self.count.max(number);
        Track { number, first: lanes.first, is_new: number == next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_in_any_order_never_overlaps_on_a_track() {
        let (mut tracks, mut random) = (Tracks::default(), fastrand::Rng::with_seed(1));
        let mut ends = FxHashMap::default();
        for step in 0..10_000 {
            let start_ns = 10 * step + random.u64(..200);
            let end_ns = start_ns + random.u64(..30);
            let place = Place::Device(None, None);
            let track =
                tracks.assign(0, &Slice { place, name: "", start_ns, end_ns: Some(end_ns) });
            let before = ends.insert(track.number, end_ns);
            assert_eq!(before.is_none(), track.is_new);
            assert!(before <= Some(start_ns));
        }
        assert!(ends.len() < 30, "{} tracks", ends.len());
    }
}
