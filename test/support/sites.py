"""sites.py FIELD,... PROFILE...: prints a line for each block size, smallest first.

Tests give each allocation of interest its own size. Figures are summed over stacks and files,
unless one of the fields is not a number: `stack`, `module` or `histogram`.
"""

import sys

import raw_profile

fields = sys.argv[1].split(",")
labels = [name for name in fields if name in ("stack", "module", "histogram")]
totals = {}
for profile in (profile for path in sys.argv[2:] for profile in raw_profile.read(path)):
    if "stack" in fields:
        raw_profile.symbolize(profile)
    for block in profile.blocks.values():
        if "stack" in fields:
            block.stack = "<".join(function.split("(")[0] for function, _ in block.calls)
        if "module" in fields:
            block.module = raw_profile.segment_of(profile, block.frames[0]).build_id
        key = (block.min_size, block.max_size, *(str(getattr(block, name)) for name in labels))
        row = totals.setdefault(key, {})
        for name in fields:
            value = getattr(block, name)
            row[name] = value if name in labels else row.get(name, 0) + value
for (least, most, *_), row in sorted(totals.items()):
    size = least if least == most else f"{least}..{most}"
    print(f"<{size}>", *(f"{name}={value}" for name, value in row.items()), end=";\n")
