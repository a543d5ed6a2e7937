//! An export's output, which a thread of its own writes.
//!
//! For the text formats, copying the bytes into a file takes the kernel a fifth of the export's
//! time, and more on a slow disk. It therefore happens while the next bytes are made.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

const BUFFER_BYTES: usize = 256 << 10;

/// Fills one buffer while the other is written. An error is given by a later write or flush.
pub struct Out {
    filling: Vec<u8>,
    /// The other buffer, unless the thread has it.
    spare: Option<Vec<u8>>,
    to_write: Sender<Vec<u8>>,
    written: Receiver<io::Result<Vec<u8>>>,
}

impl Out {
    pub fn new(mut destination: impl Write + Send + 'static) -> io::Result<Self> {
        let (to_write, full_buffers) = mpsc::channel::<Vec<u8>>();
        let (give_back, written) = mpsc::channel();
        thread::Builder::new().name("export".to_owned()).spawn(move || {
            for buffer in full_buffers {
                let result = destination.write_all(&buffer).and_then(|()| destination.flush());
                let has_failed = result.is_err();
                if give_back.send(result.map(|()| buffer)).is_err() || has_failed {
                    break;
                }
            }
        })?;
        Ok(Self { filling: Vec::new(), spare: Some(Vec::new()), to_write, written })
    }

    /// Waits until the thread has written all that it was given, and takes the other buffer.
    fn take_spare(&mut self) -> io::Result<Vec<u8>> {
        match self.spare.take() {
            Some(buffer) => Ok(buffer),
            None => self.written.recv().map_err(io::Error::other)?,
        }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let mut empty = self.take_spare()?;
        empty.clear();
        let full = std::mem::replace(&mut self.filling, empty);
        self.to_write.send(full).map_err(io::Error::other)
    }
}

impl Write for Out {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() + bytes.len() > BUFFER_BYTES {
            self.hand_over()?;
        }
        self.filling.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.hand_over()?;
        self.spare = Some(self.take_spare()?);
        Ok(())
    }
}

impl Drop for Out {
    /// Where a recording cannot be read to its end, what came before still reaches a pipe.
    fn drop(&mut self) {
        // That failure is the one to report, and a whole export has been flushed already.
        let _ = self.flush();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    #[test]
    fn all_bytes_have_arrived_in_order_after_a_flush() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..5 * BUFFER_BYTES).map(|_| random.u8(..)).collect();
        let folder = npu_trace_tests::tempdir().unwrap();
        let mut file = std::fs::File::create_new(folder.path().join("out")).unwrap();
        let mut out = Out::new(file.try_clone().unwrap()).unwrap();
        bytes.chunks(1000).for_each(|chunk| out.write_all(chunk).unwrap());
        out.flush().unwrap();
        let mut arrived = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut arrived).unwrap();
        assert!(arrived == bytes);
    }

    #[test]
    fn a_flush_gives_the_destinations_own_error() {
        let mut out = Out::new(io::Cursor::new([0; 4])).unwrap();
        out.write_all(b"too long").unwrap();
        assert_eq!(out.flush().unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
