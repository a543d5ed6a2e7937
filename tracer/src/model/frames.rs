//! Native and Python stacks, as names and lines.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One frame of a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// Demangled.
    pub function: Option<Arc<str>>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The name of the mapped file; `None` for a Python frame.
    pub library: Option<Arc<str>>,
    /// The compiler copied this function's code into that of the next frame.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
}

/// Such as `train.py:10 log_metrics`, or `grow (libcache.so)`.
impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(file) = &self.file {
            let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
            write!(out, "{}{line} ", file.rsplit('/').next().unwrap_or(file))?;
        }
        out.write_str(self.function.as_deref().unwrap_or("?"))?;
        self.library.as_ref().map_or(Ok(()), |library| write!(out, " ({library})"))
    }
}

/// Both stacks of a call, innermost first. The native one starts at the function whose source
/// calls the API, which may be an inlined one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stacks {
    /// Empty unless it was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    /// Empty outside CPython.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub python_stack: Vec<Frame>,
}

impl Stacks {
    /// The user's own line of Python, or else the API's direct caller.
    pub(crate) fn caller(&self) -> Option<&Frame> {
        own_frame(&self.python_stack).or(self.stack.first())
    }

    /// The frames of the one instruction that calls the API: any inlined functions, and then the
    /// function that holds their code. Together they tell one call site from another.
    pub(crate) fn calling_frames(&self) -> &[Frame] {
        let holder = self.stack.iter().position(|frame| !frame.inlined);
        &self.stack[..holder.map_or(self.stack.len(), |index| index + 1)]
    }
}

/// The first frame of the user's own code. A job that is itself an installed package, such as a
/// server, has none, and then any frame outside the framework will do.
pub fn own_frame(python_stack: &[Frame]) -> Option<&Frame> {
    let outside = |marks: &[&str]| {
        let is_outside = |file: &Arc<str>| !marks.iter().any(|mark| file.contains(mark));
        python_stack.iter().find(|frame| frame.file.as_ref().is_some_and(is_outside))
    };
    outside(&["-packages/", "/lib/python3", "/lib64/python3", "<frozen ", "/torch/", "/torch_npu/"])
        .or_else(|| outside(&["/torch/", "/torch_npu/", "<frozen "]))
        .or(python_stack.first())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calling_frames_end_with_the_first_that_is_not_inlined() {
        let count = |inlined: &[bool]| {
            let stack = inlined.iter().map(|&inlined| Frame { inlined, ..Frame::default() });
            Stacks { stack: stack.collect(), ..Stacks::default() }.calling_frames().len()
        };
        assert_eq!(count(&[]), 0);
        assert_eq!(count(&[false, true, false]), 1);
        assert_eq!(count(&[true, true, false, true, false]), 3);
        assert_eq!(count(&[true, true]), 2);
    }
}
