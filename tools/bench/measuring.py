"""Runs commands side by side, interleaved, and keeps the least cost of each."""

import math
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Sequence

from cgroups import MemoryGroup

# A peer with a time limit is not run again once it has used this many seconds.
SECONDS_PER_PEER = 12


@dataclass
class Command:
    words: Sequence[str | Path]
    variables: dict[str, str] = field(default_factory=dict)
    preload: str | Path | None = None
    repeats: int = 1  # Runs to average in one measurement, for very short programs.
    cap: int = 0  # A time limit in seconds, for other profilers. A run that exceeds it has no figure.


@dataclass
class Cost:
    seconds: float
    megabytes: float  # The peak RSS of the largest process.
    group_megabytes: float | None = None  # The peak of a control group with all the processes.

    def least_of(self, other: "Cost | None") -> "Cost":
        other = other or self
        groups = [size for size in (self.group_megabytes, other.group_megabytes) if size]
        return Cost(min(self.seconds, other.seconds), min(self.megabytes, other.megabytes),
                    min(groups, default=None))


# Costs by workload, and then by variant.
Results = dict[str, dict[str, Cost]]


class Bench:
    def __init__(self, measure: Path, scratch: Path, rounds: int) -> None:
        self.measure = measure
        self.scratch = scratch
        self.rounds = rounds

    def run(self, command: Command) -> tuple[Cost | None, str]:
        """Runs in an empty folder, and returns the cost and the output."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        variables = {**os.environ, **command.variables}
        if command.preload:
            variables["MEASURE_PRELOAD"] = str(command.preload)
        if command.cap:
            variables["MEASURE_CAP"] = str(command.cap)
        group = MemoryGroup()
        done = subprocess.run([self.measure, "cost", str(command.repeats), *command.words],
                              cwd=self.scratch, env=variables, capture_output=True, text=True,
                              preexec_fn=group.enter)
        group_megabytes = group.close()
        if done.returncode and command.cap:
            return None, ""
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command.words))} failed:\n{done.stderr}")
        seconds, kilobytes = (self.scratch / "cost").read_text().split()
        return Cost(float(seconds), int(kilobytes) / 1024, group_megabytes), done.stdout

    def peak_unreclaimable(self, command: Command) -> int:
        """Runs once, and returns the most bytes that the first process had and the kernel could not reclaim.

        That is its anonymous memory, shared memory and page tables, polled every millisecond.
        """
        peak = 0
        with subprocess.Popen(command.words, cwd=self.scratch, env={**os.environ, **command.variables},
                              stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                kilobytes = re.findall(r"^(?:RssAnon|RssShmem|VmPTE):\s*(\d+)", status, re.MULTILINE)
                peak = max(peak, sum(map(int, kilobytes)))
                time.sleep(0.001)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, command.words))} failed")
        return peak * 1024

    def compare(self, variants: dict[str, Command], same_output: bool = True, floor: str | None = None,
                most_rounds: int | None = None) -> dict[str, Cost]:
        """While ours reads faster than `floor`, which only noise can explain, up to twice as many
        rounds are run."""
        least: dict[str, Cost] = {}
        expected = None
        for round_number in range(min(2 * self.rounds, most_rounds or 2 * self.rounds)):
            if round_number >= self.rounds and not (floor and least["ours"].seconds < least[floor].seconds):
                break
            for name, command in variants.items():
                if round_number and command.cap and (
                        name not in least or least[name].seconds * round_number > SECONDS_PER_PEER):
                    continue
                cost, output = self.run(command)
                if not cost:
                    continue
                expected = output if expected is None else expected
                if same_output and expected not in output:
                    raise SystemExit(f"{name} printed {output!r} instead of {expected!r}")
                least[name] = cost.least_of(least.get(name))
        return least


def added_cost(costs: dict[str, Cost], ours: str, peer: str, base: str) -> float:
    """What `ours` adds to `base`, as a fraction of what `peer` adds.

    A runtime with its own allocator can be faster than `base`. The result is then `ours` / `peer`.
    """
    mine, theirs, floor = (costs[name].seconds for name in (ours, peer, base))
    return (mine - floor) / (theirs - floor) if floor < min(mine, theirs) else mine / theirs


def ratios(results: Results, over: str, under: str, figure: str = "seconds") -> dict[str, float]:
    return {name: getattr(costs[over], figure) / getattr(costs[under], figure)
            for name, costs in results.items() if getattr(costs.get(over), figure, None)}


def geometric_mean(values: Iterable[float]) -> float:
    """A value below 0.05 counts as 0.05, so that one workload cannot dominate the mean."""
    logarithms = [math.log(max(value, 0.05)) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")


def print_costs(title: str, results: Results, extra: dict[str, dict[str, float]], in_group: bool = False,
                with_means: bool = True) -> None:
    """Prints each variant's cost, and `extra` columns of ratios with their geometric means."""
    variants = list(dict.fromkeys(name for costs in results.values() for name in costs))

    def cell(cost: Cost | None) -> str:
        if not cost:
            return "-"
        size = cost.group_megabytes if in_group else cost.megabytes
        return f"{cost.seconds * 1000:.{1 if cost.seconds < 0.05 else 0}f} / {f'{size:.0f}' if size else '-'}"

    rows = [[name, *(cell(costs.get(variant)) for variant in variants),
             *(f"{column[name]:.2f}" if name in column else "" for column in extra.values())]
            for name, costs in results.items()]
    if extra and with_means:
        rows.append(["geometric mean", *[""] * len(variants),
                     *(f"{geometric_mean(column.values()):.2f}" if column else ""
                       for column in extra.values())])
    memory = "the control group's peak" if in_group else "peak RSS"
    print_table(f"{title} (CPU ms / {memory} MiB)", ["workload", *variants, *extra], rows)
