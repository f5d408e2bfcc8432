"""make_core.py MACHINE SEGMENTS [overlapping|shared|module]: writes a core in the kernel's layout to stdout.

The first and the last segment have a page of text, and the others are reservations. With `module`,
the first begins a library instead, which the notes list. That is the fuzzer's seed in `cores`.
"""

import struct
import sys

machine, count, flaw = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
PAGE, BASE, AARCH64, MANY = 4096, 0x10000000, 183, 0xffff


def note(owner: bytes, kind: int, contents: bytes) -> bytes:
    return struct.pack("<III8s", len(owner) + 1, len(contents), kind, owner) + contents


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


# Register N has the value 0x100 + N.
registers = words(*range(0x100, 0x100 + (34 if machine == AARCH64 else 27)))
notes = note(b"CORE", 1, struct.pack("<12xh18xi76x", 11, 78) + registers + words(0))
notes += note(b"CORE", 3, struct.pack("<24xi12x16s80s", 77, b"made", b"made up "))
notes += note(b"CORE", 2, words(0xf00d, 0xbeef)) + note(b"LINUX", 0x401, words(0x7150))
lowest = b"lowest"
if flaw == ["module"]:
    notes += note(b"CORE", 6, words(6, PAGE, 9, BASE, 25, BASE + count * PAGE - 64, 0, 0))
    files = words(2, PAGE, BASE, BASE + PAGE, 0, BASE + PAGE, BASE + 2 * PAGE, 1)
    notes += note(b"CORE", 0x46494c45, files + b"/no\0" * 2)
    lowest = struct.pack("<4s4B8xHHIQQQIHHH6x", b"\x7fELF", 2, 1, 1, 0, 3, machine, 1, 0, 64, 0, 0, 64, 56, 3)
    for kind, flags, start, size in (1, 5, 0, PAGE), (1, 6, PAGE, PAGE), (4, 4, 232, 24):
        lowest += struct.pack("<II6Q", kind, flags, start, start, 0, size, size, 4)
    lowest += struct.pack("<III4sQ", 4, 8, 3, b"GNU", 0x1234)

headers = count + 1
notes_at = 64 + 56 * headers
data_at = (notes_at + len(notes) + PAGE - 1) // PAGE * PAGE
is_extended = headers >= MANY
core = bytearray(struct.pack("<4s4B8xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 0, 4, machine, 1, 0, 64,
                             is_extended * (data_at + 2 * PAGE), 0, 64, 56,
                             min(headers, MANY), 64, is_extended, 0))
core += struct.pack("<II6Q", 4, 0, notes_at, 0, 0, len(notes), 0, 4)
# The kernel may sort segments by size, so these are in no order of address.
for index in reversed(range(count)):
    has_data = index in (0, count - 1) or flaw == ["shared"]
    address = BASE + (flaw != ["overlapping"]) * index * PAGE
    core += struct.pack("<II6Q", 1, 7 * has_data, data_at + PAGE * (index == 0), address, 0,
                        PAGE * has_data, PAGE, PAGE)
core = (core + notes).ljust(data_at, b"\0") + b"highest".ljust(PAGE, b"\0") + lowest.ljust(PAGE, b"\0")
sys.stdout.buffer.write(core + is_extended * struct.pack("<32xQII16x", 1, 0, headers))
