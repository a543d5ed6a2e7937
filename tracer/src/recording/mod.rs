//! The recording: a header, then checksummed and compressed chunks. docs/formats.md has the layout.
//!
//! Each chunk repeats the definitions that its hits need, so damage costs only that chunk.

mod codec;
mod reader;
mod writer;

#[cfg(any(test, feature = "fuzzing"))]
pub use reader::read_from;
pub use reader::{check, is_recording, meta, read, read_through};
pub use writer::Writer;

const FILE_MAGIC: &[u8; 8] = b"NPUTRACE";
const VERSION: u32 = 1;
const CHUNK_MAGIC: &[u8; 4] = b"\xffCHK";
/// The magic, the stored length, the checksum of the stored bytes, and a checksum of these three.
const CHUNK_HEADER_BYTES: usize = 16;
/// Applies both to a chunk as stored and once it is unpacked.
const MAX_CHUNK_BYTES: usize = 64 << 20;

fn chunk_header(length: u32, checksum: u32) -> [u8; CHUNK_HEADER_BYTES] {
    let mut header = [0; CHUNK_HEADER_BYTES];
    header[..4].copy_from_slice(CHUNK_MAGIC);
    header[4..8].copy_from_slice(&length.to_le_bytes());
    header[8..12].copy_from_slice(&checksum.to_le_bytes());
    let own_checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&own_checksum.to_le_bytes());
    header
}

/// Reads any bytes as a recording, and again as the content of one sound chunk.
#[cfg(any(test, feature = "fuzzing"))]
pub fn exercise(bytes: &[u8]) {
    use crate::analysis::{Analysis, Sink};
    struct Discard;
    impl Sink for Discard {
        fn record(&mut self, _record: crate::Record) {}
    }
    let mut wrapped = writer::file_header().to_vec();
    wrapped.extend(writer::seal(bytes).expect("any bytes can be compressed"));
    for file in [bytes, &wrapped] {
        let mut analysis = Analysis::new(Discard);
        let _ = read_from(file, &mut analysis);
        analysis.finish();
        let _ = crate::output::screen::render(&analysis.summary(), &Default::default());
    }
}

#[cfg(test)]
mod tests;
