"""compare_with_backtrace.py PROFILE PROGRAM BACKTRACES"""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import raw_profile

(profile,) = raw_profile.read(sys.argv[1])
sections = subprocess.check_output(["readelf", "-SW", sys.argv[2]], text=True)
start, size = (int(number, 16) for number in
               re.search(r"memprof_unrecorded +PROGBITS +(\w+) \w+ (\w+)", sections).groups())
start += profile.segments[0].bias

expected = Counter()
for line in Path(sys.argv[3]).read_text().splitlines():
    *addresses, count = map(int, line.split())
    expected[tuple(at - 1 for at in addresses if not start < at <= start + size)] += count
actual = Counter({block.frames: block.count for block in profile.blocks.values()})

assert sum(expected.values()) > 50_000 and len(expected) > 5
assert all(actual[stack] == count for stack, count in expected.items()), expected - actual
assert sum((actual - expected).values()) < 20, "only start-up and exit are outside the hook"
assert not any(block.cut for block in profile.blocks.values())
