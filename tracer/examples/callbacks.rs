//! Prints both ends of the calls that match a pattern, until the process ends.
//!
//! `sudo target/release/examples/callbacks PID 'aclrtMalloc*'`

use std::time::Duration;

use npu_trace::{Site, Subscriber};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, pid, pattern] = &arguments[..] else {
        return Err("usage: callbacks PID PATTERN".into());
    };

    let mut subscriber = Subscriber::subscribe(pid.parse()?)?;
    subscriber.on_call(|site, record, call| {
        let id = record.correlation_id.unwrap_or_default();
        match site {
            Site::Enter => println!("enter {id} {} {:?}", call.name, call.args),
            Site::Exit => println!("exit {id} {} = {}", call.name, call.result),
        }
    });
    subscriber.enable_api(pattern)?;
    eprintln!("subscribed");
    while subscriber.poll(Duration::from_millis(50))? {}
    subscriber.unsubscribe()?;
    Ok(())
}
