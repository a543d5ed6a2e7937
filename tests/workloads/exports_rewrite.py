"""Usage: RECORDING COPY [OLD NEW]...   Copies a recording, with texts of equal length swapped."""

import struct
import sys
import zlib
from pathlib import Path

import zstandard

source, copy, *texts = sys.argv[1:]
recording = Path(source).read_bytes()
output, rest = recording[:12], recording[12:]
while rest:
    (length,) = struct.unpack_from("<I", rest, 4)
    content, rest = zstandard.decompress(rest[16 : 16 + length]), rest[16 + length :]
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert len(old) == len(new)
        content = content.replace(old.encode(), new.encode())
    stored = zstandard.compress(content)
    header = b"\xffCHK" + struct.pack("<II", len(stored), zlib.crc32(stored))
    output += header + struct.pack("<I", zlib.crc32(header)) + stored
Path(copy).write_bytes(output)
