"""Compares the stacks that are cold in two of the indexed profiles that `memprof flags --use` makes."""

import re
from dataclasses import dataclass
from pathlib import Path

from building import output_of

# A call as clang knows it: its function, line offset and column. A stack has the innermost first.
Stack = tuple[tuple[str, str, str], ...]


@dataclass
class Verdict:
    size: int = 0  # The bytes allocated.
    is_cold: bool = True
    is_hot: bool = False  # Accessed too often to be cold, however long it lived.


def verdicts(flags: list[str]) -> dict[Stack, Verdict]:
    """Applies the compiler's rule to each stack. `flags` is the output of `memprof flags --use`."""
    settings = dict(re.findall(r"-([\w-]+)=(\S+)", Path(flags[1]).read_text()))
    least_lifetime = 1000 * float(settings["memprof-ave-lifetime-cold-threshold"])
    most_density = 100 * float(settings["memprof-lifetime-access-density-cold-threshold"])
    shown = output_of("llvm-profdata-22", "show", "--memory", settings["fmemory-profile-use"])
    found: dict[Stack, Verdict] = {}
    for record in shown.split("\n  - GUID:")[1:]:
        for site in record.split("\n    CallSites:")[0].split("- Callstack:")[1:]:
            stack = tuple(re.findall(r"Function: (\w+), LineOffset: (\d+), Column: (\d+)", site))
            if int(stack[0][0], 16) != int(record.split()[0], 16):
                continue  # Each function that the call was inlined into repeats the stack.
            figures = {name: int(value) for name, value in re.findall(r"(\w+): +(\d+)$", site, re.MULTILINE)}
            verdict = found.setdefault(stack, Verdict())
            verdict.size += figures["TotalSize"]
            verdict.is_hot |= figures["TotalLifetimeAccessDensity"] >= most_density * figures["AllocCount"]
            verdict.is_cold &= not verdict.is_hot
            verdict.is_cold &= figures["TotalLifetime"] >= least_lifetime * figures["AllocCount"]
    return found


def agreement(counted_flags: list[str], idle_flags: list[str]) -> tuple[float, int, int]:
    """Judges the cold stacks of a profile of idle memory by a profile with access counts.

    Returns the share of the latter's cold bytes that the former marks too, and how many of the former's
    cold stacks are hot in the latter, and how many are missing from it.
    """
    counted = verdicts(counted_flags)
    marked = {stack for stack, verdict in verdicts(idle_flags).items() if verdict.is_cold}
    cold = {stack: verdict.size for stack, verdict in counted.items() if verdict.is_cold}
    return (sum(cold.get(stack, 0) for stack in marked) / sum(cold.values()),
            sum(counted[stack].is_hot for stack in marked & counted.keys()), len(marked - counted.keys()))
