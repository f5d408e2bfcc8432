"""The benchmark's suite for <memprof/scope.h>."""

from measuring import Command, Results, print_table
from setting import Setting

ROUNDS = 10_000_000

# The workload's rounds, names and allocations in each round, and how many operations that makes.
CASES = {"begin and end, 1 name": (ROUNDS, 1, 0, ROUNDS),
         "begin and end, 100 names": (ROUNDS, 100, 0, ROUNDS),
         "malloc and free inside one": (1, 1, ROUNDS, ROUNDS),
         "a new name with one block": (100_000, 100_000, 1, 100_000)}


def scopes(setting: Setting) -> Results:
    """What scopes add to the same loop without them, in the preload runtime."""
    program, library = setting.builder.plain("scopes"), setting.library()
    results: Results = {}
    rows = []
    for name in filter(setting.wants, CASES):
        *words, operations = CASES[name]
        costs = results[name] = setting.bench.compare(
            {kind: Command([program, kind, *map(str, words)], preload=library)
             for kind in ("none", "process", "thread")})
        rows.append([name, *(f"{(costs[kind].seconds - costs['none'].seconds) / operations * 1e9:.0f}"
                             for kind in ("process", "thread"))])
    if rows:
        print_table("Scopes (CPU nanoseconds added)", ["operation", "process scope", "thread scope"], rows)
    return results
