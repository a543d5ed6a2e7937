//! Verdicts on made-up streams of observations.

use serde_json::json;

use crate::analysis::{Analysis, NoRecords};
use crate::model::event::{Consumer, Metadata};
use crate::model::frames::Frame;
use crate::model::snapshot::{Hang, Observation, Process, Snapshot, State, Thread};

const SYNC: &str = "aclrtSynchronizeStream";

/// A process with one thread.
#[derive(Clone)]
struct Watch {
    process: Process,
    thread: Thread,
}

/// Eight ranks share a host, and each host has the script in another folder.
fn rank(rank: u32, state: State, api: Option<&str>, line: u32) -> Watch {
    let host = format!("node{}", rank / 8);
    let pid = 100 + rank % 8;
    let frame = Frame {
        function: Some("step".into()),
        file: Some(format!("/{host}/train.py").into()),
        line: Some(line),
        ..Frame::default()
    };
    let rank = Some(rank);
    Watch {
        thread: Thread {
            host: host.clone(),
            pid,
            tid: pid,
            rank,
            state,
            api: api.map(str::to_owned),
            outside_runtime: api.is_none(),
            python_stack: vec![frame],
            ..Thread::default()
        },
        process: Process {
            host,
            pid,
            tid: pid,
            rank,
            watched_ns: 5_000_000_000,
            ..Process::default()
        },
    }
}

fn waiting(number: u32) -> Watch {
    rank(number, State::Blocked, Some(SYNC), 17)
}

fn loading_data(number: u32) -> Watch {
    rank(number, State::Blocked, None, 21)
}

fn with_pid(mut watch: Watch, pid: u32) -> Watch {
    watch.process.pid = pid;
    watch.process.tid = pid;
    watch.thread.pid = pid;
    watch.thread.tid = pid;
    watch
}

fn observations(watches: &[Watch]) -> Vec<Observation> {
    let of_one = |Watch { process, thread }: Watch| {
        [Observation::Process(process.into()), Observation::Thread(thread.into())]
    };
    watches.iter().cloned().flat_map(of_one).collect()
}

fn analyse(observations: impl IntoIterator<Item = Observation>) -> Hang {
    let mut analysis = Analysis::new(NoRecords);
    for observation in observations {
        analysis.metadata(&Metadata::Observation(observation)).unwrap();
    }
    analysis.summary().hang.unwrap_or_else(super::without_observations)
}

fn judge(watches: &[Watch]) -> Hang {
    analyse(observations(watches))
}

fn suspects(hang: &Hang) -> Vec<u32> {
    hang.verdict.suspects.iter().filter_map(|suspect| suspect.rank).collect()
}

#[test]
fn the_rank_that_never_reached_the_collective_is_named() {
    let mut job: Vec<_> = (0..8).map(waiting).collect();
    job[5] = loading_data(5);
    let hang = judge(&job);
    assert_eq!(
        hang.verdict.text,
        "Rank 5 differs: it is blocked outside any runtime call at train.py:21 step, while ranks \
         0-4,6,7 wait in aclrtSynchronizeStream at train.py:17 step (watched for 5.0 s)."
    );
    assert_eq!(hang.verdict.stuck, Some(true));
    assert_eq!(suspects(&hang), [5]);
}

#[test]
fn a_verdict_claims_no_more_than_the_evidence_bears() {
    #[track_caller]
    fn check(job: &[Watch], stuck: Option<bool>, suspected: &[u32], words: &str) {
        let hang = judge(job);
        let text = &hang.verdict.text;
        assert_eq!(hang.verdict.stuck, stuck, "{text}");
        assert_eq!(suspects(&hang), suspected, "{text}");
        assert!(text.contains(words), "{text}");
    }
    let working = |number| rank(number, State::Working, None, 30);
    let mut cut_short = loading_data(2);
    cut_short.thread.outside_runtime = false;
    cut_short.thread.stack = vec![Frame::default()];
    let other_line = rank(1, State::Spinning, Some(SYNC), 40);

    check(&[], None, &[], "No process has an accelerator runtime");
    check(&[working(0), working(1)], Some(false), &[], "No sign of a hang");
    check(&[waiting(0)], Some(true), &[], "only a longer -d");
    check(&[waiting(0), waiting(1)], Some(true), &[], "None differs");
    check(&[waiting(0), other_line.clone()], Some(true), &[], "None stands out");
    check(&[waiting(0), other_line, waiting(2)], Some(true), &[1], "Rank 1 differs");
    check(&[waiting(0), waiting(1), cut_short], Some(true), &[], "cut short");
    check(&[working(0), waiting(1), waiting(2)], None, &[0], "waiting for slow work");
    check(&[working(0), working(1), waiting(2)], None, &[], "None stands out");
    check(&[loading_data(0), loading_data(1)], None, &[], "Nothing was shown to wait");
    check(&[waiting(0), with_pid(loading_data(0), 7)], Some(true), &[], "more than once");
}

