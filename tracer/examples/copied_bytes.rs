//! Adds up the bytes copied in each direction, from a running Ascend process or from a recording.
//!
//! `sudo target/release/examples/copied_bytes PID`, or `target/release/examples/copied_bytes FILE`

use std::collections::BTreeMap;
use std::time::Duration;

use npu_trace::{Activity, Record, Subscriber, read_recording};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = std::env::args().nth(1).ok_or("usage: copied_bytes PID|FILE")?;
    let mut totals = BTreeMap::<_, u64>::new();
    let mut add = |record: Record| {
        if let Activity::Copy(copy) = record.activity {
            *totals.entry(copy.direction).or_default() += copy.bytes.unwrap_or_default();
        }
    };

    if let Ok(pid) = source.parse() {
        let mut subscriber = Subscriber::subscribe(pid)?;
        subscriber.enable_activity("copy")?;
        subscriber.enable_domain("acl")?;
        eprintln!("subscribed");
        while subscriber.poll(Duration::from_millis(50))? {
            subscriber.records().for_each(&mut add);
        }
        eprintln!("{} dropped", subscriber.dropped());
    } else {
        read_recording(&source, add)?.iter().for_each(|gap| eprintln!("{gap}"));
    }
    for (direction, bytes) in totals {
        println!("{direction} {bytes}");
    }
    Ok(())
}
