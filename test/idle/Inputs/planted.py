"""planted.py SCENARIO run|attach PROGRAM [ALLOCATOR]: checks the idle memory that PROGRAM plants.

It waits for periods, and never for a time. Busy memory is truly idle if the machine stalls the program
for a whole period, so a run that fails for that reason alone is repeated with longer periods."""

import os
import struct
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

Row = namedtuple("Row", "kind id idle observed idle_error observed_error live_samples idle_samples "
                        "samples lifetime watched_time idle_time")
MIB, SMALL = 1 << 20, 40000
scenario, way, program, *allocator = sys.argv[1:]


def read_tables(path: Path) -> dict[int, list[tuple[int, ...]]]:
    data, tables = path.read_bytes(), {}
    at = data.index(b"mprof-xt") + 16
    while at < len(data):
        tag, size, width = struct.unpack_from("<3Q", data + bytes(8), at)
        if tag in (4, 48, 49):
            tables[tag] = list(struct.iter_unpack(f"<{width}Q", data[at + 24:at + 16 + size]))
        at += 16 + (size + 7) // 8 * 8
    return tables


def await_periods(path: Path, count: int) -> None:
    """Waits until so many more periods have ended, counted from a profile that is written after now."""
    seen: dict[int, int] = {}
    deadline = time.monotonic() + 120
    while len(seen) < 3 or max(seen.values()) < list(seen.values())[2] + count:
        assert time.monotonic() < deadline, f"too few periods: {seen}"
        if path.exists():
            status, _, periods, reading, *_ = read_tables(path)[48][0]
            assert status in (1, 2), status
            seen[reading] = periods
        time.sleep(0.02)


def marks(id: int) -> int:
    return sum(line.startswith("VmFlags") and (" rr" in line or " sr" in line)
               for line in Path(f"/proc/{id}/smaps").read_text().splitlines())


def record(seconds: float) -> dict[int, list[tuple[int, ...]]]:
    folder = Path(tempfile.mkdtemp(dir="."))
    interval = {"spinning": "16", "advising": "16", "thinned": "512"}.get(scenario, "16K")
    flags = ["-q", "-o", str(folder), "--sample", interval, "--idle", str(seconds), "--every", "0.05"]
    variables = os.environ | {"LD_PRELOAD": name for name in allocator}
    process = subprocess.Popen([*(["memprof", "run", *flags, "--"] if way == "run" else []), program],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=variables)
    assert process.stdin and process.stdout and process.stdout.readline() == b"started\n"
    id = int(process.stdout.readline())
    if way == "attach":
        tool = subprocess.Popen(["memprof", "attach", *flags, str(id)], stderr=subprocess.PIPE, text=True)
        assert tool.stderr
        said = tool.stderr.readline()
        if scenario == "refused":
            assert "sized release after detaching" in said and tool.wait() == 2, said
            process.communicate(b"\n\n")
            sys.exit(process.returncode)
        assert "attached to" in said, said
    process.stdin.write(b"\n")
    assert process.stdout.readline() == b"planted\n"
    path = folder / f"memprof.profraw.{id}"
    await_periods(path, 2)
    if scenario == "inspected":
        done = subprocess.run(["memprof", "inspect", "-q", "-o", tempfile.mkdtemp(dir="."), str(id)],
                              stderr=subprocess.PIPE, text=True)
        assert not done.returncode if way == "run" else "look used" in done.stderr, done.stderr
    if way == "attach":
        assert marks(id)
        tool.terminate()
        assert tool.wait() == 0 and not marks(id)
        process.stdin.write(b"\n")
    process.stdin.close()
    assert process.wait() == 0
    return read_tables(path)


def check(tables: dict[int, list[tuple[int, ...]]]) -> bool:
    """Fails if too little is idle. Returns False if too much is."""
    sizes = {row[0]: row[4] for row in tables[4]}
    rows = [Row(*row[:len(Row._fields)]) for row in tables[49]]
    blocks = {sizes[row.id]: row for row in rows if row.kind == 0}
    mappings = {row.observed: row for row in rows if row.kind == 1}
    print(tables[48], blocks, mappings, sep="\n")
    if scenario == "spinning":
        assert blocks[1000].idle == blocks[1001].observed - 1 == 1000
        return not blocks[1001].idle and not blocks[1001].idle_time
    if scenario == "advising":
        assert blocks[MIB].idle >= MIB - 8192 and mappings[MIB + 4096].idle == MIB + 4096
        assert all(blocks[MIB + number].samples for number in range(1, 5))
        return sum(row.idle for row in rows) < 2.5 * MIB
    # Huge pages count as a whole, and a large block's first and last page are left out.
    has_huge_pages = "[always]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    slack = 2 * MIB if has_huge_pages else 8192
    cases = [(blocks[100], SMALL * 100, 1, 0), (blocks[101], SMALL * 101, 0, 0),
             (blocks[102], SMALL * 102, 0.75, 0), (blocks[8 * MIB], 8 * MIB, 0.75, slack),
             (blocks[8 * MIB + 1], 8 * MIB, 1, slack), (blocks[8 * MIB + 2], 8 * MIB, 0, 8192),
             (mappings[4 * MIB], 4 * MIB, 1, 0), (mappings[8 * MIB], 8 * MIB, 0, 0),
             (mappings[12 * MIB], 12 * MIB, 2 / 3, slack)]
    if scenario == "thinned":  # The large blocks come last, when the watches are nearly used up.
        cases = cases[:3]
    for row, size, share, allowed in cases:
        assert abs(row.observed - size) <= 6 * row.observed_error + allowed, row
        assert row.idle >= share * size - 6 * row.idle_error - allowed, row
        assert row.idle_error <= size / 4 and row.idle_time <= row.watched_time <= row.lifetime, row
    assert blocks[100].idle == blocks[100].observed and blocks[100].idle_time
    assert blocks[8].samples and not blocks[8].live_samples and not blocks[8].idle
    return all(row.idle <= share * size + (6 * row.idle_error + allowed if share else 0)
               for row, size, share, allowed in cases)


assert any(check(record(seconds)) for seconds in (0.15, 0.6, 2.4)), "busy memory counts as idle"
