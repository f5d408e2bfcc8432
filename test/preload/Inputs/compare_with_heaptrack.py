"""compare_with_heaptrack.py PROFILE COMMAND...

The count is within 1% of heaptrack's, and every stack reaches the start or is marked as too deep.
"""

import re
import subprocess
import sys
from pathlib import Path

import raw_profile

(profile,) = raw_profile.read(sys.argv[1])
said = subprocess.run(["heaptrack", "-o", "theirs", *sys.argv[2:]], capture_output=True, text=True)
theirs = int(re.search(r"\ballocations:\s+(\d+)", said.stderr).group(1))
ours = sum(block.count for block in profile.blocks.values())
assert theirs > 1000 and abs(ours / theirs - 1) < 0.01, (ours, theirs)

program = profile.segments[0]
entry = raw_profile.Cursor(Path(program.path).read_bytes(), 24).word() + program.bias
broken = sum(block.count for block in profile.blocks.values() if block.cut == 2)
assert broken == 0, broken
for block in profile.blocks.values():
    outermost = block.frames[-1]
    assert (block.cut or 0 <= outermost - entry < 64
            or "ld-linux" in raw_profile.segment_of(profile, outermost).path)
