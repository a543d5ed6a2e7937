//! The recording: a header, then checksummed and compressed chunks. docs/formats.md has the layout.
//!
//! Each chunk repeats the definitions that its events need, so damage costs only that chunk.

mod codec;
pub mod merge;
mod reader;
mod writer;

#[cfg(any(test, feature = "fuzzing"))]
pub use reader::read_from;
pub use reader::{is_recording, read};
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

/// A recording whose only chunk is sound and holds these bytes.
#[cfg(any(test, feature = "fuzzing"))]
pub fn with_content(content: &[u8]) -> Vec<u8> {
    let chunk = writer::seal(content).expect("any bytes can be compressed");
    [&writer::file_header()[..], &chunk].concat()
}
