//! Seeded property tests of the recording's reader and writer.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;

use crate::accelerators::CATALOG;
use crate::base::clock::ClockSample;
use crate::catalog::call::{Call, CallRecords, OpenCall, Surroundings, replace_secrets};
use crate::fuzzing::recording as exercise;
use crate::model::event::{Consumer, GapKind, Metadata, ProbeEvent, ProcessInfo};
use crate::recording::{Writer, read_from};

#[derive(Default)]
struct Collected {
    hits: Vec<ProbeEvent>,
    gaps: Vec<GapKind>,
}

impl Consumer for Collected {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        if let Metadata::Gap(gap) = metadata {
            self.gaps.push(gap.kind);
        }
        Ok(())
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        let mut words = [0; _];
        words[..event.words().len()].copy_from_slice(event.words());
        self.hits.push(ProbeEvent { words, ..event.clone() });
        Ok(())
    }
}

const CHUNKS: usize = 4;
const HITS_PER_CHUNK: usize = 200;
const SLOTS: u32 = 24;

/// Calls of real APIs with wild arguments. Small values recur, so that handles meet again.
fn random_call(random: &mut Rng) -> [ProbeEvent; 2] {
    let mut event = |is_exit, slot, tid| {
        let mut event = ProbeEvent {
            is_exit,
            slot,
            tid,
            flags: random.u8(..8) | random.u8(..2) << 6,
            stacks: random.u32(..3),
            ..ProbeEvent::default()
        };
        (event.time_ns, event.first) = (random.u64(..) >> random.u32(..64), random.u64(..4));
        event.word_count = if random.bool() { 24 } else { random.u8(..=24) };
        for word in &mut event.words[..event.word_count.into()] {
            *word = [0, 0, 1, 2, u64::MAX, random.u64(..)][random.usize(..6)];
        }
        let mut blob =
            || (0..random.usize(..200)).map(|_| random.u8(..12) * random.u8(..2)).collect();
        event.blobs = [Some(blob()), None, Some(blob())];
        event.blobs.rotate_left(random.usize(..3));
        event
    };
    let entry = event(false, 0, 0);
    let mut exit = event(true, 0, 0);
    exit.first = entry.time_ns;
    let (slot, tid) = (random.u32(..SLOTS), random.u32(..3));
    [entry, exit].map(|event| ProbeEvent { slot, tid, ..event })
}

fn random_recording(random: &mut Rng) -> (Vec<u8>, Vec<ProbeEvent>) {
    let (mut file, mut hits) = (Vec::new(), Vec::new());
    let mut writer = Writer::new(&mut file).unwrap();
    let info = ProcessInfo { may_be_profiled: random.bool(), ..ProcessInfo::default() };
    writer.metadata(&Metadata::Process(Arc::new(info))).unwrap();
    for slot in 0..SLOTS {
        let row = random.choice(&CATALOG.apis).unwrap().row.clone();
        writer.metadata(&Metadata::Api { slot, process: 0, row }).unwrap();
    }
    for second in 1..=CHUNKS as u64 {
        for event in (0..HITS_PER_CHUNK / 2).flat_map(|_| random_call(random)) {
            writer.event(&event).unwrap();
            hits.push(event);
        }
        let (monotonic_ns, ticks) = (second * 1_000_000_000, random.u64(..));
        let sample = ClockSample { monotonic_ns, realtime_ns: ticks, ticks };
        writer
            .metadata(&if second == CHUNKS as u64 {
                Metadata::End
            } else {
                Metadata::Clock(sample)
            })
            .unwrap();
    }
    (file, hits)
}

fn collect(file: &[u8]) -> Collected {
    let mut collected = Collected::default();
    read_from(file, &mut collected).unwrap();
    collected
}

#[test]
fn hits_come_back_whole_and_a_flipped_byte_or_a_cut_costs_only_its_chunk() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (mut file, hits) = random_recording(&mut random);
        let whole = collect(&file);
        assert!(whole.hits == hits && whole.gaps.is_empty(), "seed {seed}");

        let cut = collect(&file[..random.usize(12..file.len())]);
        assert!(
            hits.starts_with(&cut.hits) && cut.hits.len().is_multiple_of(HITS_PER_CHUNK),
            "seed {seed}"
        );
        assert_eq!(cut.gaps, [GapKind::Blind], "seed {seed}");

        // Every fourth seed hits the first chunk's header.
        let position = random.usize(12..if seed % 4 == 0 { 28 } else { file.len() });
        file[position] ^= random.u8(1..);
        let damaged = collect(&file);
        assert_eq!(damaged.gaps[0], GapKind::DamagedChunk, "seed {seed}");
        let without = |lost| {
            let kept =
                hits.chunks(HITS_PER_CHUNK).enumerate().filter(move |(index, _)| *index != lost);
            kept.flat_map(|(_, chunk)| chunk).eq(&damaged.hits)
        };
        assert!((0..CHUNKS).any(without), "seed {seed}");
    }
}

#[test]
fn wild_calls_and_mangled_chunks_never_panic() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (file, _) = random_recording(&mut random);
        exercise(&file);
        let first_chunk =
            &file[28..][..crate::base::bytes::little_endian(&file, 16, 4).unwrap() as usize];
        let mut content = zstd::decode_all(first_chunk).unwrap();
        for _ in 0..4 {
            let position = random.usize(..content.len());
            content[position] = random.u8(..);
        }
        exercise(&content);
    }
}

/// An entry of `name` with a secret in it, as the probes send one.
fn entry_with_secret(name: &str) -> (Arc<crate::catalog::Api>, ProbeEvent) {
    let api = CATALOG.get(name).unwrap().clone();
    let mut entry = ProbeEvent { word_count: api.plan.words, ..ProbeEvent::default() };
    entry.blobs[0] = (api.plan.reads[0].kind != 0).then(|| b"SECRET-1"[..].into());
    // A struct by value is on the stack, and the copying may leave a piece in any unused register.
    if entry.blobs[0].is_none() {
        entry.words[3..].fill(u64::from_le_bytes(*b"SECRET-1"));
    }
    (api, entry)
}

#[test]
fn a_secret_is_not_stored_and_reads_as_the_digest_that_an_old_recording_gives() {
    for name in ["aclrtIpcMemClose", "HcclCommInitRootInfo", "ncclCommInitRank"] {
        let (api, as_released) = entry_with_secret(name);
        let mut stored = as_released.clone();
        replace_secrets(&api, &mut stored);
        assert!(!stored.words.contains(&u64::from_le_bytes(*b"SECRET-1")), "{name}");
        assert!(stored.blobs.iter().flatten().all(|blob| **blob != *b"SECRET-1"), "{name}");
        let arguments = [as_released, stored].map(|entry| {
            let call = Call { open: &OpenCall::alone(&api, entry), exit: None };
            let around = Surroundings { pid: 1, device: None, stacks: None };
            serde_json::to_string(CallRecords::default().of(call, around, true)).unwrap()
        });
        assert!(arguments[0] == arguments[1] && !arguments[0].contains("SECRET"), "{arguments:?}");
    }
}

#[test]
fn an_old_recordings_command_is_masked_as_it_is_read() {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    let info = ProcessInfo { command: "job --token SECRET -v".into(), ..ProcessInfo::default() };
    [Metadata::Process(info.into()), Metadata::End]
        .iter()
        .for_each(|metadata| writer.metadata(metadata).unwrap());
    let mut analysis = crate::analysis::Analysis::new(crate::analysis::NoRecords);
    read_from(&file[..], &mut analysis).unwrap();
    assert_eq!(analysis.summary().processes[0].row.command, "job --token *** -v");
}
