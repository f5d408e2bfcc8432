"""Counts the memory of a command and all its helpers as a container would: in a control group."""

import os
import time
from pathlib import Path


class MemoryGroup:
    """A new control group without a limit. It needs root, and otherwise counts nothing."""

    def __init__(self) -> None:
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        # In version 2 a group with processes has no children that count memory, so the new one is a sibling.
        parent = (Path("/sys/fs/cgroup/memory" + own["memory"]) if "memory" in own
                  else Path("/sys/fs/cgroup" + os.path.dirname(own[""])))
        self.peak_file = "memory.max_usage_in_bytes" if "memory" in own else "memory.peak"
        self.folder = parent / f"memprof-bench-{os.getpid()}" if os.geteuid() == 0 else None
        if self.folder:
            self.folder.mkdir()

    def enter(self) -> None:
        """Moves the calling process into the group."""
        if self.folder:
            (self.folder / "cgroup.procs").write_text("0")

    def close(self) -> float | None:
        """Removes the group, and returns its peak in MiB. That includes the page cache that it filled."""
        if not self.folder:
            return None
        peak = int((self.folder / self.peak_file).read_text()) / 2**20
        while (self.folder / "cgroup.procs").read_text():
            time.sleep(0.01)
        self.folder.rmdir()
        return peak
