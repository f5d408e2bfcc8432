"""Debian's programs, as they are shipped, under the preload runtime."""

import json
import re
from pathlib import Path

from building import WORKLOADS, output_of
from measuring import Command, Results, added_cost, print_costs, ratios
from services import measure_redis
from setting import Setting

SAMPLE_BITS = 19
MANY_BLOCKS = 200_000  # With fewer, stacks take most of what a run adds to its memory.

Programs = dict[str, tuple[list[str | Path], dict[str, str]]]


def interpreters() -> Programs:
    return {"sqlite": (["sqlite3", ":memory:", f".read {WORKLOADS}/orders.sql"], {}),
            "lua": (["lua5.4", WORKLOADS / "trees.lua"], {}),
            "perl": (["perl", WORKLOADS / "words.pl"], {}),
            "php": (["php", "-n", WORKLOADS / "trees.php"], {}),
            "python3": (["/usr/bin/python3", WORKLOADS / "trees.py"], {})}


def compilers(setting: Setting) -> Programs:
    source = setting.builder.folder / "regex.ii"
    output_of("g++", "-E", WORKLOADS / "regex.cc", "-o", source)
    return {"clang": (["clang++-22", "-O1", "-c", WORKLOADS / "regex.cc"], {}),
            "cc1plus": ([output_of("g++", "-print-prog-name=cc1plus"), "-quiet", source, "-o", "out.s"], {})}


def without_pools() -> Programs:
    shipped = interpreters()
    return {"php, no pools": (shipped["php"][0], {"USE_ZEND_ALLOC": "0"}),
            "python3, no pools": (shipped["python3"][0], {"PYTHONMALLOC": "malloc"})}


def blocks_at_peak(setting: Setting) -> int:
    """The number of blocks at the heap's peak, in the profile of the latest run."""
    report = json.loads(output_of(setting.tool(), "report", setting.bench.scratch, "--json", "--top", "1"))
    return int(report["totals"]["peak_blocks"])


def print_preload(title: str, results: Results, blocks: dict[str, int]) -> None:
    print_costs(title, results, {
        "time / plain": ratios(results, "ours", "plain"),
        "RSS / plain": ratios(results, "ours", "plain", "megabytes"),
        "overhead / heaptrack's": {name: added_cost(costs, "ours", "heaptrack", "plain")
                                   for name, costs in results.items() if "heaptrack" in costs},
        "run / ours": ratios(results, "memprof run", "ours"),
        "bytes / block": {name: (costs["ours"].megabytes - costs["plain"].megabytes) * 2**20 / blocks[name]
                          for name, costs in results.items() if blocks[name] >= MANY_BLOCKS}})


def preload(setting: Setting) -> Results:
    everything: Results = {}
    for title, programs in (("as shipped", compilers(setting) | interpreters()),
                            ("with their own pools off", without_pools())):
        results: Results = {}
        blocks = {}
        for name in filter(setting.wants, programs):
            words, variables = programs[name]
            results[name] = setting.bench.compare({
                "plain": Command(words, variables),
                "heaptrack": Command(["heaptrack", *words], variables, cap=30),
                **{build: Command(words, variables, setting.library(build)) for build in setting.builds},
                "memprof run": Command([setting.tool(), "run", "--", *words], variables)})
            setting.bench.run(Command(words, variables, setting.library()))
            blocks[name] = blocks_at_peak(setting)
        if "lua" in programs and setting.wants("redis"):
            results["redis"], _ = measure_redis(setting, {
                "plain": [],
                **{variant: ["env", f"LD_PRELOAD={setting.library(variant)}"] for variant in setting.builds},
                "memprof run": [setting.tool(), "run"]})
            blocks["redis"] = blocks_at_peak(setting)
        if results:
            print_preload(f"Preload runtime, programs {title}", results, blocks)
        everything |= results
    return everything


def count_instructions(setting: Setting, words: list[str | Path], variables: dict[str, str]) -> int:
    counts = setting.bench.scratch / "counts"
    setting.bench.run(Command(
        ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes",
         f"--cachegrind-out-file={counts}", "env", *(f"{name}={value}" for name, value in variables.items()),
         *words], {"PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}, cap=120))
    return int(re.findall(r"^summary: (\d+)", counts.read_text(), re.M)[0])


def sampled(setting: Setting) -> Results:
    results: Results = {}
    instructions = {}
    ours = {"MEMPROF_OPTIONS": f"sample_interval={1 << SAMPLE_BITS}"}
    programs = interpreters()
    for name in filter(setting.wants, programs):
        words = programs[name][0]
        results[name] = setting.bench.compare({
            "plain": Command(words),
            **{variant: Command(words, ours, setting.library(variant)) for variant in setting.builds}})
        profiled = count_instructions(setting, words, {**ours, "LD_PRELOAD": str(setting.library())})
        instructions[name] = profiled / count_instructions(setting, words, {})
    if results:
        print_costs("Preload runtime, sampled at 512 KiB", results,
                    {"time / plain": ratios(results, "ours", "plain"), "instructions / plain": instructions})
    return results
