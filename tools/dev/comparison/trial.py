"""One run of one suite, with one allocator, in one mode: plain, run, idle or attach.

As a program it reads a Trial and prints an Outcome, both in JSON. It must have namespaces of its own
for processes and mounts, so that every process that it sees is its own.
"""

import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .suites import ALLOCATORS, PRELUDE, SUITES, read_results

WAYS = ["plain", "run", "idle", "attach"]
# Dense samples and short periods, so that a suite meets many watched blocks.
IDLE_FLAGS = ["--sample", "16K", "--idle", "0.05"]
IDLE_ATTACHES = 0.25  # The share of attaches that have those flags.
USER = 65534  # nobody
SECONDS_LIMIT = {"quick": 180, "normal": 300, "long": 1800}
MEMORY_LIMIT_KIB = 2 << 20
FILES_LIMIT = "2G"
# An attach that is waiting for its process does not hold up the others.
ATTACHES_AT_A_TIME, ATTACHES_WITH_WAITING, WAITING_SECONDS = 2, 6, 0.7
LOG_LIMIT = 1 << 20


@dataclass
class Trial:
    tool: str
    allocator: str
    suite: str
    size: str
    way: str


@dataclass
class Outcome:
    results: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # Each fails the comparison.
    seconds: float = 0
    profiles: int = 0
    attaches: int = 0
    missed: int = 0  # The process ended before the tool had attached.
    refusals: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # Errors from memprof after it had attached.
    logs: dict[str, str] = field(default_factory=dict)


@dataclass
class Process:
    id: int
    parent: int
    name: str
    user: int
    is_running: bool
    resident_kib: int


def list_processes() -> list[Process]:
    found = []
    for id in filter(str.isdigit, os.listdir("/proc")):
        try:
            text = Path("/proc", id, "status").read_text(errors="replace")
        except OSError:
            continue
        status = dict(re.findall(r"^(\w+):\s+(\S+)", text, re.M))
        if "RssAnon" in status:  # A process that has ended has no such line.
            found.append(Process(int(id), int(status["PPid"]), status["Name"], int(status["Uid"]),
                                 status["State"] == "R", int(status["RssAnon"]) + int(status["RssShmem"])))
    return found


class Attacher:
    """Keeps attaching to the suite's processes, each time for a moment."""

    def __init__(self, tool: Path, profiles: Path, outcome: Outcome) -> None:
        self.command = [str(tool), "attach", "--quiet", "--output", str(profiles)]
        self.outcome = outcome
        self.active: dict[int, tuple[str, float, subprocess.Popen[str]]] = {}
        outcome.logs["attach.log"] = ""

    def start_more(self, processes: list[Process]) -> None:
        # The shell is ours, and attaching to it would prove little.
        idle = [each for each in processes
                if each.user == USER and each.name != "bash" and each.id not in self.active]
        recent = sum(time.monotonic() - began < WAITING_SECONDS for _, began, _ in self.active.values())
        if not idle or recent >= ATTACHES_AT_A_TIME or len(self.active) >= ATTACHES_WITH_WAITING:
            return
        parents = {each.parent for each in processes}
        target, = random.choices(idle, [4 if each.is_running or each.id in parents else 1 for each in idle])
        flags = IDLE_FLAGS if random.random() < IDLE_ATTACHES else []
        command = [*self.command, *flags, "--for", random.choice(["0.01", "0.05", "0.2"]), str(target.id)]
        self.active[target.id] = target.name, time.monotonic(), subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")

    def collect(self) -> None:
        for id, (name, _, tool) in list(self.active.items()):
            if tool.poll() is None:
                continue
            del self.active[id]
            said = tool.communicate()[0].strip()
            self.outcome.logs["attach.log"] += f"{name}, pid {id}, status {tool.returncode}\n{said}\n"
            reason = re.sub(r"\b(pid|thread) \d+", r"\1 N", said.rpartition("\n")[2])
            if tool.returncode < 0:
                self.outcome.faults.append(f"memprof died of signal {-tool.returncode} on {name}")
            elif "attached to pid" in said:
                self.outcome.attaches += 1
                if tool.returncode:
                    self.outcome.complaints.append(re.sub(r"\d+", "N", said.partition("\n")[2][:200]))
            elif all(each.id != id for each in list_processes()):
                self.outcome.missed += 1
            else:
                self.outcome.refusals.append(reason)


