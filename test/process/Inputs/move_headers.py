"""move_headers.py FILE: moves the program headers of an ELF file to its end, as BOLT does."""

import struct
import sys
from pathlib import Path

path = Path(sys.argv[1])
data = bytearray(path.read_bytes())
(offset,), (size, count) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<HH", data, 54)
PT_PHDR = 6
headers = [data[offset + size * index:][:size] for index in range(count)]
headers = [header for header in headers if header[:4] != struct.pack("<I", PT_PHDR)]
data += bytes(-len(data) % 65536)
struct.pack_into("<Q", data, 32, len(data))
struct.pack_into("<H", data, 56, len(headers))
path.write_bytes(data + b"".join(headers))
