"""check_slab_heap.py WALK_HEAP ALLOCATOR MODE COMMAND...

Starts slab_heap.c and compares a walk with what it says of itself. MODE is `exact`, `damaged` or
`changing`. In every mode, each of its blocks must be reported or lie in unwalked memory, and no
freed block may be reported.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

walk_heap, allocator, mode, *command = sys.argv[1:]
# Blocks that the program does not know of: up to two for each thread, and those of start-up.
MOST_OTHERS = 10
CHURNED_SIZE = 3072


def check(pid: int, live: dict[int, int], total: int, churned: int) -> None:
    output = subprocess.run([walk_heap, "-b", "-s", str(pid)], check=True, text=True, stdout=subprocess.PIPE)
    lines: list[list[str]] = []
    for summary in map(str.split, output.stdout.splitlines()):
        if summary[0] == allocator:
            break
        lines = [] if summary[0] not in ("block", "usage", "unwalked") else lines
        lines.append(summary)
    else:
        sys.exit(f"{allocator} was not found")
    print(*summary, "of", total)
    # Blocks are compared by their ends: mimalloc keeps no record of where an aligned pointer is.
    blocks = {int(line[1], 16) + int(line[2]): int(line[2]) for line in lines if line[0] == "block"}
    unwalked = [(int(line[1], 16), int(line[2])) for line in lines if line[0] == "unwalked"]
    usage = [[int(word) for word in line[1:4]] for line in lines if line[0] == "usage"]
    assert len(blocks) == int(summary[3]), "a block was reported twice"
    assert sum(used for used, _, _ in usage) == int(summary[5])
    assert all(returnable <= free for _, free, returnable in usage)
    assert sum(used + free for used, free, _ in usage) <= int(summary[7])

    others = [size for end, size in blocks.items() if end not in live]
    if mode == "changing":
        assert others.count(CHURNED_SIZE) <= churned + 1, (others.count(CHURNED_SIZE), churned)
        assert others.count(CHURNED_SIZE) >= churned or summary[1] == "busy"
        others = [size for size in others if size != CHURNED_SIZE]
    assert len(others) <= MOST_OTHERS, others[:50]
    missing = [(end - size, end) for end, size in live.items()
               if not (blocks.get(end, 0) >= size if allocator == "mimalloc" else blocks.get(end) == size)]
    for first, end in missing:
        assert any(start <= first and end <= start + size for start, size in unwalked), hex(first)
    if mode == "exact":
        assert summary[1] == "done" and not unwalked, unwalked[:10]
        # jemalloc's own figure includes its tcaches.
        assert not total or 0 <= total - int(summary[5]) <= total // 50
    elif mode == "damaged":
        assert summary[1] == "done" and unwalked and len(missing) < len(live) // 10, len(missing)
    elif unwalked:
        assert summary[1] == "busy"


def stop_and_read(pid: int, address: int) -> int:
    """Lets the process run for a moment, stops it, and returns a word of its memory."""
    os.kill(pid, signal.SIGCONT)
    time.sleep(0.005)
    os.kill(pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return int.from_bytes(os.pread(memory.fileno(), 8, address), "little")


def await_sleep(pid: int) -> None:
    """Waits until all threads sleep, after which the heap no longer changes."""
    while any(Path(f"/proc/{pid}/task/{task}/stat").read_text().rpartition(")")[2].split()[0] != "S"
              for task in os.listdir(f"/proc/{pid}/task")):
        time.sleep(0.01)


with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
    try:
        assert program.stdout
        printed = iter(program.stdout.readline, "ready\n")
        said = [line.split() for line in printed if line or sys.exit("it ended")]
        live = {int(line[1], 16) + int(line[2]): int(line[2]) for line in said[:-1]}
        if mode != "changing":
            await_sleep(program.pid)
        for _ in range(12 if mode == "changing" else 1):
            churned = stop_and_read(program.pid, int(said[-1][2], 16)) if mode == "changing" else 0
            check(program.pid, live, int(said[-1][1]), churned)
    finally:
        program.kill()
