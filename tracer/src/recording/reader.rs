//! Reads a recording, which may be cut short, damaged, or no recording at all.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::codec::{Decoder, Item};
use super::{CHUNK_HEADER_BYTES, FILE_MAGIC, MAX_CHUNK_BYTES, VERSION, chunk_header};
use crate::base::bytes::little_endian;
use crate::model::event::{Consumer, GapKind, Metadata, ProbeEvent};

const REMEDY: &str = "give a file that `npu-trace attach -o` or `run -o` wrote";

/// Plays one recording.
pub fn read(path: &Path, consumer: &mut impl Consumer) -> Result<()> {
    open(path).and_then(|file| read_from(file, consumer)).with_context(|| cannot_read(path))
}

pub fn read_from(input: impl Read, consumer: &mut impl Consumer) -> Result<()> {
    let mut reader = Reader::new(input)?;
    while let Some(item) = reader.next(|event| consumer.event(event).map(|()| true))? {
        reader.give(&item, consumer)?;
    }
    Ok(())
}

pub(super) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub(super) fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path).map(BufReader::new).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            anyhow!("{error}; only its owner may read a recording, so use sudo or chown")
        }
        _ => anyhow!("{error}; {REMEDY}"),
    })
}

/// Whether the file is a recording of any version. A pipe is left alone, since it can be read only once.
pub fn is_recording(path: &Path) -> bool {
    let mut magic = [0; FILE_MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *FILE_MAGIC
}

fn read_header(input: &mut impl Read) -> Result<()> {
    let mut header = [0; 12];
    match input.read_exact(&mut header) {
        Ok(()) if header.starts_with(FILE_MAGIC) => {}
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            bail!("{error}; {REMEDY}")
        }
        _ => bail!("it is not a recording; make one with `npu-trace attach -p PID -o FILE`"),
    }
    let version = little_endian(&header, 8, 4).unwrap_or(0);
    ensure!(
        version <= VERSION.into(),
        "its format version {version} is newer than this npu-trace, which reads {VERSION}; upgrade npu-trace"
    );
    Ok(())
}

/// Gives a recording's items one at a time, so that several recordings can take turns.
pub(super) struct Reader<R> {
    chunks: Chunks<R>,
    decoder: Decoder,
    /// The tracer wrote its last item, so nothing is missing at the end.
    has_seen_end: bool,
    is_exhausted: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self> {
        read_header(&mut input)?;
        let chunks = Chunks { input, position: 12 };
        Ok(Self { chunks, decoder: Decoder::default(), has_seen_end: false, is_exhausted: false })
    }

    /// Gives the next item that `take` does not take. Events are nearly all of a recording, and
    /// go to `take` in a tight loop. Damage and an early end come as gaps.
    #[inline]
    pub fn next(
        &mut self,
        mut take: impl FnMut(&mut ProbeEvent) -> Result<bool>,
    ) -> Result<Option<Item>> {
        loop {
            if let Some(item) = self.decoder.next(&mut take)? {
                self.has_seen_end |=
                    matches!(&item, Item::Metadata(metadata) if **metadata == Metadata::End);
                return Ok(Some(item));
            }
            if self.is_exhausted {
                let sentence = "The recording ends early: the tracer was killed, ran out of disk, or is still running.";
                let is_cut = !std::mem::replace(&mut self.has_seen_end, true);
                return Ok(is_cut.then(|| gap(GapKind::Blind, sentence.to_owned())));
            }
            if let Some(damage) = self.load_chunk()? {
                return Ok(Some(damage));
            }
        }
    }

    /// The event that [`Item::Event`] stands for, until the next item is read.
    pub fn event(&mut self) -> &mut ProbeEvent {
        &mut self.decoder.event
    }

    #[inline]
    pub fn give(&self, item: &Item, consumer: &mut impl Consumer) -> Result<()> {
        match item {
            Item::Event => consumer.event(&self.decoder.event),
            Item::Metadata(metadata) => consumer.metadata(metadata),
        }
    }

    /// Gives a gap if bytes were damaged on the way to the next chunk.
    fn load_chunk(&mut self) -> Result<Option<Item>> {
        self.decoder = Decoder::default();
        let start = self.chunks.position;
        let (mut is_damaged, next) = self.chunks.next()?;
        match next {
            Next::Sound(content) => self.decoder = Decoder::new(content),
            Next::Damaged => is_damaged = true,
            Next::End => self.is_exhausted = true,
        }
        Ok(is_damaged.then(|| {
            let sentence =
                format!("The chunk at byte {start} is damaged, and its records are missing.");
            gap(GapKind::DamagedChunk, sentence)
        }))
    }
}

fn gap(kind: GapKind, sentence: String) -> Item {
    Item::Metadata(Metadata::gap(kind, 1, sentence).into())
}

enum Next {
    Sound(Vec<u8>),
    Damaged,
    End,
}

struct Chunks<R> {
    input: R,
    position: u64,
}

impl<R: Read> Chunks<R> {
    /// Gives fewer bytes only at the end. Memory grows with what is there, not with `length`.
    fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.position += self.input.by_ref().take(length as u64).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }

    /// Also says whether bytes had to be skipped to find a chunk's header.
    fn next(&mut self) -> Result<(bool, Next)> {
        let mut header = self.take(CHUNK_HEADER_BYTES)?;
        let mut skipped = false;
        let (length, checksum) = loop {
            let Some(fields) = header.first_chunk::<CHUNK_HEADER_BYTES>() else {
                return Ok((skipped, Next::End));
            };
            let field = |offset| little_endian(fields, offset, 4).unwrap_or(0) as u32;
            if fields[0] == 0xff && *fields == chunk_header(field(4), field(8)) {
                break (field(4) as usize, field(8));
            }
            skipped = true;
            header.rotate_left(1);
            match self.input.read(&mut header[CHUNK_HEADER_BYTES - 1..])? {
                0 => return Ok((skipped, Next::End)),
                _ => self.position += 1,
            }
        };
        ensure!(
            length <= MAX_CHUNK_BYTES,
            "a chunk is over the limit of 64 MiB, so npu-trace did not write it; record again"
        );
        let stored = self.take(length)?;
        if stored.len() < length {
            return Ok((skipped, Next::End));
        }
        let content = (crc32fast::hash(&stored) == checksum).then(|| unpack(&stored));
        Ok((skipped, content.flatten().map_or(Next::Damaged, Next::Sound)))
    }
}

fn unpack(stored: &[u8]) -> Option<Vec<u8>> {
    let length = zstd::zstd_safe::get_frame_content_size(stored).ok()??;
    let length = usize::try_from(length).ok().filter(|&length| length <= MAX_CHUNK_BYTES)?;
    zstd::bulk::decompress(stored, length).ok()
}
