"""The benchmark's suites. Each measures, prints its table and returns the results."""

import shutil
from pathlib import Path

from building import output_of
from measuring import Command, Results, added_cost, print_costs, print_table, ratios
from setting import Setting

LINKED_WORKLOADS = {
    "real libraries": {
        "json": "json",
        "duktape": "duktape_trees",
        "regex": "regex",
        "containers": "containers"},
    "our own workloads": {
        "churn": "churn 1 3000000 1000 1000",
        "churn-2-threads": "churn 2 1500000 1000 1000",
        "handoff": "handoff",
        "start-up": "empty",
        "recursion": "recursion",
        "100000-stacks": "churn 1 1500000 100000 1000",
        "large-blocks": "large_blocks",
        "strings": "strings"}}


def linked(setting: Setting) -> Results:
    everything: Results = {}
    builder = setting.builder
    for kind, workloads in LINKED_WORKLOADS.items():
        results: Results = {}
        for name in filter(setting.wants, workloads):
            program, *arguments = workloads[name].split()
            programs = {"plain": builder.plain(program), "floor": builder.floor(program),
                        "LLVM 22": builder.llvm(program, 22),
                        **{variant: setting.ours(program, variant) for variant in setting.builds}}
            results[name] = setting.bench.compare(
                {variant: Command([path, *arguments], repeats=20 if name == "start-up" else 1)
                 for variant, path in programs.items()})
        if results:
            print_costs(f"Linked runtime, {kind}", results, {
                "overhead / LLVM's": {name: added_cost(costs, "ours", "LLVM 22", "floor")
                                      for name, costs in results.items()},
                "RSS / LLVM": ratios(results, "ours", "LLVM 22", "megabytes")})
        everything |= results
    return everything


def peers(setting: Setting) -> Results:
    """Runs one real library under memprof and under each comparable tool."""
    builder, program = setting.builder, "duktape_trees"
    plain = builder.as_shipped(program)
    costs = setting.bench.compare({
        "plain": Command([plain]),
        "memprof run": Command([setting.tool(), "run", "--", plain]),
        "memprof run, rebuilt": Command([setting.tool(), "run", "--", setting.ours(program)]),
        "heaptrack": Command(["heaptrack", plain], cap=30),
        "LLVM's MemProf": Command([builder.llvm(program, 22)]),
        "LeakSanitizer": Command([builder.with_leak_sanitizer(program)]),
        "DHAT": Command(["valgrind", "-q", "--tool=dhat", "--num-callers=64", builder.for_valgrind(program)],
                        cap=120)})
    print_table("Duktape under each tool", ["tool", "time / plain", "peak RSS MiB"],
                [[name, f"{cost.seconds / costs['plain'].seconds:.2f}", f"{cost.megabytes:.0f}"]
                 for name, cost in costs.items()])
    return {program: costs}


def print_growth(title: str, results: Results) -> None:
    print_costs(title, results, {
        "time ratio": {name: costs["10x"].seconds / costs["1x"].seconds
                       for name, costs in results.items()},
        "RSS ratio": {name: costs["10x"].megabytes / costs["1x"].megabytes
                      for name, costs in results.items()}})


def print_cost_of_a_stack(setting: Setting) -> None:
    """`churn` picks stacks at random, so it makes ten allocations per stack to reach nearly all of them."""
    counts = {"few": 100_000, "many": 1_000_000}
    library = setting.library()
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
    memprof, churn = setting.tool(), setting.ours("churn")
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


def mappings(setting: Setting) -> Results:
    """A program that only maps and unmaps."""
    mapper = setting.builder.plain("map_and_unmap")
    sizes = {"untouched": "300000 1 1048576 0", "touched": "100000 1 65536 1",
             "5000-mappings": "10 5000 8192 1", "50000-mappings": "3 50000 8192 1"}
    results = {name: setting.bench.compare({
        "plain": Command([mapper, *words.split()]),
        **{variant: Command([mapper, *words.split()], preload=setting.library(variant))
           for variant in setting.builds}}) for name, words in sizes.items() if setting.wants(name)}
    if results:
        print_costs("Mappings", results, {"time / plain": ratios(results, "ours", "plain")})
    return results


def reach(setting: Setting) -> Results:
    """What the leak scan adds to `memprof run`, which records every block anyway."""
    builder = setting.builder
    graph, peer = builder.plain("heap_graph"), builder.with_leak_sanitizer("heap_graph")
    run: list[str | Path] = [setting.tool(), "run", "-q"]
    results: Results = {}
    rows = []
    for shape in filter(setting.wants, ("list", "shuffled", "tree", "table", "random")):
        for count in (1_000_000, 10_000_000):
            name, program = f"{shape} {count // 1_000_000}M", [shape, str(count)]
            ours = {"off": Command([*run, "--", graph, *program], {"MEMPROF_OPTIONS": "detect_leaks=0"}),
                    "lost": Command([*run, "--", graph, *program]),
                    "retained": Command([*run, "--retainers", "--", graph, *program])}
            costs = results[name] = setting.bench.compare({
                "LSan, off": Command([peer, *program], {"LSAN_OPTIONS": "detect_leaks=0"}),
                "LSan": Command([peer, *program], {"LSAN_OPTIONS": "detect_leaks=1"}), **ours})
            memory = {variant: setting.bench.peak_unreclaimable(command) for variant, command in ours.items()}
            rows.append([name, *(f"{costs[over].seconds - costs[under].seconds:.2f}" for over, under in
                                 (("LSan", "LSan, off"), ("lost", "off"), ("retained", "off"))),
                         *(f"{(memory[over] - memory['off']) / count:.1f}" for over in ("lost", "retained"))])
    if rows:
        print_table("Leak scan (CPU seconds added; unreclaimable memory added, in bytes per block)",
                    ["heap", "LeakSanitizer", "lost", "lost and retained", "bytes, lost", "bytes, both"],
                    rows)
    return results
