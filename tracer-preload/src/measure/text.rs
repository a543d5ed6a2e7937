//! Text without a heap, and messages for the user.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Arguments, Write};

use crate::{report, sys};

/// A C string. What does not fit is cut off.
#[derive(Clone, Copy, PartialEq)]
pub struct Text<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Text<BYTES> {
    pub fn new(content: Arguments) -> Self {
        let mut text = Self([0; BYTES]);
        let _ = text.write_fmt(content);
        text
    }

    /// `fill` may write any of the bytes but the last.
    pub fn filled(fill: impl FnOnce(*mut u8)) -> Self {
        let mut text = Self([0; BYTES]);
        fill(text.0.as_mut_ptr());
        text
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }

    pub fn as_str(&self) -> &str {
        CStr::from_bytes_until_nul(&self.0).ok().and_then(|it| it.to_str().ok()).unwrap_or_default()
    }
}

impl<const BYTES: usize> Write for Text<BYTES> {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        let room = self.0.iter_mut().take(BYTES.saturating_sub(1)).skip_while(|byte| **byte != 0);
        room.zip(part.bytes()).for_each(|(place, byte)| *place = byte);
        Ok(())
    }
}

/// Says it at once on stderr, and has the tracer keep it for the summary.
pub fn tell(sentence: Arguments) {
    let sentence = Text::<1000>::new(sentence);
    sys::say(Text::<1024>::new(format_args!("npu-trace: {}\n", sentence.as_str())).as_str());
    report::npu_trace_hsa_notice(sentence.as_ptr());
}

macro_rules! notice {
    ($($sentence:tt)*) => { $crate::measure::text::tell(format_args!($($sentence)*)) };
}
pub(super) use notice;
