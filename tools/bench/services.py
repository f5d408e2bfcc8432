"""Programs that are running while they are measured: Redis under load, and attaching."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Sequence

from building import WORKLOADS, output_of
from measuring import Cost, Results, print_costs, print_table
from suites import Setting

REQUESTS = 1_000_000

# The tool's command and its flags.
VARIANTS: dict[str, list[str]] = {
    "plain": [],
    "sampled, snapshots": ["run", "--sample=512K", "--every=1"],
    "preloaded": ["run"],
    "attached": ["attach"]}


class Running:
    """A program that prints a line when it is ready, and is profiled from then on at the latest."""

    def __init__(self, setting: Setting, variant: str, words: Sequence[str | Path]) -> None:
        self.folder = setting.bench.scratch
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        tool: list[str | Path] = [setting.builds["ours"] / "bin/memprof", *VARIANTS[variant], "-q"]
        self.processes = [subprocess.Popen(
            [*(tool if "run" in tool else []), *words], cwd=self.folder, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)]
        assert self.processes[0].stdout
        self.processes[0].stdout.readline()
        if "attach" in tool:
            self.processes.append(subprocess.Popen([*tool, str(self.processes[0].pid)], text=True,
                                                   cwd=self.folder, stderr=subprocess.PIPE))
            assert self.processes[1].stderr and "attached" in self.processes[1].stderr.readline()

    def finish(self) -> Cost:
        """The tool's time is included."""
        assert self.processes[0].stdin
        self.processes[0].stdin.close()
        ends = [os.wait4(process.pid, 0) for process in self.processes]
        if any(status for _, status, _ in ends):
            raise SystemExit(f"{self.processes[0].args!r} failed")
        return Cost(sum(usage.ru_utime + usage.ru_stime for _, _, usage in ends),
                    ends[0][2].ru_maxrss / 1024)


def load_redis(setting: Setting, variant: str) -> tuple[float, Cost]:
    server = Running(setting, variant,
                     ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""])
    socket = os.path.relpath(server.folder / "socket")
    while not os.path.exists(socket):
        time.sleep(0.01)
    table = output_of("redis-benchmark", "-s", socket, "--csv", "-P", "16", "-r", "100000", "-n",
                      str(REQUESTS), "-t", "set,get,hset,zadd")
    output_of("redis-cli", "-s", socket, "shutdown")
    rates = [float(rate) for rate in re.findall(r'^"\w+","([\d.]+)"', table, re.M)]
    return len(rates) / sum(1 / rate for rate in rates), server.finish()


def service(setting: Setting) -> Results:
    waiting: dict[str, list[str | Path]] = {
        "php": ["env", "USE_ZEND_ALLOC=0", "php", "-r",
                f'echo "\\n"; fgets(STDIN); require "{WORKLOADS}/trees.php";'],
        "python3": ["env", "PYTHONMALLOC=malloc", "/usr/bin/python3", "-uc",
                    f"import sys; print(); sys.stdin.read(); exec(open('{WORKLOADS}/trees.py').read())"],
        "lua": ["lua5.4", "-e", "print() io.flush() io.read()", WORKLOADS / "trees.lua"]}
    results: Results = {name: {} for name in ("redis", *waiting) if setting.wants(name)}
    rates = dict.fromkeys(VARIANTS, 0.0)
    for name, least in results.items():
        for variant in list(VARIANTS) * setting.bench.rounds:
            if name == "redis":
                rate, cost = load_redis(setting, variant)
                rates[variant] = max(rates[variant], rate)
            else:
                cost = Running(setting, variant, waiting[name]).finish()
            least[variant] = min(least.get(variant, cost), cost, key=lambda each: each.seconds)
    print_costs("Services", results, {"attached / preloaded": {
        name: costs["attached"].seconds / costs["preloaded"].seconds for name, costs in results.items()}})
    if "redis" in results:
        print_table("Redis, at its best", ["", "requests a second", "of plain"],
                    [[variant, f"{rate:,.0f}", f"{rate / rates['plain']:.1%}"]
                     for variant, rate in rates.items()])
    return results
