//! How long the user waits, at the start and after Ctrl-C.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::Subject;
use super::programs::{DEFAULTS, THROUGH_TRACEFS, Target, Tool};
use super::samples::{Samples, print_row};

const ROUNDS: usize = 5;

pub fn measure(tracer: &Path) -> Result<()> {
    let mut cases = vec![];
    for subject in [Subject::libcuda(), Subject::hundred_operators(), Subject::thousand_operators()]
    {
        for (way, environment) in [("", DEFAULTS), (" through tracefs", THROUGH_TRACEFS)] {
            let title = format!("{}{way}, ms", subject.title);
            cases.push((title, Target::start(&subject)?, environment, <[Samples; 2]>::default()));
        }
    }

    for _ in 0..ROUNDS {
        for (_, target, environment, [starts, stops]) in &mut cases {
            let start = Instant::now();
            let tool = Tool::attach(tracer, target, environment)?;
            starts.push(start.elapsed().as_secs_f64() * 1e3);

            target.calls_made = 0;
            target.call(1, 1)?;
            let start = Instant::now();
            let outcome = tool.stop()?;
            stops.push(start.elapsed().as_secs_f64() * 1e3);
            outcome.check_count(target)?;
            fs::remove_file(target.recording())?;
        }
    }

    for (index, heading) in ["Start to live probes", "Ctrl-C to exit"].into_iter().enumerate() {
        println!("\n{heading}");
        for (title, _, _, samples) in &cases {
            print_row(title, format_args!("{:.0}", samples[index]));
        }
    }
    Ok(())
}
