"""What the compiler's hints gain, and what the hint library costs."""

import json
import subprocess
from pathlib import Path

from building import WORKLOADS, output_of
from measuring import Command, Results, print_costs, print_table
from setting import Setting

CHURN = ["1", "10000000", "1000", "1000"]
JEMALLOC = "libjemalloc.so.2"


def build(setting: Setting, program: str, variant: str, *flags: str | Path) -> Path:
    result = setting.builder.folder / f"{program}.{variant}"
    output_of("clang++-22", *flags, "-O2", "-flto=thin", "-fuse-ld=lld", WORKLOADS / f"{program}.cc",
              "-o", result)
    return result


def build_hinted(setting: Setting, program: str) -> dict[str, Path]:
    """Profiles the program once, and takes the thresholds that the report proposes."""
    tool = setting.builds["ours"] / "bin/memprof"
    profiled = build(setting, program, "profiled", *output_of(tool, "flags", "clang++-22").split())
    setting.bench.run(Command([profiled]))
    outlook = json.loads(output_of(tool, "report", "--json", setting.bench.scratch))["outlook"]
    rule = outlook["proposed"] or outlook
    flags = output_of(
        tool, "flags", "--use", setting.bench.scratch, f"--cold-lifetime={rule['cold_lifetime']}",
        f"--cold-density={rule['cold_density']}", "clang++-22").split()
    return {"hinted": build(setting, program, "hinted", *flags),
            "infallible": build(setting, program, "infallible", *flags, "-fnew-infallible")}


def working_sets(setting: Setting) -> Results:
    results, rows = {}, []
    for program in filter(setting.wants, ("records", "json_store", "toml_settings")):
        programs = {"plain": build(setting, program, "plain"), **build_hinted(setting, program)}
        for allocator, library in (("glibc", None), ("jemalloc", JEMALLOC)):
            commands = {variant: Command([path], preload=library) for variant, path in programs.items()}
            outputs = [setting.bench.run(command)[1].split() for command in commands.values()]
            if len({output[0] for output in outputs}) > 1:
                raise SystemExit(f"{program} answers otherwise with hints")
            costs = results[f"{program}, {allocator}"] = setting.bench.compare(commands, same_output=False)
            rows.append([f"{program}, {allocator}",
                         " / ".join(f"{int(output[1]) / 1024:.0f}" for output in outputs),
                         " / ".join(f"{cost.seconds * 1000:.0f}" for cost in costs.values()),
                         " / ".join(f"{cost.megabytes:.0f}" for cost in costs.values())])
    print_table("Hints (plain / hinted / hinted with -fnew-infallible)",
                ["workload", "touched MiB", "CPU ms", "peak RSS MiB"], rows)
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
