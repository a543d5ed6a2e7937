//! The folder of this process's traces. AMD's viewer takes all code objects in a folder for one
//! process's, whatever the PID in their names.

use core::fmt::Arguments;

use super::libc::{Errno, make_folder, write_file};
use super::text::Text;
use crate::sys;

pub struct Folder {
    /// `PID`, or `PID.2` and so on after another process with that id. Empty until it is made.
    name: Text<32>,
}

impl Folder {
    pub fn write(
        &mut self,
        root: &str,
        file: Arguments,
        address: usize,
        bytes: usize,
    ) -> Result<(), Errno> {
        let (pid, mut attempt) = (sys::getpid(), 1u32);
        while self.name.as_str().is_empty() {
            let name = match attempt {
                1 => Text::new(format_args!("{pid}")),
                _ => Text::new(format_args!("{pid}.{attempt}")),
            };
            if make_folder(format_args!("{root}/{}", name.as_str()))? {
                self.name = name;
            }
            attempt = attempt.wrapping_add(1);
        }
        write_file(format_args!("{root}/{}/{pid}_{file}", self.name.as_str()), address, bytes)
    }
}
