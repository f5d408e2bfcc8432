"""Debian's programs, as they are shipped, under `memprof run` with its default options and its report."""

import re
import shutil
from pathlib import Path

from building import WORKLOADS, output_of
from measuring import Command, Results, added_cost, print_costs, print_table, ratios
from setting import Setting

SAMPLE_BITS = 19

Programs = dict[str, tuple[list[str | Path], dict[str, str]]]


def interpreters() -> Programs:
    """PHP and Python hardly call malloc unless their own pools are off."""
    return {"sqlite": (["sqlite3", ":memory:", f".read {WORKLOADS}/orders.sql"], {}),
            "lua": (["lua5.4", WORKLOADS / "trees.lua"], {}),
            "perl": (["perl", WORKLOADS / "words.pl"], {"PERL_HASH_SEED": "1"}),
            "php": (["php", "-n", WORKLOADS / "trees.php"], {"USE_ZEND_ALLOC": "0"}),
            "python3": (["/usr/bin/python3", WORKLOADS / "trees.py"],
                        {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1"})}


def compilers(setting: Setting) -> Programs:
    source = setting.builder.folder / "regex.ii"
    output_of("g++", "-E", WORKLOADS / "regex.cc", "-o", source)
    return {"clang": (["clang++-22", "-O1", "-c", WORKLOADS / "regex.cc"], {}),
            "cc1plus": ([output_of("g++", "-print-prog-name=cc1plus"), "-quiet", source, "-o", "out.s"], {})}


def wanted(setting: Setting, all_programs: Programs) -> Programs:
    return {name: program for name, program in all_programs.items() if setting.wants(name)}


def under_each_build(setting: Setting, words: list[str | Path], variables: dict[str, str],
                     *options: str) -> dict[str, Command]:
    return {"plain": Command(words, variables),
            **{build: Command([setting.tool(build), "run", *options, "--", *words], variables)
               for build in setting.builds}}


def against_plain(results: Results) -> dict[str, dict[str, float]]:
    return {"time / plain": ratios(results, "ours", "plain"),
            "memory / plain": ratios(results, "ours", "plain", "group_megabytes")}


def programs(setting: Setting) -> Results:
    results = {name: setting.bench.compare({
        **under_each_build(setting, words, variables),
        "runtime alone": Command(words, variables, setting.library()),
        "heaptrack": Command(["heaptrack", *words], variables, cap=30)}, floor="plain")
        for name, (words, variables) in wanted(setting, compilers(setting) | interpreters()).items()}
    if results:
        overhead = {name: added_cost(costs, "ours", "heaptrack", "plain")
                    for name, costs in results.items() if "heaptrack" in costs}
        print_costs("Programs under memprof run", results,
                    {**against_plain(results), "overhead / heaptrack's": overhead}, in_group=True)
    return results


def processes(setting: Setting) -> Results:
    """Commands that start many processes. The `configure` script is that of GNU Libtool's libltdl."""
    project = setting.builder.folder / "libltdl"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    output_of("env", "-C", project, "libtoolize", "--quiet", "--copy", "--ltdl=ltdl")
    commands: Programs = {
        "configure": (["sh", project / "ltdl/configure", "--quiet"], {}),
        "short": (["sh", "-c", "for each in $(seq 1000); do cat /dev/null; done"], {}),
        "asleep": (["sh", "-c", "for each in $(seq 1000); do sleep 20 & done; wait"], {})}
    results = {name: setting.bench.compare(under_each_build(setting, words, variables), floor="plain",
                                           most_rounds=2 if name == "asleep" else None)
               for name, (words, variables) in wanted(setting, commands).items()}
    if results:
        print_costs("Many processes under memprof run", results, against_plain(results), in_group=True,
                    with_means=False)
    return results


def sampled(setting: Setting) -> Results:
    """Sampling on each program's own allocator, also with --idle, and on jemalloc beside its own profiler."""
    option, jemalloc = f"--sample={1 << SAMPLE_BITS}", {"LD_PRELOAD": "libjemalloc.so.2"}
    own_profiler = {"MALLOC_CONF": f"prof:true,prof_final:true,lg_prof_sample:{SAMPLE_BITS}"}
    results = {name: setting.bench.compare({
        **under_each_build(setting, words, variables, option),
        "idle": Command([setting.tool(), "run", option, "--idle=0.2", "--", *words], variables),
        "jemalloc": Command(words, variables | jemalloc),
        "ours on jemalloc": Command([setting.tool(), "run", option, "--", "env", *words],
                                    variables | jemalloc),
        "jemalloc's profiler": Command(words, variables | jemalloc | own_profiler)}, floor="plain")
        for name, (words, variables) in wanted(setting, compilers(setting) | interpreters()).items()}
    if results:
        print_costs("Sampled at 512 KiB", results, {
            "time / plain": ratios(results, "ours", "plain"),
            "idle / plain": ratios(results, "idle", "plain"),
            "idle RSS / plain": ratios(results, "idle", "plain", "megabytes"),
            "idle memory / plain": ratios(results, "idle", "plain", "group_megabytes"),
            "ours / jemalloc": ratios(results, "ours on jemalloc", "jemalloc"),
            "its profiler / jemalloc": ratios(results, "jemalloc's profiler", "jemalloc")}, in_group=True)
    return results


def count_instructions(setting: Setting, words: list[str | Path], variables: dict[str, str],
                       *loader_options: str | Path) -> int:
    """The instructions that the program executes outside the kernel."""
    program = shutil.which(words[0]) or words[0]
    loader = re.findall(r"interpreter: (.*)]", output_of("readelf", "--program-headers", program))[0]
    cost, _ = setting.bench.run(Command(
        ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts",
         loader, *loader_options, program, *words[1:]], variables, cap=300))
    if not cost:
        raise SystemExit(f"{words[0]} failed under cachegrind")
    counts = (setting.bench.scratch / "counts").read_text(errors="replace")
    return int(re.findall(r"^summary: (\d+)", counts, re.M)[0])


def instructions(setting: Setting) -> Results:
    """Valgrind cannot run a process that another one stops and reads. So this counts the runtime writing
    the profile itself, without the leak scan, and then `memprof report`. The loader's option preloads the
    runtime, because LD_PRELOAD would apply to Valgrind's launcher."""
    rows = []
    folder = setting.builder.folder / "counted"
    for name, (words, variables) in wanted(setting, interpreters()).items():
        counts = []
        for options in ("", f":sample_interval={1 << SAMPLE_BITS}"):
            shutil.rmtree(folder, ignore_errors=True)
            ours = variables | {"MEMPROF_OPTIONS": f"log_path={folder}/p{options}"}
            counts.append(count_instructions(setting, words, ours, "--preload", setting.library())
                          + count_instructions(setting, [setting.tool(), "report", folder], {}))
        plain = count_instructions(setting, words, variables)
        rows.append([name, f"{plain / 1e6:,.0f}", *(f"{count / plain:.2f}" for count in counts)])
    if rows:
        print_table("Instructions", ["workload", "plain, in millions", "ours / plain", "sampled / plain"],
                    rows)
    return {}
