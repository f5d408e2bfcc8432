"""Prints the blocks, bytes and live bytes of the stress test's own allocations."""

import sys

import raw_profile

ours = [block for path in sys.argv[1:] for profile in raw_profile.read(path)
        for block in profile.blocks.values()
        if not raw_profile.segment_of(profile, block.frames[0]).path.startswith(("/lib", "/usr/lib"))]
print(*(sum(getattr(block, name) for block in ours) for name in ("count", "bytes", "live_bytes")))
