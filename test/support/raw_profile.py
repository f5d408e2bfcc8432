"""Reads raw profiles from docs/reference/file-format.md alone, sharing no code with the product."""

import re
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

BLOCK = ("count I accesses Q min_accesses Q max_accesses Q bytes Q min_size I max_size I "
         "alloc_time I dealloc_time I lifetime Q min_lifetime I max_lifetime I alloc_cpu I "
         "dealloc_cpu I migrated I overlaps I same_alloc_cpu I same_dealloc_cpu I type Q").split()
DENSITIES = ("density Q min_density I max_density I lifetime_density Q min_lifetime_density I "
             "max_lifetime_density I").split()
RUN = ("flags processes pid duration peak_time peak_rss sample_interval depth_limit "
       "unrecorded_blocks unrecorded_bytes signal").split()
CONTEXT = ("id cut exact_count exact_min_size exact_max_size live_bytes live_blocks peak_bytes "
           "peak_blocks temporary regrown regrown_bytes").split()


class Cursor:
    def __init__(self, data, at=0):
        self.data, self.at = data, at

    def read(self, layout):
        values = struct.unpack_from("<" + layout, self.data, self.at)
        self.at += struct.calcsize("<" + layout)
        return values

    def word(self):
        return self.read("Q")[0]


def read_extension(profile, cursor):
    assert cursor.read("8sQ") == (b"mprof-xt", 1)
    chunks = {}
    while cursor.at < len(cursor.data):
        tag, size = cursor.read("QQ")
        chunks[tag] = cursor.read(f"{size}s{-size % 8}x")[0]

    def rows(tag):
        return list(struct.iter_unpack(f"<{Cursor(chunks[tag]).word()}Q", chunks[tag][8:]))

    profile.run = SimpleNamespace(**dict(zip(RUN, rows(1)[0])))
    profile.command = chunks[2].split(b"\0")[:-1]
    for segment, path in zip(profile.segments, chunks[3].split(b"\0")):
        segment.path = path.decode(errors="surrogateescape")
    for row in rows(4):
        vars(profile.blocks[row[0]]).update(zip(CONTEXT, row), cut=row[1] & 7, maker=row[1] >> 3 & 7)
    profile.timeline = rows(5)


def read_one(data):
    magic, version, _, segments_at, blocks_at, stacks_at = Cursor(data).read("6Q")
    assert magic == 0xff6d70726f667281
    profile = SimpleNamespace(version=version, segments=[], blocks={}, run=None)
    cursor = Cursor(data, segments_at)
    for _ in range(cursor.word()):
        start, end, bias = cursor.read("3Q")
        size = cursor.word() if version >= 3 else 0
        profile.segments.append(SimpleNamespace(
            start=start, end=end, bias=bias, build_id=cursor.read("32s")[0][:size].hex(), path=None))
    fields = BLOCK + DENSITIES * (version >= 2)
    cursor.at = blocks_at
    for _ in range(cursor.word()):
        identifier = cursor.word()
        block = SimpleNamespace(**dict(zip(fields[::2], cursor.read("".join(fields[1::2])))))
        size = cursor.read("IQ")[0] if version >= 4 else 0
        block.histogram = list(cursor.read(f"{size}{'Q' if version == 4 else 'H'}"))
        if version == 5:
            block.histogram = [(entry & 0xfff) << (entry >> 12) for entry in block.histogram]
        profile.blocks[identifier] = block
    cursor.at = stacks_at
    for _ in range(cursor.word()):
        identifier = cursor.word()
        frames = cursor.read(f"{cursor.word()}Q")
        if identifier in profile.blocks:
            profile.blocks[identifier].frames = frames
    if cursor.at < len(data):
        read_extension(profile, cursor)
    return profile


def read(path):
    data, profiles = Path(path).read_bytes(), []
    while data:
        size = Cursor(data, 16).word()
        assert 48 <= size <= len(data)
        profiles.append(read_one(data[:size]))
        data = data[size:]
    return profiles


def segment_of(profile, frame):
    return next((entry for entry in profile.segments if entry.start <= frame < entry.end), None)


def symbolize(profile, program=None):
    """Gives each block `calls`: (function, place) pairs for frames outside system libraries."""
    if program:
        profile.segments[0].path = program
    questions = {}
    for frame in {frame for block in profile.blocks.values() for frame in block.frames}:
        segment = segment_of(profile, frame)
        if segment and segment.path and not re.match("/lib|/usr/lib|linux-|.*-systems/conda/", segment.path):
            questions[frame] = f'"{segment.path}" {frame - segment.bias:#x}\n'
    answers = subprocess.run(["llvm-symbolizer"], input="".join(questions.values()), text=True,
                             stdout=subprocess.PIPE, check=True).stdout.split("\n\n")
    calls = {frame: list(zip(answer.split("\n")[::2], answer.split("\n")[1::2]))
             for frame, answer in zip(questions, answers)}
    for block in profile.blocks.values():
        block.calls = [call for frame in block.frames for call in calls.get(frame, [])]
