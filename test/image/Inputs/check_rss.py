"""check_rss.py OUTPUT SMAPS_ROLLUP: checks the `rss` lines that read_image has printed."""

import sys
from pathlib import Path

UNKNOWN_HEAP = 8
rss = int(Path(sys.argv[2]).read_text().split("Rss:")[1].split()[0]) * 1024
unknown, *known = [dict(zip(words[1::2], map(int, words[2::2])))
                   for words in map(str.split, Path(sys.argv[1]).read_text().splitlines())]
assert unknown.pop("flags") & UNKNOWN_HEAP and unknown["heap"] == unknown["allocator"] == 0, unknown
assert all(unknown[part] for part in ("mappings", "files", "stacks", "static", "other")), unknown
assert abs(sum(unknown.values()) - rss) <= rss / 10, (unknown, rss)
for parts in known:
    assert not parts.pop("flags") & UNKNOWN_HEAP and parts["heap"], parts
    assert parts["heap"] + parts["allocator"] + parts["other"] == unknown["other"], (parts, unknown)
