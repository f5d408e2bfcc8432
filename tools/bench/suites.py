"""The benchmark's suites. Each measures, prints its table and returns the results."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from building import WORKLOADS, Builder, output_of
from measuring import Bench, Command, Results, added_cost, print_costs, print_table

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
SAMPLE_BITS = 19


@dataclass
class Setting:
    bench: Bench
    builder: Builder
    builds: dict[str, Path]  # "ours", and perhaps "base" for another commit.
    only: list[str]
    all_peers: bool

    def wants(self, workload: str) -> bool:
        return not self.only or workload in self.only

    def ours(self, program: str, variant: str = "ours") -> Path:
        return self.builder.ours(program, self.builds[variant] / "bin/memprof", variant)


LINKED_WORKLOADS = {
    "churn": "churn 1 3000000 1000 1000",
    "churn-2-threads": "churn 2 1500000 1000 1000",
    "handoff": "handoff",
    "json": "json",
    "duktape": "duktape_trees",
    "start-up": "empty",
    "containers": "containers",
    "recursion": "recursion",
    "100000-stacks": "churn 1 1500000 100000 1000",
    "large-blocks": "large_blocks",
    "strings": "strings",
}


def under_dhat(words: list[str | Path], variables: dict[str, str]) -> Command:
    return Command(["valgrind", "-q", "--tool=dhat", "--num-callers=64", *words], variables)


def linked(setting: Setting) -> Results:
    results: Results = {}
    builder = setting.builder
    for name, line in LINKED_WORKLOADS.items():
        if not setting.wants(name):
            continue
        program, *arguments = line.split()
        programs = {"plain": builder.plain(program), "floor": builder.floor(program),
                    "LLVM 22": builder.llvm(program, 22),
                    **{variant: setting.ours(program, variant) for variant in setting.builds}}
        if setting.all_peers:
            programs["LLVM 19"] = builder.llvm(program, 19)
        repeats = 20 if name == "start-up" else 1
        results[name] = setting.bench.compare(
            {variant: Command([path, *arguments], repeats=repeats)
             for variant, path in programs.items()})
    if results:
        print_costs("Linked runtime", results, {
            "added cost": {name: added_cost(costs, "ours", "LLVM 22", "floor")
                           for name, costs in results.items()},
            "RSS / LLVM": {name: costs["ours"].megabytes / costs["LLVM 22"].megabytes
                           for name, costs in results.items()}})
    if "churn" in results and "churn-2-threads" in results:
        ours, floor = (results["churn-2-threads"][variant].seconds
                       / results["churn"][variant].seconds for variant in ("ours", "floor"))
        print(f"\nCPU time per operation on 2 threads against 1: ours {ours:.2f}, "
              f"floor {floor:.2f}, ratio {ours / floor:.2f}")
    return results


def shipped_programs(setting: Setting) -> dict[str, tuple[list[str | Path], dict[str, str]]]:
    programs: dict[str, tuple[list[str | Path], dict[str, str]]] = {
        "php": (["php", WORKLOADS / "trees.php"], {"USE_ZEND_ALLOC": "0"}),
        "python3": (["/usr/bin/python3", WORKLOADS / "trees.py"], {"PYTHONMALLOC": "malloc"}),
        "lua": (["lua5.4", WORKLOADS / "trees.lua"], {}),
        "json": ([setting.builder.as_shipped("json")], {}),
    }
    return {name: program for name, program in programs.items() if setting.wants(name)}


def preload(setting: Setting) -> Results:
    results: Results = {}
    for name, (words, variables) in shipped_programs(setting).items():
        variants = {"plain": Command(words, variables),
                    "heaptrack": Command(["heaptrack", *words], variables)}
        for variant, build in setting.builds.items():
            variants[variant] = Command([build / "bin/memprof", "run", "--quiet", "--", *words],
                                        variables)
        if setting.all_peers:
            variants["DHAT"] = under_dhat(words, variables)
        results[name] = setting.bench.compare(variants)
    if results:
        print_costs("Preload runtime, every allocation", results, {
            "added cost": {name: added_cost(costs, "ours", "heaptrack", "plain")
                           for name, costs in results.items()},
            "time / plain": {name: costs["ours"].seconds / costs["plain"].seconds
                             for name, costs in results.items()},
            "RSS / bound": {name: costs["ours"].megabytes / (1.7 * costs["plain"].megabytes + 10)
                            for name, costs in results.items()}})
    return results


def sampled(setting: Setting) -> Results:
    results: Results = {}
    jemalloc = LIBRARIES / "libjemalloc.so.2"
    ours = {"MEMPROF_OPTIONS": f"sample_interval={1 << SAMPLE_BITS}"}
    profiling = {"MALLOC_CONF": f"prof:true,lg_prof_sample:{SAMPLE_BITS},prof_final:true"}
    for name, (words, variables) in shipped_programs(setting).items():
        if name == "php":  # Its extensions load with RTLD_DEEPBIND, which jemalloc does not survive.
            words.insert(1, "-n")
        results[name] = setting.bench.compare({
            "plain": Command(words, variables),
            **{variant: Command(words, {**variables, **ours}, build / "lib/memprof/libmemprof.so")
               for variant, build in setting.builds.items()},
            "jemalloc": Command(words, variables, jemalloc),
            "prof:true": Command(words, {**variables, **profiling}, jemalloc)})
    if results:
        print_costs("Preload runtime, sampled at 512 KiB", results, {
            f"{over} / {under}": {name: costs[over].seconds / costs[under].seconds
                                  for name, costs in results.items()}
            for over, under in (("ours", "plain"), ("prof:true", "jemalloc"))})
    return results


def print_growth(title: str, results: Results) -> None:
    print_costs(title, results, {
        "time ratio": {name: costs["10x"].seconds / costs["1x"].seconds
                       for name, costs in results.items()},
        "RSS ratio": {name: costs["10x"].megabytes / costs["1x"].megabytes
                      for name, costs in results.items()}})


def print_cost_of_a_stack(setting: Setting) -> None:
    """`churn` picks among its stacks at random, so each has ten tries to be reached."""
    counts = {"few": 100_000, "many": 1_000_000}
    library = setting.builds["ours"] / "lib/memprof/libmemprof.so"
    costs = setting.bench.compare(
        {name: Command([setting.builder.plain("churn"), "1", str(10 * count), str(count), "1000"],
                       preload=library) for name, count in counts.items()}, False)
    size = (costs["many"].megabytes - costs["few"].megabytes) / (counts["many"] - counts["few"])
    print(f"\nA stack in the preload runtime: {size * (1 << 20):.0f} bytes")


def scaling(setting: Setting) -> Results:
    sizes = {"allocations": ("1 1000000 1000 1000", "1 10000000 1000 1000"),
             "live blocks": ("1 500000 100 500000", "1 5000000 100 5000000"),
             "stacks": ("1 300000 100000 1000", "1 3000000 1000000 1000"),
             "threads": ("100 5000 100 100", "1000 5000 100 100")}
    churn = setting.ours("churn")
    results = {name: setting.bench.compare({"1x": Command([churn, *small.split()]),
                                            "10x": Command([churn, *large.split()])}, False)
               for name, (small, large) in sizes.items() if setting.wants(name)}
    if results:
        print_growth("Linked runtime at ten times the size", results)
    if setting.wants("stacks"):
        print_cost_of_a_stack(setting)
    return results


def tool(setting: Setting) -> Results:
    memprof, churn = setting.builds["ours"] / "bin/memprof", setting.ours("churn")
    folder = setting.builder.folder / "profiles"
    shutil.rmtree(folder, ignore_errors=True)

    def record(name: str, stacks: int) -> Path:
        output_of("env", f"MEMPROF_OPTIONS=log_path={folder}/{name}/memprof.profraw", churn, "1",
                  str(10 * stacks), str(stacks), "1000")
        return folder / name

    small, large = record("small", 100_000), record("large", 1_000_000)
    for number in range(1000):
        record("all" if number >= 100 else "some", 1000)
    jobs: dict[str, tuple[list[str | Path], list[str | Path]]] = {
        "report, 100,000 stacks": (["report", small], ["report", large]),
        "merge, 100 profiles": (["merge", folder / "some", "-o", "merged"],
                                ["merge", folder / "some", folder / "all", "-o", "merged"])}
    results = {name: setting.bench.compare({"1x": Command([memprof, *once]),
                                            "10x": Command([memprof, *tenfold])}, False)
               for name, (once, tenfold) in jobs.items()}
    shutil.rmtree(folder)
    print_growth("The tool", results)
    return results


def resident(setting: Setting) -> Results:
    """Programs with their own pools on, and one that only maps and unmaps."""
    mapper, source = setting.builder.plain("map_and_unmap"), setting.builder.folder / "json.ii"
    output_of("g++", "-E", WORKLOADS / "json.cc", "-o", source)
    programs: dict[str, list[str | Path]] = {
        "cc1plus": [output_of("g++", "-print-prog-name=cc1plus"), "-quiet", source, "-o", "json.s"],
        "php": ["php", "-d", "opcache.enable_cli=1", WORKLOADS / "trees.php"],
        "python3": ["/usr/bin/python3", WORKLOADS / "trees.py"],
        "untouched": [mapper, "300000", "1", "1048576", "0"],
        "touched": [mapper, "100000", "1", "65536", "1"],
        "5000-mappings": [mapper, "10", "5000", "8192", "1"],
        "50000-mappings": [mapper, "10", "50000", "8192", "1"]}
    results = {name: setting.bench.compare({
        "plain": Command(words),
        **{variant: Command([build / "bin/memprof", "run", "--quiet", "--", *words])
           for variant, build in setting.builds.items()},
        "ours, no tool": Command(words, preload=setting.builds["ours"] / "lib/memprof/libmemprof.so")})
        for name, words in programs.items() if setting.wants(name)}
    if results:
        print_costs("Resident memory", results, {
            f"{variant} / plain": {name: costs[variant].seconds / costs["plain"].seconds
                                   for name, costs in results.items()}
            for variant in ("ours", "ours, no tool")})
    return results


def reach(setting: Setting) -> Results:
    """What following the pointers adds to a run that records every block anyway."""
    builder = setting.builder
    graph, peer = builder.plain("heap_graph"), builder.with_leak_sanitizer("heap_graph")
    library = setting.builds["ours"] / "lib/memprof/libmemprof.so"
    counts = {(shape, count): f"{shape} {count // 1_000_000}M"
              for shape in ("list", "shuffled", "tree", "table", "random") if setting.wants(shape)
              for count in (1_000_000, 10_000_000)}
    results = {name: setting.bench.compare({
        **{variant: Command([peer, shape, str(count)], {"LSAN_OPTIONS": f"detect_leaks={is_on}"})
           for is_on, variant in enumerate(("LSan, off", "LSan"))},
        **{variant: Command([graph, shape, str(count)], {"MEMPROF_OPTIONS": option}, library)
           for variant, option in (("off", ""), ("lost", "detect_leaks=1"), ("retained", "retainers=1"))}})
        for (shape, count), name in counts.items()}
    if results:
        print_table("Following pointers (CPU seconds added; peak RSS added, in bytes a block)",
                    ["heap", "LeakSanitizer", "lost", "lost and retained", "bytes, lost", "bytes, both"],
                    [[name, *(f"{results[name][over].seconds - results[name][under].seconds:.2f}"
                              for over, under in (("LSan", "LSan, off"), ("lost", "off"),
                                                  ("retained", "off"))),
                      *(format((results[name][over].megabytes - results[name]["off"].megabytes)
                               * 2**20 / count, ".0f")
                        for over in ("lost", "retained"))]
                     for (_, count), name in counts.items()])
    return results
