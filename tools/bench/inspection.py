"""The suite for `memprof inspect` on a heap that was not recorded, with types and without."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from measuring import Cost, Results, print_table
from setting import Setting

MIB = 1 << 20


def anonymous_mebibytes(process_id: int) -> float:
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def inspect_once(setting: Setting, subject: str) -> dict[str, float]:
    """Anonymous memory is polled. The rest of the peak RSS is pages of temporary files."""
    scratch = setting.bench.scratch
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    began, anonymous = time.monotonic(), 0.0
    with open(scratch / "report", "w") as report:
        run = subprocess.Popen(
            [setting.bench.measure, "cost", "1", setting.tool(), "inspect", "--json",
             "--group", "type", subject],
            cwd=scratch, stdout=report)
    while run.poll() is None:
        try:
            for child in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
                anonymous = max(anonymous, anonymous_mebibytes(int(child)))
        except OSError:  # It has just ended.
            pass
        time.sleep(0.01)
    if run.returncode:
        raise SystemExit(f"memprof inspect {subject} failed")
    elapsed = time.monotonic() - began
    seconds, kilobytes = (scratch / "cost").read_text().split()
    found = json.loads((scratch / "report").read_text())
    if found["totals"]["lost"] != 0 or not found["rankings"]["retained"]:
        raise SystemExit(f"memprof inspect {subject} gave a wrong result: {found['totals']}")
    return {"heap MiB": found["totals"]["leaked"] / MIB, "seconds": elapsed, "CPU seconds": float(seconds),
            "stopped seconds": (found["run"]["inspection"]["stopped_ms"] or 0) / 1000,
            "peak RSS MiB": int(kilobytes) / 1024, "anonymous MiB": anonymous,
            "typed %": 100 * sum(site["leaked"] for site in found["rankings"]["leaked"]
                                 if site["type"]) / found["totals"]["leaked"]}


def least_cost(setting: Setting, program: Path, count: int) -> dict[str, float]:
    with subprocess.Popen([program, str(count)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        assert service.stdout and service.stdout.readline()
        rounds = [inspect_once(setting, str(service.pid)) for _ in range(setting.bench.rounds)]
    return {figure: min(each[figure] for each in rounds) for figure in rounds[0]}


def inspect(setting: Setting) -> Results:
    least: dict[str, dict[str, float]] = {}
    for name, count in (("1M", 1_000_000), ("10M", 10_000_000)):
        if not setting.wants(name):
            continue
        typed = setting.builder.as_shipped("idle_heap")
        untyped = typed.with_name(typed.name + "-without-dwarf")
        subprocess.run(["objcopy", "--strip-debug", typed, untyped], check=True)
        least[name] = least_cost(setting, typed, count)
        least[f"{name}, no types"] = least_cost(setting, untyped, count)
        if least[name]["typed %"] < 99:
            raise SystemExit(f"memprof inspect has typed too little: {least[name]}")
    if least:
        print_table("Inspecting a running process", ["blocks", *next(iter(least.values()))],
                    [[name, *(format(value, ".0f" if "MiB" in figure else ".2f")
                              for figure, value in row.items())]
                     for name, row in least.items()])
    return {name: {"ours": Cost(row["CPU seconds"], row["peak RSS MiB"])} for name, row in least.items()}
