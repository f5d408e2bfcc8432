"""Programs that are running while they are measured: servers under load, and attaching."""

import getpass
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Callable, Sequence

from building import WORKLOADS, output_of
from cgroups import MemoryGroup
from measuring import Cost, Results, print_costs, print_table, ratios
from setting import Setting

REQUESTS = 400_000
KEYS = 1_500_000
QUERIES = 60_000

# For each variant, the command that is put before the program's. `memprof attach` is instead started
# separately, with the program's process id.
Variants = dict[str, list[str | Path]]


class Running:
    """A program that prints a line when it is ready. `memprof attach` is started only after that line."""

    def __init__(self, setting: Setting, before: list[str | Path], words: Sequence[str | Path]) -> None:
        self.folder = setting.bench.scratch
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.group = MemoryGroup()
        self.processes = [subprocess.Popen(
            [*([] if "attach" in before else before), *words], cwd=self.folder, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            preexec_fn=self.group.enter)]
        assert self.processes[0].stdout
        self.processes[0].stdout.readline()
        if "attach" in before:
            self.processes.append(subprocess.Popen([*before, str(self.processes[0].pid)], text=True,
                                                   cwd=self.folder, stderr=subprocess.PIPE,
                                                   preexec_fn=self.group.enter))
            assert self.processes[1].stderr and "attached" in self.processes[1].stderr.readline()

    def finish(self) -> Cost:
        """Waits for the program to end. The returned CPU time includes memprof's own."""
        assert self.processes[0].stdin
        self.processes[0].stdin.close()
        ends = [os.wait4(process.pid, 0) for process in self.processes]
        if any(status for _, status, _ in ends):
            raise SystemExit(f"{self.processes[0].args!r} failed")
        return Cost(sum(usage.ru_utime + usage.ru_stime for _, _, usage in ends),
                    ends[0][2].ru_maxrss / 1024, self.group.close())


def await_socket(server: Running) -> str:
    socket = os.path.relpath(server.folder / "socket")
    while not os.path.exists(socket):
        time.sleep(0.01)
    return socket


def start_redis(setting: Setting, before: list[str | Path]) -> Running:
    return Running(setting, before, ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
                                     "--enable-debug-command", "yes"])


def fill_redis(setting: Setting, before: list[str | Path]) -> Cost:
    server = start_redis(setting, before)
    socket = await_socket(server)
    output_of("redis-cli", "-s", socket, "debug", "populate", str(KEYS))
    output_of("redis-cli", "-s", socket, "shutdown")
    return server.finish()


def load_mariadb(setting: Setting, before: list[str | Path]) -> Cost:
    """Eight connections, each with a thread of its own, read and write one table."""
    data = setting.builder.folder / "mariadb"
    common = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}",
              "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
    if not data.exists():
        output_of("mariadb-install-db", *common, "--skip-test-db")
    socket = setting.bench.scratch / "socket"
    server = Running(setting, before, ["sh", "-c", 'echo; exec "$@"', "sh", "/usr/sbin/mariadbd", *common,
                                       "--skip-networking", "--skip-grant-tables", f"--socket={socket}"])
    client = ["--no-defaults", f"--socket={await_socket(server)}"]
    output_of("mariadb-slap", *client, "--concurrency=8", "--auto-generate-sql", "--number-char-cols=3",
              "--auto-generate-sql-add-autoincrement", "--auto-generate-sql-load-type=mixed",
              f"--number-of-queries={QUERIES}")
    output_of("mariadb-admin", *client, "shutdown")
    return server.finish()


def load_redis(setting: Setting, before: list[str | Path]) -> tuple[float, Cost]:
    server = start_redis(setting, before)
    socket = await_socket(server)
    table = output_of("redis-benchmark", "-s", socket, "--csv", "-P", "16", "-r", "100000", "-n",
                      str(REQUESTS), "-t", "set,get,hset,zadd")
    output_of("redis-cli", "-s", socket, "shutdown")
    rates = [float(rate) for rate in re.findall(r'^"\w+","([\d.]+)"', table, re.M)]
    return len(rates) / sum(1 / rate for rate in rates), server.finish()


def measure_redis(setting: Setting, variants: Variants) -> tuple[dict[str, Cost], dict[str, float]]:
    """For each variant, the server's lowest cost and its highest rate in requests per second."""
    least: dict[str, Cost] = {}
    rates = dict.fromkeys(variants, 0.0)
    for variant in list(variants) * setting.bench.rounds:
        rate, cost = load_redis(setting, variants[variant])
        rates[variant] = max(rates[variant], rate)
        least[variant] = cost.least_of(least.get(variant))
    return least, rates


def servers(setting: Setting) -> Results:
    """Servers under `memprof run` with its report: with the default options, and with --idle."""
    variants: Variants = {"plain": [], **{build: [setting.tool(build), "run"] for build in setting.builds},
                          "idle": [setting.tool(), "run", "--sample=512K", "--idle=1"]}
    loads: dict[str, Callable[[Setting, list[str | Path]], Cost]] = {
        "redis": lambda setting, before: load_redis(setting, before)[1],
        "redis-full": fill_redis,
        "mariadb": load_mariadb}
    results: Results = {name: {} for name in loads if setting.wants(name)}
    for name, least in results.items():
        for variant in list(variants) * setting.bench.rounds:
            least[variant] = loads[name](setting, variants[variant]).least_of(least.get(variant))
    if results:
        print_costs("Servers under memprof run", results, {
            "time / plain": ratios(results, "ours", "plain"),
            "memory / plain": ratios(results, "ours", "plain", "group_megabytes"),
            "idle / plain": ratios(results, "idle", "plain"),
            "idle RSS / plain": ratios(results, "idle", "plain", "megabytes"),
            "idle memory / plain": ratios(results, "idle", "plain", "group_megabytes")},
            in_group=True, with_means=False)
    return results


def service(setting: Setting) -> Results:
    variants: Variants = {
        "plain": [],
        "sampled, snapshots": [setting.tool(), "run", "--sample=512K", "--every=1", "-q"],
        "preloaded": [setting.tool(), "run", "-q"],
        "attached": [setting.tool(), "attach", "-q"]}
    waiting: dict[str, list[str | Path]] = {
        "php": ["env", "USE_ZEND_ALLOC=0", "php", "-r",
                f'echo "\\n"; fgets(STDIN); require "{WORKLOADS}/trees.php";'],
        "python3": ["env", "PYTHONMALLOC=malloc", "/usr/bin/python3", "-uc",
                    f"import sys; print(); sys.stdin.read(); exec(open('{WORKLOADS}/trees.py').read())"],
        "lua": ["lua5.4", "-e", "print() io.flush() io.read()", WORKLOADS / "trees.lua"]}
    results: Results = {name: {} for name in waiting if setting.wants(name)}
    for name, least in results.items():
        for variant in list(variants) * setting.bench.rounds:
            least[variant] = Running(setting, variants[variant], waiting[name]).finish().least_of(
                least.get(variant))
    if setting.wants("redis"):
        results["redis"], rates = measure_redis(setting, variants)
    print_costs("Services", results, {"attached / preloaded": {
        name: costs["attached"].seconds / costs["preloaded"].seconds for name, costs in results.items()}})
    if "redis" in results:
        print_table("Redis, at its best", ["", "requests a second", "of plain"],
                    [[variant, f"{rate:,.0f}", f"{rate / rates['plain']:.1%}"]
                     for variant, rate in rates.items()])
    return results
