//! Reads a recording, which may be cut short, damaged, or no recording at all.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{CHUNK_HEADER_BYTES, FILE_MAGIC, MAX_CHUNK_BYTES, VERSION, chunk_header, codec};
use crate::base::bytes::little_endian;
use crate::model::event::{Consumer, GapKind, Meta, Metadata, ProbeEvent};

const REMEDY: &str = "give a file that `npu-trace attach -o` or `run -o` wrote";

fn with_file(path: &Path, work: impl FnOnce(BufReader<File>) -> Result<()>) -> Result<()> {
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            anyhow!("{error}; only its owner may read a recording, so use sudo or chown")
        }
        _ => anyhow!("{error}; {REMEDY}"),
    });
    file.map(BufReader::new)
        .and_then(work)
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn read(path: &Path, consumer: &mut impl Consumer) -> Result<()> {
    read_through(path, |file| file, consumer)
}

pub fn read_through<R: Read>(
    path: &Path,
    wrap: impl FnOnce(BufReader<File>) -> R,
    consumer: &mut impl Consumer,
) -> Result<()> {
    with_file(path, |file| read_from(wrap(file), consumer))
}

/// Where and when a recording began. It leaves a pipe alone.
pub fn meta(path: &Path) -> Option<Meta> {
    struct First(Option<Meta>);
    impl Consumer for First {
        fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
            let Metadata::Meta(meta) = metadata else { return Ok(()) };
            self.0 = Some(meta.clone());
            bail!("the rest is not needed")
        }

        fn event(&mut self, _hit: &ProbeEvent) -> Result<()> {
            Ok(())
        }
    }
    let mut first = First(None);
    let _ = path.is_file().then(|| read(path, &mut first));
    first.0
}

/// Looks only at the header, and leaves a pipe alone, which can be read only once.
pub fn check(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(metadata) if metadata.file_type().is_fifo() => Ok(()),
        _ => with_file(path, |mut file| read_header(&mut file)),
    }
}

/// Of any version.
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

pub fn read_from(mut input: impl Read, consumer: &mut impl Consumer) -> Result<()> {
    read_header(&mut input)?;
    let mut chunks = Chunks { input, position: 12 };
    let mut collector = EndWatcher { consumer, has_ended: false };
    loop {
        let start = chunks.position;
        let (skipped, next) = chunks.next()?;
        if skipped || matches!(next, Next::Damaged) {
            let sentence =
                format!("The chunk at byte {start} is damaged, and its records are missing.");
            collector.metadata(&Metadata::gap(GapKind::DamagedChunk, 1, sentence))?;
        }
        match next {
            Next::Sound(content) => codec::play(&content, &mut collector)?,
            Next::Damaged => {}
            Next::End if collector.has_ended => return Ok(()),
            Next::End => {
                let sentence = "The recording ends early: the tracer was killed, ran out of disk, or is still running.";
                return collector.metadata(&Metadata::gap(GapKind::Blind, 1, sentence.to_owned()));
            }
        }
    }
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

struct EndWatcher<'a, C> {
    consumer: &'a mut C,
    has_ended: bool,
}

impl<C: Consumer> Consumer for EndWatcher<'_, C> {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.has_ended |= *metadata == Metadata::End;
        self.consumer.metadata(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.consumer.event(event)
    }
}
