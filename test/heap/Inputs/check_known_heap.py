"""check_known_heap.py WALK_HEAP ALLOCATOR MODE COMMAND...

Starts known_heap.c and compares a walk with what it says of itself. MODE is `exact`, `damaged`,
`changing` or `truncated`, which walks most of a core. In every mode, each of its blocks must be
reported or lie in unwalked memory, and no freed block may be reported.
"""

import array
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

walk_heap, allocator, mode, *command = sys.argv[1:]
# Blocks that the program does not know of: a TLS vector for each thread, and those of start-up.
MOST_OTHERS = {"glibc": 3, "tcmalloc": 12}[allocator] + (7 if "static" in " ".join(command) else 0)
# The changing thread has a TLS vector too, and may be handing over a block or two.
MOST_OTHERS += 4 if mode == "changing" else 0


def await_state(pid: int, state: str) -> None:
    """Waits until all threads are asleep (S) or stopped (T)."""
    while any(path.read_text().split()[2] != state for path in Path(f"/proc/{pid}/task").glob("*/stat")):
        time.sleep(0.001)


def read_burst(pid: int, address: int, size: int) -> set[int]:
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return set(array.array("Q", os.pread(memory.fileno(), size, address))) - {0}


def walk(pid: int) -> tuple[list[str], list[list[str]]]:
    """Returns the allocator's summary, and the lines before it."""
    source = str(pid)
    if mode == "truncated":
        subprocess.run(["gcore", source], check=True, stdout=subprocess.DEVNULL)
        source = f"core.{pid}"
        os.truncate(source, os.path.getsize(source) * 9 // 10)
    output = subprocess.run([walk_heap, "-b", "-s", source], check=True, text=True, stdout=subprocess.PIPE)
    Path(f"core.{pid}").unlink(missing_ok=True)
    lines: list[list[str]] = []
    for line in map(str.split, output.stdout.splitlines()):
        if line[0] == allocator:
            return line, lines
        if line[0] in ("block", "usage", "unwalked"):
            lines.append(line)
        else:
            assert line[3] == "0", f"another allocator has blocks: {line}"
            lines.clear()
    raise AssertionError(f"{allocator} was not found")


def check(pid: int, live: dict[int, int], burst: set[int], total: int) -> None:
    summary, lines = walk(pid)
    print(*summary, "of", total)
    blocks = {int(line[1], 16): int(line[2]) for line in lines if line[0] == "block"}
    unwalked = [(int(line[1], 16), int(line[2])) for line in lines if line[0] == "unwalked"]
    assert len(blocks) == int(summary[3]), "a block was reported twice"
    assert sum(int(line[1]) for line in lines if line[0] == "usage") == int(summary[5])
    others = [size for address, size in blocks.items() if address not in live and address not in burst]
    assert len(others) <= MOST_OTHERS, others[:50]
    # tcmalloc gives a sampled block whole pages, but does not call all of them usable.
    is_sampled = any("SAMPLE" in word for word in command)
    missing = [address for address, size in live.items()
               if blocks.get(address) != size and not (is_sampled and blocks.get(address, 0) > size)]
    if not any(start == 1 << 62 for start, _ in unwalked):
        for address in missing:
            assert any(0 <= address - start < size for start, size in unwalked), (hex(address), live[address])
    if mode == "exact":
        assert summary[1] == "done" and not unwalked and not missing, unwalked[:10]
        # glibc's own figure includes its tcaches.
        assert 0 <= total - int(summary[5]) <= (total // 200 if allocator == "glibc" else 0)
    elif mode == "damaged":
        assert summary[1] == "done" and len(missing) < len(live) // 10, len(missing)
    elif mode == "truncated":
        assert unwalked and len(missing) < len(live) // 2, len(missing)
    elif missing or burst - blocks.keys():
        assert summary[1] == "busy"


with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
    try:
        assert program.stdout
        said = [line.split() for line in iter(program.stdout.readline, "ready\n")
                if line or sys.exit("it ended")]
        *planted, burst_line, total_line = [[int(word, 0) for word in line[1:]] for line in said]
        for _ in range(int(os.environ.get("STOPS", 6)) if mode == "changing" else 1):
            if mode == "changing":
                program.send_signal(signal.SIGCONT)
                time.sleep(0.003)
                program.send_signal(signal.SIGSTOP)
            await_state(program.pid, "T" if mode == "changing" else "S")
            check(program.pid, {address: size for address, size in planted},
                  read_burst(program.pid, *burst_line), total_line[0])
    finally:
        program.kill()
