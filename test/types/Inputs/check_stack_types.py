"""check_stack_types.py PROFILE SOURCE...: compares the type of each stack with its line's comment.

`// is T` needs the type T, `// may be T` needs T or none, and `// untyped` needs none. The outermost
line with such a comment counts, and each must be on some stack.
"""
import json
import re
import subprocess
import sys
from pathlib import Path

expected = {}
for source in map(Path, sys.argv[2:]):
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if found := re.search(r"; +// (is|may be|untyped) ?(.*)", line):
            names: list[str | None] = [name for name in found[2].split(" | ") if name]
            expected[source.name, number] = names + ([] if found[1] == "is" else [None])

report = json.loads(subprocess.check_output(
    ["memprof", "report", sys.argv[1], "--json", "--group=stack", "--by=allocations", "--top=0"]))
seen: dict[tuple[str, int], set[str | None]] = {place: set() for place in expected}
for site in report["rankings"]["allocations"]:
    places = [(Path(call["file"] or "").name, call["line"]) for call in site["stack"]]
    for place in [place for place in places if place in expected][-1:]:
        seen[place].add(site["type"])
wrong = [f"{place[0]}:{place[1]}: expected {names}, found {seen[place]}" for place, names in expected.items()
         if not seen[place] or not seen[place] <= set(names)
         or (None not in names and seen[place] != set(names))]
sys.exit("\n".join(wrong) or None)
