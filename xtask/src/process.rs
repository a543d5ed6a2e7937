//! A child process that ends when its owner does.

use std::io::{BufRead, BufReader, Read};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};

use anyhow::{Context, Result, bail};

pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        Ok(Self(
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?,
        ))
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Reads a child's pipe line by line.
pub fn reader<R: Read>(pipe: &mut Option<R>) -> BufReader<R> {
    BufReader::new(pipe.take().expect("the stream is piped"))
}

/// Reads up to and including a line that holds `text`.
pub fn wait_for_line(stream: &mut impl BufRead, text: &str) -> Result<()> {
    let mut seen = String::new();
    loop {
        let start = seen.len();
        if stream.read_line(&mut seen)? == 0 {
            bail!("the program ended before it said `{text}`\n{seen}");
        }
        if seen[start..].contains(text) {
            return Ok(());
        }
    }
}
