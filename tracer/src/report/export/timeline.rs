//! What the two timelines share: which slice a record becomes, and on which track it nests.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Event;
use super::fields::Entries;
use crate::model::record::fields::Field;
use crate::model::record::{Activity, Direction, Handle};

/// Beyond this many, all are forgotten, and get new tracks when they are used again.
const MAX_PLACES: usize = 1 << 16;

/// Where a slice belongs within its process. A place has as many tracks as its slices need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// The calls of the thread with this id.
    Thread(u32),
    /// The marks and ranges of the thread with this id.
    Markers(u32),
    /// Work at the times when the device ran it.
    Device(Stream),
    /// Work without such times, at the moment when the host had asked for it.
    Enqueued(Stream),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    device: Option<u32>,
    handle: Option<Handle>,
}

impl Stream {
    fn name(self) -> String {
        let device = self.device.map_or("?".to_owned(), |device| device.to_string());
        let handle = self.handle.map_or("?".to_owned(), |handle| handle.to_string());
        format!("device {device} stream {handle}")
    }
}

impl Place {
    pub fn name(self) -> String {
        match self {
            Self::Thread(tid) => format!("thread {tid}"),
            Self::Markers(tid) => format!("markers of thread {tid}"),
            Self::Device(stream) => stream.name(),
            Self::Enqueued(stream) => stream.name() + " (enqueued)",
        }
    }
}

/// A record as a timeline draws it.
pub struct Slice<'a> {
    pub place: Place,
    pub name: &'a str,
    pub start_ns: u64,
    /// `None` makes it an instant.
    pub end_ns: Option<u64>,
}

impl<'a> Slice<'a> {
    /// `None` for a record that is not drawn as a slice.
    pub fn of(event: &'a Event) -> Option<Self> {
        let activity = &event.record.activity;
        let tid = event.record.tid.unwrap_or(0);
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
                let end_ns = end_ns.filter(|&end_ns| end_ns > marker.start_ns);
                (Place::Markers(tid), marker.start_ns, end_ns)
            }
            work => {
                let run = work.execution()?;
                let stream = Stream { device: run.device, handle: run.stream };
                match run.device_start_ns {
                    Some(start_ns) => (Place::Device(stream), start_ns, run.device_end_ns),
                    None => (Place::Enqueued(stream), run.end_ns.or(run.start_ns)?, None),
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

/// The fields of a marker or of some work that its slice does not show by its name and place.
pub fn details<'a>(event: &'a Event) -> Entries<'a> {
    let mut details = Entries::known(event.record);
    details.retain(|name| {
        let is_time = matches!(name, "start_ns" | "end_ns" | "device_start_ns" | "device_end_ns");
        !is_time && !matches!(name, "type" | "pid" | "name" | "text")
    });
    if event.open_until_ns.is_some() {
        details.add("unfinished", Field::Bool(true));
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

/// The tracks of one place.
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
    /// By the process's number and the place.
    places: FxHashMap<(usize, Place), Lanes>,
}

impl Tracks {
    /// Gives the number of a new track that belongs to no place.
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
                let free = free.and_then(|free| lanes.ends.take(&free));
                let number = free.map_or(next, |(_, number)| number);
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
        let mut tracks = Tracks::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut ends = FxHashMap::default();
        for step in 0..10_000 {
            let start_ns = 10 * step + random.u64(..200);
            let end_ns = start_ns + random.u64(..30);
            let place = Place::Device(Stream::default());
            let track =
                tracks.assign(0, &Slice { place, name: "", start_ns, end_ns: Some(end_ns) });
            let before = ends.insert(track.number, end_ns);
            assert_eq!(before.is_none(), track.is_new);
            assert!(before <= Some(start_ns));
        }
        assert!(ends.len() < 30, "{} tracks", ends.len());
    }
}