def copy_tool(tool: Path, prefix: Path) -> Path:
    """Copies memprof, since the unprivileged user may be unable to read the build folder."""
    shutil.copytree(tool.parents[1] / "lib/memprof", prefix / "lib/memprof")
    (prefix / "bin").mkdir()
    shutil.copy(tool, prefix / "bin/memprof")
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    return prefix / "bin/memprof"


def start(command: list[str], variables: dict[str, str], folder: Path, log: str) -> subprocess.Popen[bytes]:
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder), "LC_ALL": "C.UTF-8"}
    with open(folder / log, "ab") as output:
        return subprocess.Popen(command, cwd=folder, env=environment | variables, user=USER, group=USER,
                                extra_groups=[], start_new_session=True, stdin=subprocess.DEVNULL,
                                stdout=output, stderr=output)


def supervise(suite: subprocess.Popen[bytes], attacher: Attacher | None, seconds: int) -> str | None:
    """Waits for the suite and memprof to end. If they exceed a limit first, returns which one."""
    deadline = time.monotonic() + seconds
    while suite.poll() is None or (attacher and attacher.active):
        processes = list_processes()
        if time.monotonic() > deadline:
            return f"still running after {seconds} s: {' '.join(each.name for each in processes[2:])}"
        if sum(each.resident_kib for each in processes) > MEMORY_LIMIT_KIB:
            return f"took more than {MEMORY_LIMIT_KIB >> 10} MiB of memory"
        if attacher:
            attacher.collect()
            if suite.poll() is None:
                attacher.start_more(processes)
        time.sleep(0.02 if attacher else 0.1)
    return None


def perform(trial: Trial, place: Path) -> Outcome:
    suite, outcome = SUITES[trial.suite], Outcome()
    tool, work, profiles = copy_tool(Path(trial.tool), place / "tool"), place / "work", place / "profiles"
    for folder in work, profiles:
        folder.mkdir()
        os.chown(folder, USER, USER)
    if start(["bash", "-ec", suite.setup], {}, work, "setup.log").wait(SECONDS_LIMIT[trial.size]):
        return Outcome(faults=[f"its setup failed: {(work / 'setup.log').read_text()}"])

    variables, script = dict(suite.settings[trial.size]), PRELUDE + suite.script
    if pattern := ALLOCATORS[trial.allocator]:
        libraries = sorted(Path("/usr/lib").glob(f"*-linux-gnu/{pattern}"))
        if not libraries:
            return Outcome(faults=[f"{pattern} is not installed"])
        variables["LD_PRELOAD"] = str(libraries[-1])
        # The loader skips a preloaded library that it cannot load, so check that it did not.
        script = f"grep -q lib{trial.allocator} /proc/self/maps || exit\n{script}"
    run = [str(tool), "run", "--quiet", "--output", str(profiles)]
    prefix = {"run": [*run, "--"], "idle": [*run, *IDLE_FLAGS, "--"]}.get(trial.way, [])
    attacher = Attacher(tool, profiles, outcome) if trial.way == "attach" else None

    began = time.monotonic()
    process = start([*prefix, "bash", "-c", script], variables, work, "output.log")
    if fault := supervise(process, attacher, SECONDS_LIMIT[trial.size]):
        outcome.faults.append(fault)
    outcome.seconds = time.monotonic() - began
    logs = {path.name: path.read_text(errors="replace") for path in work.glob("*.log")}
    outcome.results = read_results(logs["output.log"], work)
    outcome.results["the whole script"] = f"status {process.returncode}" if process.returncode != 0 else "ok"
    if trial.way == "idle":
        outcome.refusals += re.findall(r"--idle cannot work for pid \d+: (.*)", logs["output.log"])
    outcome.logs |= {name: text[-LOG_LIMIT:] for name, text in logs.items()}
    outcome.profiles = sum(path.stat().st_size > 0 for path in profiles.glob("memprof.profraw.*"))
    return outcome


def main() -> None:
    if os.getppid() != 1 or os.getpid() != 2:
        sys.exit("a trial needs a process namespace of its own; run tools/dev/compare-suites")
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    place = tempfile.mkdtemp(prefix="memprof-", dir="/tmp")
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={FILES_LIMIT},mode=755", "trial", place],
                       check=True)
        json.dump(asdict(perform(Trial(**json.load(sys.stdin)), Path(place))), sys.stdout)
    finally:
        subprocess.run(["umount", "--lazy", place], check=False)
        os.rmdir(place)


if __name__ == "__main__":
    main()
