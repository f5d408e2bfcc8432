"""plant_idle.py PROFILE OUTPUT [FIELD=VALUE]... [SIZE:FIELD=VALUE,...]...

Copies a profile and adds chosen figures of idle memory, so that a test depends on no timing. A bare
field is one of the run. SIZE selects the stacks by their largest block; `map` is the first mapping stack.
"""

import struct
import sys
from pathlib import Path

import raw_profile

RUN = {"status": 1, "threshold": 600000, "periods": 10, "time": 6000000, "span": 600000}
# Unless a field is given, the stack has 50 samples that were idle for all their watched lives.
STACK = {"kind": 0, "id": 0, "idle": 0, "observed": 0, "idle_error": 0, "observed_error": 0,
         "live_samples": 50, "idle_samples": 50, "samples": 50, "lifetime": 1000000, "watched_time": 900000,
         "idle_time": 900000, "watched_samples": 50}


def changed(row: dict[str, int], settings: list[str]) -> dict[str, int]:
    changes = {name: int(value) for name, value in (setting.split("=") for setting in settings if setting)}
    assert changes.keys() <= row.keys(), changes
    return {**row, **changes}


def table(tag: int, width: int, rows: list[dict[str, int]]) -> bytes:
    words = [width, *(value for row in rows for value in row.values())]
    return struct.pack(f"<{len(words) + 2}Q", tag, 8 * len(words), *words)


source, output, *orders = sys.argv[1:]
(profile,) = raw_profile.read(source)
stacks = []
for size, settings in (order.split(":") for order in orders if ":" in order):
    keys = [{"kind": 1}] if size == "map" else [
        {"id": number} for number, block in profile.blocks.items() if block.max_size == int(size)]
    assert keys, f"no block has {size} bytes"
    stacks += [changed({**STACK, **key}, settings.split(",")) for key in keys]
data = bytearray(Path(source).read_bytes())
data += table(48, len(RUN), [changed(RUN, [order for order in orders if ":" not in order])])
data += table(49, len(STACK), stacks)
struct.pack_into("<Q", data, 16, len(data))
Path(output).write_bytes(data)