#[test]
fn launchers_and_data_loaders_are_not_suspected() {
    let launcher = with_pid(loading_data(0), 1);
    let mut ranks = [waiting(0), waiting(1)];
    ranks.iter_mut().for_each(|watch| watch.process.parent = Some(1));
    let mut loader = with_pid(loading_data(1), 200);
    loader.process.parent = Some(ranks[1].process.pid);
    let hang = judge(&[&ranks[..], &[launcher, loader]].concat());
    assert!(hang.verdict.text.contains("ranks 0,1 wait"), "{}", hang.verdict.text);
    assert_eq!(hang.verdict.suspects, []);
    assert_eq!(hang.snapshot.processes.len(), 4);
}

#[test]
fn native_stacks_are_compared_only_outside_the_call() {
    let in_native_code = |number, functions: [&str; 3]| {
        let mut watch = rank(number, State::Spinning, Some(SYNC), 0);
        let frame = |name: &str| Frame { function: Some(name.into()), ..Frame::default() };
        watch.thread.python_stack.clear();
        watch.thread.stack = functions.map(frame).to_vec();
        watch
    };
    let hang = judge(&[
        in_native_code(0, ["poll", SYNC, "train"]),
        in_native_code(1, ["poll", SYNC, "evaluate"]),
        in_native_code(2, ["sched_yield", SYNC, "train"]),
    ]);
    assert_eq!(suspects(&hang), [1]);
}

#[test]
fn a_native_wait_is_placed_at_the_users_line() {
    let frame = |library: &str, file: &str, function: &str, inlined| Frame {
        library: Some(library.into()),
        file: Some(file.into()),
        function: Some(function.into()),
        inlined,
        ..Frame::default()
    };
    let mut watch = loading_data(0);
    watch.thread.python_stack.clear();
    watch.thread.stack = vec![
        frame("libc.so.6", "futex.h", "futex_wait", false),
        frame("job", "/usr/include/c++/12/bits/std_mutex.h", "lock", true),
        frame("job", "/src/queue.h", "next_batch", true),
        frame("job", "/src/main.cpp", "main", false),
    ];
    let text = judge(&[watch]).verdict.text;
    assert!(text.contains("at queue.h next_batch"), "{text}");
}

#[test]
fn each_job_is_judged_by_itself() {
    let mut healthy = with_pid(rank(0, State::Working, None, 30), 7);
    healthy.process.job = Some("port 1".into());
    let hang = judge(&[waiting(0), healthy, loading_data(1)]);
    assert!(hang.verdict.text.contains("[port 1] No sign of a hang"), "{}", hang.verdict.text);
    assert_eq!(hang.verdict.stuck, Some(true));
    assert_eq!(suspects(&hang), [1]);
}

#[test]
fn a_later_watch_replaces_a_process_with_all_of_its_threads() {
    let mut stream = observations(&[loading_data(0), waiting(1)]);
    stream.push(Observation::Thread(Thread { tid: 999, ..waiting(0).thread }.into()));
    stream.extend(observations(&[waiting(0)]));
    assert_eq!(analyse(stream), judge(&[waiting(1), waiting(0)]));
}

#[test]
fn a_trace_without_observations_has_no_verdict() {
    assert_eq!(Analysis::new(NoRecords).summary().hang, None);
}

#[test]
fn a_thread_without_its_process_is_counted_in_a_note() {
    let hang = analyse([Observation::Thread(waiting(0).thread.into())]);
    assert_eq!(hang.snapshot.threads, []);
    assert!(hang.snapshot.notes[0].contains("1 of the observations"));
}

#[test]
fn an_observation_comes_back_from_the_json_that_recordings_hold() {
    let mut stream = observations(&[waiting(3)]);
    stream.push(Observation::Note { sentence: "node0: pid 1 exited.".into() });
    for metadata in stream.into_iter().map(Metadata::Observation) {
        let text = serde_json::to_string(&metadata).unwrap();
        assert_eq!(serde_json::from_str::<Metadata>(&text).unwrap(), metadata);
    }
}

/// The stream is in any order, some ranks are absent, and each host's part goes through a file.
#[test]
fn a_planted_straggler_is_found_however_the_hosts_are_merged() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.u32(3..40);
        let mut present: Vec<_> = (0..size).collect();
        random.shuffle(&mut present);
        let mut absent = present.split_off(random.usize(3..=present.len()));
        absent.sort_unstable();
        let straggler = present[random.usize(..present.len())];
        let watch_of = |&number: &u32| {
            let mut watch =
                if number == straggler { loading_data(number) } else { waiting(number) };
            watch.process.world_size = Some(size);
            watch
        };
        let mut job: Vec<_> = present.iter().map(watch_of).collect();
        let at_once = judge(&job);
        assert_eq!(suspects(&at_once), [straggler], "seed {seed}");
        assert_eq!(at_once.verdict.missing_ranks, absent, "seed {seed}");

        job.sort_by(|one, other| one.process.host.cmp(&other.process.host));
        let hosts = job.chunk_by(|one, next| one.process.host == next.process.host);
        let mut files: Vec<_> = hosts.map(|watches| json!(judge(watches))).collect();
        files.push(files[0].clone());
        random.shuffle(&mut files);
        let read = |file| serde_json::from_value::<Snapshot>(file).unwrap().into_observations();
        assert_eq!(
            analyse(files.into_iter().flat_map(read)).verdict,
            at_once.verdict,
            "seed {seed}"
        );
    }
}
