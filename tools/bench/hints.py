"""What the compiler's hints gain, and what the hint library costs."""

import json
import subprocess
from pathlib import Path

from building import WORKLOADS, output_of
from cold_stacks import agreement
from measuring import Command, Results, print_costs, print_table
from setting import Setting

CHURN = ["1", "10000000", "1000", "1000"]
JEMALLOC = "libjemalloc.so.2"
# How an ordinary build is profiled for idle memory. It serves for ten periods, however fast the machine is.
IDLE_FLAGS, IDLE_RUN = ["--sample=16K", "--idle=1"], {"SERVE_SECONDS": "10"}


def build(setting: Setting, program: str, variant: str, *flags: str | Path) -> Path:
    result = setting.builder.folder / f"{program}.{variant}"
    output_of("clang++-22", *flags, "-O2", "-flto=thin", "-fuse-ld=lld", WORKLOADS / f"{program}.cc",
              "-o", result)
    return result


def flags_from_counts(setting: Setting, program: str) -> list[str]:
    """Profiles the program once, and takes the thresholds that the report proposes."""
    tool = setting.builds["ours"] / "bin/memprof"
    profiled = build(setting, program, "profiled", *output_of(tool, "flags", "clang++-22").split())
    setting.bench.run(Command([profiled]))
    outlook = json.loads(output_of(tool, "report", "--json", setting.bench.scratch))["outlook"]
    rule = outlook["proposed"] or outlook
    return output_of(
        tool, "flags", "--use", setting.bench.scratch, f"--cold-lifetime={rule['cold_lifetime']}",
        f"--cold-density={rule['cold_density']}", "clang++-22").split()


def flags_from_idleness(setting: Setting, program: str) -> dict[str, list[str]]:
    """Profiles an ordinary build once. Returns the flags by default, and with --trust-samples."""
    tool = setting.builds["ours"] / "bin/memprof"
    ordinary = build(setting, program, "ordinary", "-gmlt", "-fdebug-info-for-profiling", "-Wl,--build-id")
    setting.bench.run(Command([tool, "run", "-q", *IDLE_FLAGS, "--", ordinary], IDLE_RUN))
    return {mode: output_of(tool, "flags", *more, "--use", setting.bench.scratch, "clang++-22").split()
            for mode, more in (("default", ()), ("trusting", ("--trust-samples",)))}


def build_hinted(setting: Setting, program: str, source: str, flags: list[str]) -> dict[str, Path]:
    return {f"{source}{variant}": build(setting, program, f"{source}{variant}", *flags, *more)
            for variant, more in (("hinted", ()), ("infallible", ("-fnew-infallible",)))}


def working_sets(setting: Setting) -> Results:
    results, rows, idle_rows = {}, [], []
    for program in filter(setting.wants, ("records", "json_store", "toml_settings")):
        counted, idle = flags_from_counts(setting, program), flags_from_idleness(setting, program)
        share, hot, unmatched = agreement(counted, idle["default"])
        programs = {"plain": build(setting, program, "plain"), **build_hinted(setting, program, "", counted)}
        by_idleness = [path for mode, flags in idle.items()
                       for path in build_hinted(setting, program, f"{mode}-", flags).values()]
        for allocator, library in (("glibc", None), ("jemalloc", JEMALLOC)):
            commands = {variant: Command([path], preload=library) for variant, path in programs.items()}
            outputs = [setting.bench.run(command)[1].split() for command in commands.values()]
            idle_outputs = [setting.bench.run(Command([path], preload=library))[1].split()
                            for path in by_idleness]
            if len({output[0] for output in outputs + idle_outputs}) > 1:
                raise SystemExit(f"{program} answers otherwise with hints")
            costs = results[f"{program}, {allocator}"] = setting.bench.compare(commands, same_output=False)
            rows.append([f"{program}, {allocator}",
                         " / ".join(f"{int(output[1]) / 1024:.0f}" for output in outputs),
                         " / ".join(f"{cost.seconds * 1000:.0f}" for cost in costs.values()),
                         " / ".join(f"{cost.megabytes:.0f}" for cost in costs.values())])
            ratios = [f"{int(own[1]) / int(other[1]):.2f}"
                      for own, other in zip(idle_outputs, 2 * outputs[1:])]
            idle_rows.append([f"{program}, {allocator}", f"{share:.1%}", str(hot), str(unmatched),
                              " / ".join(ratios[:2]), " / ".join(ratios[2:])])
    print_table("Hints (plain / hinted / hinted with -fnew-infallible)",
                ["workload", "touched MiB", "CPU ms", "peak RSS MiB"], rows)
    print_table("Hints from idle memory (hinted / hinted with -fnew-infallible)",
                ["workload", "cold bytes marked", "hot stacks marked", "unmatched stacks",
                 "touched, idle / counted", "with --trust-samples"], idle_rows)
    return results


def cost_of_library(setting: Setting) -> Results:
    """`churn`, with each malloc and free turned into an operator."""
    library = setting.builds["ours"] / "lib/memprof/libmemprof-hints.a"
    programs = {"plain": ["-DTHROUGH_NEW=0"],
                "hinted": ["-DTHROUGH_NEW=128", f"-Wl,--whole-archive,{library},--no-whole-archive"]}
    for variant, flags in programs.items():
        subprocess.run(["clang-22", "-O2", "-pthread", WORKLOADS / "churn.c", *flags, "-lstdc++", "-o",
                        setting.builder.folder / f"churn.new-{variant}"], check=True)
    results = {f"churn, {allocator}": setting.bench.compare({
        variant: Command([setting.builder.folder / f"churn.new-{variant}", *CHURN], preload=preload)
        for variant in programs}) for allocator, preload in (("glibc", None), ("jemalloc", JEMALLOC))}
    print_costs("Blocks that are not cold", results, {"hinted / plain": {
        name: costs["hinted"].seconds / costs["plain"].seconds for name, costs in results.items()}})
    return results


def hints(setting: Setting) -> Results:
    return working_sets(setting) | (cost_of_library(setting) if setting.wants("churn") else {})
