"""graphs.py PROGRAM SEEDS: holds the profiles of random graphs against the definitions."""

import json
import random
import subprocess
import sys


def reached(edges, starts, removed=()):
    seen, waiting = set(), list(starts)
    while waiting:
        block = waiting.pop()
        if block not in seen and block not in removed:
            seen.add(block)
            waiting += edges[block]
    return seen


def check(seed):
    chance = random.Random(seed)
    count, kinds = chance.choice([3, 12, 60, 400]), chance.randint(1, 8)
    sites = [chance.randrange(kinds) for _ in range(count)]
    sizes = [8 * chance.randint(1, chance.choice([2, 12])) + chance.randrange(8) for _ in sites]
    pointers = {(-1, chance.randrange(200)): chance.randrange(count)
                for _ in range(chance.choice([1, 3, 150]))}
    for _ in range(int(count * chance.choice([0.5, 1, 1.5, 4]))):
        source = chance.randrange(count)
        target = (source + chance.choice([1, 2, -1, chance.randrange(count)])) % count
        pointers[source, chance.randrange(sizes[source] // 8)] = target
    lines = [count, *(f"{site} {size}" for site, size in zip(sites, sizes)),
             *(f"{source} {slot} {target} {chance.choice([0, chance.randrange(sizes[target])])}"
               for (source, slot), target in pointers.items())]
    subprocess.run(["memprof", "run", "-q", "--retainers", "-o", f"out{seed}", "--", sys.argv[1]],
                   input="\n".join(map(str, lines)), text=True, check=True)
    report = json.loads(subprocess.check_output(["memprof", "report", f"out{seed}", "--json", "--top", "0"]))

    edges = {block: [] for block in range(-1, count)}
    for (source, _), target in pointers.items():
        edges[source].append(target)
    reachable = reached(edges, edges[-1])
    lost = set(range(count)) - reachable
    leads_to = {block: reached(edges, [block]) for block in lost}
    rings = {frozenset(other for other in lost if block in leads_to[other]) for block in lost
             if all(other in leads_to[block] for other in lost if block in leads_to[other])}
    expected = {"lost": {}, "retained": {}}
    for kind in range(kinds):
        own = {block for block in range(count) if sites[block] == kind}
        for metric, blocks in ("lost", own & lost), ("retained", reachable - reached(edges, edges[-1], own)):
            if blocks:
                expected[metric][f"site{kind}"] = sum(sizes[block] for block in blocks)
    found = {metric: {site["function"]: site[metric] for site in report["rankings"][metric]}
             for metric in expected}
    assert found == expected, (seed, found, expected)
    assert report["totals"]["dropped_blocks"] == len(rings), seed
    assert report["totals"]["retained"] == report["totals"]["reachable"] == sum(
        sizes[block] for block in reachable)


for number in range(int(sys.argv[2])):
    check(number)
